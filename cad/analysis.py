"""What an analyser makes of one image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cad.errors import ImageError, OtherForm, UnusableImage, WrongKind
from cad.findings import Bearing, Box, ModelInfo, Result, Status, Unread
from cad.images.belonging import Belonging, read_belonging
from cad.images.frame import Frame
from cad.images.heat import HeatMap
from cad.images.read import Source, source_name
from cad.images.scan import Scan
from cad.stages.cancer_map import CancerMap


@dataclass(frozen=True)
class Analysis:
    """A result, with what the pictures of it need."""

    result: Result
    scan: Scan | None = None  # None if the image could not be read
    frame: Frame | None = None
    heat: dict[Box, HeatMap | None] = field(default_factory=dict)  # by the finding's box
    cancer_map: CancerMap | None = None  # None with a detector that has none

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
            result = replace(result, image=scan.info, study=scan.study, warnings=scan.warnings, sha256=scan.sha256)
            return work(result, scan)
        except ImageError as error:
            return cls(_unread(result, error, source), scan)


def _unread(result: Result, error: ImageError, source: Source) -> Result:
    """It keeps its exam and side if the header can be read, since its breast must not pass for normal."""
    status = Status.SKIPPED if isinstance(error, WrongKind) else Status.FAILED
    bearing = Bearing.MISSED
    if isinstance(error, WrongKind) and not isinstance(error, UnusableImage):
        bearing = Bearing.TWIN if isinstance(error, OtherForm) else Bearing.UNRELATED
    known = Belonging(result.study, result.side, result.view) if result.image else read_belonging(source)
    unread = Unread(bearing, known.side, known.view)
    return replace(result, status=status, reason=str(error), study=known.study, unread=unread)
