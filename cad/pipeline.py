"""The three stages in a row."""

import os
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from pathlib import Path

from cad.analysis import Analysis
from cad.config.inference import pipeline_settings
from cad.config.load import choice_of
from cad.errors import UsageError
from cad.findings import (
    SOFT_TISSUE,
    Diagnosis,
    Finding,
    ModelInfo,
    OperatingPoint,
    Preset,
    Result,
    Stage,
    assess,
)
from cad.images.frame import Frame, lesion_frame
from cad.images.heat import HeatMap
from cad.images.mammogram import mammogram_frame
from cad.images.read import Source, read_scan
from cad.images.scan import Scan
from cad.stages.classify import score
from cad.stages.detect import detect
from cad.stages.regions import GivenRegions, Regions
from cad.stages.segment import longest_diameter, outline
from cad.stages.stage_models import StageModels, Thresholds


class Pipeline:
    """A source is a path, a NumPy array or a pydicom data set.

    An image that cannot be analysed gives a result that says so. A wrong call or damaged weights raise `CadError`.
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
        chosen_on_val = self.models.operating_point(choice_of(OperatingPoint, operating_point))
        self.thresholds = chosen_on_val if min_confidence is None else Thresholds(min_confidence, min_confidence)
        self.malignant_from = self.models.classifier.threshold("malignant")
        self.model = ModelInfo(str(preset), self.models.sha256)
        # What decides a result besides the image and the weights.
        self.decisive = {
            **self.thresholds._asdict(),
            "malignant_from": self.malignant_from,
            "settings": self.settings.model_dump(mode="json"),
        }

    def run(self, source: Source) -> Result:
        """Detects, outlines and scores."""
        return self.analyse(source, Stage.RUN).result

    def detect(self, source: Source) -> Result:
        return self.analyse(source, Stage.DETECT).result

    def segment(self, source: Source, regions: GivenRegions | None = None, crop: bool = False) -> Result:
        """Outlines `regions`: an earlier result, findings or boxes. With `crop`, the image is one lesion."""
        return self.analyse(source, Stage.SEGMENT, Regions.parse(regions, crop)).result

    def classify(self, source: Source, regions: GivenRegions | None = None, crop: bool = False) -> Result:
        """Scores regions, given as for `segment`, and outlines those that have no outline yet."""
        return self.analyse(source, Stage.CLASSIFY, Regions.parse(regions, crop)).result

    def analyse(self, source: Source, stage: Stage, regions: Regions | None = None) -> Analysis:
        return Analysis.of(source, self.model, read_scan, partial(self._through_stages, stage=stage, regions=regions))

    def _through_stages(self, result: Result, scan: Scan, stage: Stage, regions: Regions | None) -> Analysis:
        if regions is None:
            frame, regions = mammogram_frame(scan), Regions()
            findings, candidates = self._detected(frame)
        else:
            findings = regions.checked_against(scan.info)
            candidates = regions.earlier.candidates if regions.earlier else ()
            # Detections lie in the breast already, and must meet the very frame that they were found in.
            boxes = [finding.box for finding in findings if not regions.earlier or finding.confidence is None]
            frame = lesion_frame(scan.pixels) if regions.is_crop else mammogram_frame(scan, boxes)
        if stage == Stage.SEGMENT:
            findings = tuple(Finding(finding.type, finding.box, finding.confidence) for finding in findings)
        if stage != Stage.DETECT:
            findings = tuple(self._outlined(frame, finding, regions) for finding in findings)
        heat = {}
        if stage in (Stage.RUN, Stage.CLASSIFY):
            scored = [self._scored(frame, finding, regions) for finding in findings]
            findings, heat = tuple(one for one, _ in scored), {one.box: heat_map for one, heat_map in scored}
            result = replace(result, malignancy=self._image_malignancy(frame, findings, candidates))
        findings = tuple(_measured(finding, scan.pixel_mm) for finding in findings)
        result = replace(result, assessment=assess(findings), findings=findings, candidates=candidates)
        return Analysis(result, scan, frame, heat)

    def _detected(self, frame: Frame) -> tuple[tuple[Finding, ...], tuple[Finding, ...]]:
        """Those at or above the operating point, and those below."""
        models = self.models
        found = detect(frame, models.detect, models.detector_shape, self.settings.views, self.settings.fusion)
        return tuple(filter(self.thresholds.shows, found)), tuple(filterfalse(self.thresholds.shows, found))

    def _outlined(self, frame: Frame, finding: Finding, regions: Regions) -> Finding:
        if finding.type not in SOFT_TISSUE or finding.outline:
            return finding
        return replace(finding, outline=outline(frame, regions.box_to_outline(finding), self.models.segment))

    def _scored(self, frame: Frame, finding: Finding, regions: Regions) -> tuple[Finding, HeatMap | None]:
        if finding.type not in SOFT_TISSUE or not finding.outline:
            return finding, None
        malignancy, heat = score(frame, regions.box_to_score(finding), finding.outline, self.models.classify)
        diagnosis = Diagnosis.MALIGNANT if malignancy >= self.malignant_from else Diagnosis.BENIGN
        return replace(finding, malignancy=malignancy, diagnosis=diagnosis), heat

    def _image_malignancy(self, frame: Frame, findings: tuple[Finding, ...], candidates: tuple[Finding, ...]) -> float:
        def risk(finding: Finding) -> float:
            malignancy = self.settings.unscored_malignancy if finding.malignancy is None else finding.malignancy
            return _certainty(finding) * malignancy

        highest = max(map(risk, findings), default=0.0)
        for candidate in candidates:
            # A risk never exceeds the confidence, so most candidates need no scoring.
            if _certainty(candidate) > highest:
                scored, _ = self._scored(frame, self._outlined(frame, candidate, Regions()), Regions())
                highest = max(highest, risk(scored))
        return round(highest, 4)


def _certainty(finding: Finding) -> float:
    return 1.0 if finding.confidence is None else finding.confidence


def _measured(finding: Finding, pixel_mm: float | None) -> Finding:
    if pixel_mm is None:
        return finding
    pixels = longest_diameter(finding.outline) if finding.outline else max(finding.box.width, finding.box.height)
    return replace(finding, diameter_mm=round(pixels * pixel_mm, 1))
