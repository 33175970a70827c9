"""The vocabulary: findings and the result for one image."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from cad.box import Box, Point
from cad.lexicon import Density, Margin, Pattern, Quadrant, Shape

if TYPE_CHECKING:
    from pydantic import TypeAdapter

SCHEMA = 1
# The Manufacturer of the DICOM objects that we write, by which we know them again.
MAKER = "cad (research software)"
# All that a later stage needs of a detection below the operating point.
_CANDIDATE_FIELDS = ("type", "box", "confidence", "pattern")


class LesionType(StrEnum):
    MASS = "mass"
    CALCIFICATION = "calcification"
    DISTORTION = "distortion"


# These are outlined by the segmenter and scored by the shipped classifier.
SOFT_TISSUE = (LesionType.MASS, LesionType.DISTORTION)


class Status(StrEnum):
    ANALYSED = "analysed"
    SKIPPED = "skipped"
    FAILED = "failed"


class Diagnosis(StrEnum):
    BENIGN = "benign"
    MALIGNANT = "malignant"


class Assessment(StrEnum):
    NORMAL = "normal"
    BENIGN = "benign"
    INDETERMINATE = "indeterminate"
    MALIGNANT = "malignant"


class Bearing(StrEnum):
    """What a file that was not analysed means for its exam."""

    MISSED = "missed"  # it should have been read, so its breast cannot be cleared
    TWIN = "twin"  # another form of a view, such as the raw image: no loss if that view was analysed
    UNRELATED = "unrelated"  # no view of a breast, such as a report


class Stage(StrEnum):
    RUN = "run"
    DETECT = "detect"
    SEGMENT = "segment"
    CLASSIFY = "classify"


class Format(StrEnum):
    JSON = "json"
    OVERLAY = "overlay"
    MASKS = "masks"
    CSV = "csv"
    HTML = "html"
    DICOM = "dicom"
    COCO = "coco"


DEFAULT_FORMATS = (Format.JSON, Format.OVERLAY, Format.MASKS, Format.CSV, Format.HTML)


class DicomObject(StrEnum):
    CAD_SR = "cad-sr"
    MEASUREMENTS = "measurements"
    SEGMENTATION = "segmentation"
    PRESENTATION_STATE = "presentation-state"
    SECONDARY_CAPTURE = "secondary-capture"


class Split(StrEnum):
    TRAIN = "train"
    VAL = "val"
    TEST = "test"


class Layout(StrEnum):
    CBIS_DDSM = "cbis-ddsm"
    INBREAST = "inbreast"
    MIAS = "mias"
    YOLO = "yolo"
    COCO = "coco"
    RSNA = "rsna"
    VINDR = "vindr"


class Preset(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class OperatingPoint(StrEnum):
    SENSITIVE = "sensitive"
    BALANCED = "balanced"
    SPECIFIC = "specific"


@dataclass(frozen=True)
class Finding:
    type: LesionType
    box: Box
    confidence: float | None = None  # None for a region that the user gave
    outline: tuple[Point, ...] | None = None
    diameter_mm: float | None = None
    malignancy: float | None = None  # if it is a lesion
    diagnosis: Diagnosis | None = None
    cancer_probability: float | None = None  # that it is a lesion and a cancer, on the result's scale
    shape: Shape | None = None
    margin: Margin | None = None
    birads: str | None = None  # the category, "2" to "5"
    nipple_distance: float | None = None  # in pixels, from the centre of the box
    nipple_distance_mm: float | None = None
    nipple_angle: float | None = None  # degrees off the line to the chest wall; positive towards the armpit
    look: tuple[float, ...] | None = None  # what the linking of two views compares
    pattern: Pattern | None = None  # of calcifications that were detected
    specks: int | None = None  # how many single calcifications were counted in it

    @property
    def is_plainly_benign(self) -> bool:
        return self.pattern in (Pattern.COARSE, Pattern.SCATTERED)

    def as_candidate(self) -> "Finding":
        """Without what a result does not keep of a detection below the operating point."""
        return Finding(**{name: getattr(self, name) for name in _CANDIDATE_FIELDS})


class Mark(NamedTuple):
    """One finding of an exam."""

    image: int  # its place in the exam's images
    finding: int  # its place in that image's findings


@dataclass(frozen=True)
class Link:
    """Two findings that show the same lesion."""

    side: str
    cc: Mark
    mlo: Mark
    quadrant: Quadrant
    probability: float


@dataclass(frozen=True)
class ImageInfo:
    width: int
    height: int
    side: str | None = None
    view: str | None = None
    pixel_mm: float | None = None
    view_inferred: bool = False  # from the pixels, since the header names no view


@dataclass(frozen=True)
class Unread:
    """What is known of a file that was not analysed."""

    bearing: Bearing = Bearing.MISSED
    side: str | None = None
    view: str | None = None


@dataclass(frozen=True)
class Scale:
    """What the `malignancy` of an image, a breast or an exam means, and where its assessment changes."""

    prevalence: float | None  # the share of cancers for which it is a probability; None if it only ranks
    cleared_below: float
    malignant_from: float


@dataclass(frozen=True)
class ModelInfo:
    name: str
    sha256: str


@dataclass(frozen=True)
class Classification:
    """What a whole-image model makes of an image."""

    label: str
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Result:
    source: str
    status: Status
    reason: str | None = None
    warnings: tuple[str, ...] = ()
    image: ImageInfo | None = None
    study: str | None = None  # a hash of the StudyInstanceUID: it groups views and names nobody
    assessment: Assessment | None = None
    malignancy: float | None = None
    findings: tuple[Finding, ...] = ()
    # Detections below the operating point. They count towards `malignancy`, so later stages need them.
    candidates: tuple[Finding, ...] = ()
    model: ModelInfo | None = None
    classification: Classification | None = None
    density: Density | None = None
    scale: Scale | None = None  # None where `malignancy` does not decide the assessment
    focus: Box | None = None  # where a score that does not clear the image comes from, if no mark is there
    nipple: Point | None = None
    breast_depth: float | None = None  # in pixels, from the nipple to the chest wall
    exam: str | None = None  # the key of its exam; set by a batch
    unread: Unread | None = None
    maker: str | None = None  # of the scanner
    sha256: str | None = None  # of the very bytes that were analysed
    calcifications_assessed: bool | None = None  # False if the image is too coarse for them; None if none were sought
    made: str | None = field(default=None, compare=False)  # when a batch made it: ISO 8601, in UTC

    @property
    def side(self) -> str | None:
        """L or R, also of a file that was not analysed."""
        return (self.image and self.image.side) or (self.unread and self.unread.side) or None

    @property
    def view(self) -> str | None:
        return (self.image and self.image.view) or (self.unread and self.unread.view) or None

    def to_dict(self) -> dict[str, Any]:
        # `asdict` would copy every point of every outline.
        fields = {name: vars(value).copy() if is_dataclass(value) else value for name, value in vars(self).items()}
        fields["findings"] = [vars(found).copy() for found in self.findings]
        fields["candidates"] = [
            {name: value for name in _CANDIDATE_FIELDS if (value := getattr(found, name)) is not None}
            for found in self.candidates
        ]
        if not self.classification:
            del fields["classification"]
        return {"schema": SCHEMA, **fields}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)


def result_from_dict(fields: Any) -> Result:
    """The reverse of `Result.to_dict`. Raises ValueError for anything else."""
    if not isinstance(fields, dict) or fields.get("schema") != SCHEMA:
        raise ValueError(f'expected an object with "schema": {SCHEMA}')
    return result_adapter().validate_python(fields)


@cache
def result_adapter() -> "TypeAdapter[Result]":
    from pydantic import TypeAdapter

    return TypeAdapter(Result)


def not_analysed(results: Iterable[Result]) -> list[dict[str, Any]]:
    """As an evaluation lists them."""
    return [
        {"image": result.source, "status": result.status, "reason": result.reason}
        for result in results
        if result.status != Status.ANALYSED
    ]


def assess(findings: tuple[Finding, ...]) -> Assessment:
    diagnoses = {finding.diagnosis for finding in findings}
    if not diagnoses:
        return Assessment.NORMAL
    if Diagnosis.MALIGNANT in diagnoses:
        return Assessment.MALIGNANT
    return Assessment.INDETERMINATE if None in diagnoses else Assessment.BENIGN
