"""The three stages' models with their settings, each opened when it is first needed."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cad.config import DetectorShape, PipelineSettings
from cad.errors import UsageError
from cad.findings import SOFT_TISSUE, Finding, OperatingPoint, Stage
from cad.models import find_model, holds_model
from cad.runtime import Network, providers_for

_NEEDED = {
    Stage.RUN: ("detect", "segment", "classify"),
    Stage.DETECT: ("detect",),
    Stage.SEGMENT: ("segment",),
    Stage.CLASSIFY: ("segment", "classify"),
}


class Thresholds(NamedTuple):
    min_confidence: float
    min_calcification_confidence: float

    def shows(self, detected: Finding) -> bool:
        lowest = self.min_confidence if detected.type in SOFT_TISSUE else self.min_calcification_confidence
        return (detected.confidence or 0) >= lowest


class StageModels:
    def __init__(self, settings: PipelineSettings, folder: Path | None, threads: int | None, device: str) -> None:
        names = ("detect", "segment", settings.classifier)
        self.all = self.detector, self.segmenter, self.classifier = [find_model(name, folder) for name in names]
        if folder and not any(holds_model(folder, name) for name in names):
            files = ", ".join(f"{name}.onnx" for name in names)
            raise UsageError(f"{folder} holds none of this preset's models: {files}")
        self.sha256 = hashlib.sha256("".join(model.manifest.sha256 for model in self.all).encode()).hexdigest()
        # Now, and not when an image first needs the model, so that damage never goes unnoticed.
        for model in self.all:
            model.verified_bytes()
        providers_for(device)
        self.detector_shape = DetectorShape(**self.detector.manifest.network)
        self._where = threads, device

    def operating_point(self, point: OperatingPoint) -> Thresholds:
        general = self.detector.threshold(point)
        # Weights of format 1 have one threshold for all types.
        return Thresholds(general, self.detector.manifest.thresholds.get(f"{point} calcification", general))

    def open(self, stage: Stage) -> None:
        for name in _NEEDED[stage]:
            getattr(self, name)

    @cached_property
    def detect(self) -> Network:
        return self.detector.open(*self._where)

    @cached_property
    def segment(self) -> Network:
        return self.segmenter.open(*self._where)

    @cached_property
    def classify(self) -> Network:
        return self.classifier.open(*self._where)
