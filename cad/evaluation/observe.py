"""Runs the pipeline on one labelled image. The truth meets the predictions only after they are made."""

from dataclasses import dataclass

from cad.analysis import Analysis
from cad.datasets.cases import Case, Lesion
from cad.errors import ImageError
from cad.evaluation.detection import match
from cad.evaluation.segmentation import dice, ellipse_in
from cad.findings import SOFT_TISSUE, Finding, Result, Status
from cad.images.polygons import polygon_mask
from cad.pipeline import Pipeline
from cad.stages.regions import Regions

OUTLINE_ORIGINS = ("true boxes", "detected boxes", "an ellipse in the true box")


@dataclass(frozen=True)
class LesionObservation:
    lesion: Lesion
    from_true_box: Finding | None  # None if the image could not be analysed
    dice: dict[str, float]  # by the outline's origin; empty without a true mask


@dataclass(frozen=True)
class Observation:
    case: Case
    result: Result
    lesions: list[LesionObservation]  # the masses and distortions

    @property
    def is_read(self) -> bool:
        return self.result.status == Status.ANALYSED

    @property
    def marks(self) -> tuple[Finding, ...] | None:
        """All detections, above and below the operating point. None if the image was not read."""
        return self.result.findings + self.result.candidates if self.is_read else None


def observe(pipeline: Pipeline, case: Case, analysis: Analysis) -> Observation:
    """`analysis` is of the whole pipeline, which was given the image alone."""
    result, scan = analysis.result, analysis.scan
    lesions = [lesion for lesion in case.lesions if lesion.type in SOFT_TISSUE]
    given: list[Finding | None] = [None] * len(lesions)
    if scan and lesions and result.status == Status.ANALYSED:
        boxes = Regions(tuple(Finding(lesion.type, lesion.box) for lesion in lesions if lesion.type))
        try:
            given = list(pipeline.classify_in(analysis, boxes))
        except ImageError as error:
            raise ImageError(f"{case.image}: {error}") from error
    detected = {lesion: finding for finding, lesion in match(case, result.findings, SOFT_TISSUE)}

    def overlaps(lesion: Lesion, from_true_box: Finding | None) -> dict[str, float]:
        if lesion.mask is None:
            return {}
        if scan is None or from_true_box is None:
            return dict.fromkeys(OUTLINE_ORIGINS, 0.0)
        size = scan.info.width, scan.info.height
        truth = lesion.read_mask(size)
        from_detected_box = detected[lesion].outline if lesion in detected else None
        outlines = (from_true_box.outline, from_detected_box, ellipse_in(lesion.box))
        return {
            origin: dice(polygon_mask(points, *size), truth)
            for origin, points in zip(OUTLINE_ORIGINS, outlines, strict=True)
            if points is not None
        }

    pairs = zip(lesions, given, strict=True)
    return Observation(
        case, result, [LesionObservation(lesion, found, overlaps(lesion, found)) for lesion, found in pairs]
    )
