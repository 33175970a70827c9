"""What an analyser makes of one image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cad.errors import ImageError, WrongKind
from cad.findings import Box, ModelInfo, Result, Status
from cad.images.frame import Frame
from cad.images.heat import HeatMap
from cad.images.read import Source, source_name
from cad.images.scan import Scan


@dataclass(frozen=True)
class Analysis:
    """A result, with what the pictures of it need."""

    result: Result
    scan: Scan | None = None  # None if the image could not be read
    frame: Frame | None = None
    heat: dict[Box, HeatMap | None] = field(default_factory=dict)  # by the finding's box
    cancer_map: HeatMap | None = None  # over the breast: the chance, 0 to 1, of a cancer at each place

    @classmethod
    def of(
        cls,
        source: Source,
        model: ModelInfo,
        read: Callable[[Source], Scan],
        work: Callable[[Result, Scan], "Analysis"],
    ) -> "Analysis":
        """What `work` makes of the image, or a result that says why it or `read` stopped."""
        result, scan = Result(source_name(source), Status.ANALYSED, model=model), None
        try:
            scan = read(source)
            result = replace(result, image=scan.info, study=scan.study, warnings=scan.warnings)
            return work(result, scan)
        except ImageError as error:
            status = Status.SKIPPED if isinstance(error, WrongKind) else Status.FAILED
            return cls(replace(result, status=status, reason=str(error)), scan)
