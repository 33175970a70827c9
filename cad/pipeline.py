"""The three stages in a row."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from itertools import filterfalse
from pathlib import Path

from cad.analysis import Analysis
from cad.config.inference import pipeline_settings
from cad.config.load import choice_of
from cad.errors import UsageError
from cad.exams import Exam, exam_of
from cad.findings import (
    SOFT_TISSUE,
    Assessment,
    Finding,
    ModelInfo,
    OperatingPoint,
    Preset,
    Result,
    Stage,
    assess,
)
from cad.images.fine_frame import FineFrame
from cad.images.frame import Frame, lesion_frame
from cad.images.mammogram import mammogram_frame
from cad.images.read import Source, read_scan
from cad.images.scan import Scan
from cad.linking.place import placed
from cad.stages.assess import Assessor
from cad.stages.calcifications import NOT_ASSESSED, find_calcifications
from cad.stages.detect import Detection, detect
from cad.stages.lesion_scorer import LesionScorer
from cad.stages.regions import GivenRegions, Regions
from cad.stages.segment import longest_diameter
from cad.stages.stage_models import StageModels, Thresholds


class Pipeline:
    """Detects, outlines and scores lesions. A source is a path, a NumPy array or a pydicom data set.

    An image that cannot be analysed gives a result that says so. A wrong call or damaged weights raise `CadError`.

    Args:
        preset: "default", or "paper" to score with BreastNet-SVM alone.
        weights: A folder of your own models or thresholds. The shipped ones fill its gaps.
        operating_point: "sensitive", "balanced" or "specific". It moves the marks shown and the assessment's limits.
        min_confidence: Shows marks from this confidence on, in place of the operating point's.
        config: A YAML file that overrides the shipped settings.
        threads: How many threads one call of a model may use.
        device: "cpu", "cuda", "cuda:N", "directml" or "coreml".
    """

    def __init__(
        self,
        preset: str = Preset.DEFAULT,
        weights: str | os.PathLike[str] | None = None,
        operating_point: str = OperatingPoint.BALANCED,
        min_confidence: float | None = None,
        config: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise UsageError(f"the minimum confidence must lie between 0 and 1; got {min_confidence}")
        self.settings = pipeline_settings(choice_of(Preset, preset), Path(config) if config else None)
        self.models = StageModels(self.settings, Path(weights) if weights else None, threads, device)
        point = choice_of(OperatingPoint, operating_point)
        chosen_on_val = self.models.operating_point(point)
        self.thresholds = chosen_on_val if min_confidence is None else Thresholds(min_confidence, min_confidence)
        self.malignant_from = self.models.scoring.lesion_malignant_from
        self.scale = self.models.scale(point)
        self.model = ModelInfo(str(preset), self.models.sha256)
        clusters = self.models.cluster_classifier
        cluster_threshold = clusters.threshold("malignant") if clusters else 1.0
        self._assessor = Assessor(self.models.scoring, self.scale, self.models.calcification_risk(), cluster_threshold)
        # What decides a result besides the image and the weights.
        self.decisive = {
            **self.thresholds._asdict(),
            "malignant_from": self.malignant_from,
            "scale": asdict(self.scale),
            "settings": self.settings.model_dump(mode="json"),
        }

    def run(self, source: Source) -> Result:
        """Detects, outlines and scores."""
        return self.analyse(source, Stage.RUN).result

    def run_exam(self, sources: Iterable[Source]) -> Exam:
        """Runs on the views of one exam and reads them together. Their sides come from their headers."""
        if isinstance(sources, str | os.PathLike):
            raise UsageError(f"expected a list of an exam's images; got the one path {os.fspath(sources)}")
        return exam_of([self.run(source) for source in sources])

    def detect(self, source: Source) -> Result:
        """Finds lesions: boxes only."""
        return self.analyse(source, Stage.DETECT).result

    def segment(self, source: Source, regions: GivenRegions | None = None, crop: bool = False) -> Result:
        """Outlines `regions`: an earlier result, findings or boxes. With `crop`, the image is one lesion."""
        return self.analyse(source, Stage.SEGMENT, Regions.parse(regions, crop)).result

    def classify(self, source: Source, regions: GivenRegions | None = None, crop: bool = False) -> Result:
        """Scores regions, given as for `segment`, and outlines those that have no outline yet."""
        return self.analyse(source, Stage.CLASSIFY, Regions.parse(regions, crop)).result

    def analyse(self, source: Source, stage: Stage, regions: Regions | None = None) -> Analysis:
        """The result of a stage, with what its pictures need. Without `regions`, the detector finds them."""
        return Analysis.of(source, self.model, read_scan, partial(self._through_stages, stage=stage, regions=regions))

    def classify_in(self, analysis: Analysis, regions: Regions) -> tuple[Finding, ...]:
        """Outlines and scores given regions of an image that was analysed, and repeats none of that work."""
        scan, frame = analysis.scan, analysis.frame
        assert scan is not None and frame is not None
        findings = regions.checked_against(scan.info)
        if not all(frame.box_in_input.contains(finding.box.centre) for finding in findings):
            frame = mammogram_frame(scan, [finding.box for finding in findings])
        scorer = LesionScorer(self.models, scan, frame, analysis.cancer_map)
        return tuple(_measured(scorer.scored(finding, regions)[0], scan.pixel_mm) for finding in findings)

    def detection(self, frame: Frame) -> Detection:
        """All that the detector makes of a frame."""
        models = self.models
        return detect(frame, models.detect.outputs, models.detector_shape, self.settings.views, self.settings.fusion)

    def _through_stages(self, result: Result, scan: Scan, stage: Stage, regions: Regions | None) -> Analysis:
        is_detected = regions is None or _were_detected(regions)
        if regions is None:
            frame, regions = mammogram_frame(scan), Regions()
            detection = self.detection(frame)
            result = self._with_marks(result, FineFrame.of(scan, frame), detection)
        else:
            frame, result = _with_regions(result, scan, regions)
            needs_map = stage == Stage.CLASSIFY and self.models.detector_shape.cancer_map and not regions.is_crop
            detection = self.detection(frame) if needs_map else Detection([])
        result = self._with_traits(replace(result, warnings=result.warnings + frame.warnings), detection)
        cancer_map, heat = detection.cancer_map, {}
        scorer = LesionScorer(self.models, scan, frame, cancer_map)

        if stage == Stage.DETECT:
            result = self._assessor.before_scoring(result, cancer_map)
        elif stage == Stage.SEGMENT:
            result = _segmented(result, scorer, regions)
        else:
            scored = [scorer.scored(finding, regions) for finding in result.findings]
            heat = {finding.box: heat_map for finding, heat_map in scored}
            result = replace(result, findings=tuple(finding for finding, _ in scored))
            result = self._assessed(result, scorer) if is_detected else self._of_given_regions(result)

        result = replace(result, findings=tuple(_measured(finding, scan.pixel_mm) for finding in result.findings))
        result = result if regions.is_crop else placed(result, frame)
        return Analysis(result, scan, frame, heat, cancer_map)

    def _with_marks(self, result: Result, fine: FineFrame, detection: Detection) -> Result:
        marks = [finding for finding in detection.findings if finding.type in SOFT_TISSUE]
        if is_assessed := fine.can_show_specks:
            marks += find_calcifications(fine, self.models.find_specks, detection.offered_calcifications)
        marks.sort(key=lambda mark: -(mark.confidence or 0))
        shown = tuple(filter(self.thresholds.shows, marks))
        below_the_point = tuple(mark.as_candidate() for mark in filterfalse(self.thresholds.shows, marks))
        return _with_assessed(replace(result, findings=shown, candidates=below_the_point), is_assessed)

    def _with_traits(self, result: Result, detection: Detection) -> Result:
        """The density, and the view where the file names none."""
        if detection.density_grade is None or detection.oblique is None or result.image is None:
            return result
        image = result.image
        if image.view is None:
            image = replace(image, view="MLO" if detection.oblique > 0 else "CC", view_inferred=True)
        return replace(result, image=image, density=self.models.density(detection.density_grade))

    def _assessed(self, result: Result, scorer: LesionScorer) -> Result:
        return self._assessor.assessed(result, scorer.cancer_map, lambda one: scorer.scored(one, Regions())[0])

    def _of_given_regions(self, result: Result) -> Result:
        """The user asks about these regions, and not whether the image has others. So the worst of them decides."""
        unscored = self.settings.unscored_malignancy
        scores = [unscored if finding.malignancy is None else finding.malignancy for finding in result.findings]
        return replace(result, malignancy=max(scores), assessment=assess(result.findings))


def _segmented(result: Result, scorer: LesionScorer, regions: Regions) -> Result:
    findings = tuple(scorer.outlined(_unscored(finding), regions) for finding in result.findings)
    result = replace(result, findings=findings, assessment=assess(findings))
    if not (earlier := regions.earlier):
        return result
    # Outlining learns nothing that could clear an image which the cancer map did not.
    was_cleared = earlier.assessment in (Assessment.NORMAL, Assessment.BENIGN)
    assessment = result.assessment if was_cleared else Assessment.INDETERMINATE
    return replace(result, assessment=assessment, density=earlier.density, focus=earlier.focus)


def _unscored(finding: Finding) -> Finding:
    """Calcifications keep the outline that their specks gave them."""
    bare = Finding(finding.type, finding.box, finding.confidence)
    if finding.type in SOFT_TISSUE:
        return bare
    diagnosis = finding.diagnosis if finding.is_plainly_benign else None
    return replace(bare, outline=finding.outline, pattern=finding.pattern, specks=finding.specks, diagnosis=diagnosis)


def _with_assessed(result: Result, is_assessed: bool | None) -> Result:
    warnings = (NOT_ASSESSED,) if is_assessed is False else ()
    return replace(result, calcifications_assessed=is_assessed, warnings=result.warnings + warnings)


def _were_detected(regions: Regions) -> bool:
    """Whether the regions are the detector's own, handed on by an earlier stage."""
    return regions.earlier is not None and all(finding.confidence is not None for finding in regions.findings)


def _with_regions(result: Result, scan: Scan, regions: Regions) -> tuple[Frame, Result]:
    regions.check_same_image(result)
    findings = regions.checked_against(scan.info)
    result = replace(result, findings=findings, candidates=regions.earlier.candidates if regions.earlier else ())
    result = _with_assessed(result, regions.earlier.calcifications_assessed if regions.earlier else None)
    if regions.is_crop:
        return lesion_frame(scan.pixels), result
    # Detections lie in the breast already, and must meet the very frame that they were found in.
    boxes = [] if _were_detected(regions) else [finding.box for finding in findings]
    return mammogram_frame(scan, boxes), result


def _measured(finding: Finding, pixel_mm: float | None) -> Finding:
    if pixel_mm is None:
        return finding
    pixels = longest_diameter(finding.outline) if finding.outline else max(finding.box.width, finding.box.height)
    return replace(finding, diameter_mm=round(pixels * pixel_mm, 1))
