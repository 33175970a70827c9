"""The three stages' models with their settings, each opened when it is first needed."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cad.config.inference import DetectorShape, PipelineSettings
from cad.errors import UsageError
from cad.findings import SOFT_TISSUE, Finding, OperatingPoint, Stage
from cad.models import Model, find_model, holds_model
from cad.runtime import Network, open_onnx, providers_for


class LazyNetwork:
    """Opens its model once, whichever threads ask for it."""

    def __init__(self, content: bytes, name: str, threads: int | None, device: str) -> None:
        self._open, self._lock = cache(partial(open_onnx, content, name, threads, device)), threading.Lock()

    def open(self) -> Network:
        with self._lock:
            return self._open()

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self.open()(*inputs)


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
        with ThreadPoolExecutor(1) as beside:
            contents = beside.map(Model.verified_bytes, self.all)
            # It imports the runtime, which takes as long as the hashing.
            providers_for(device)
        self.detector_shape = DetectorShape(**self.detector.manifest.network)
        self.detect, self.segment, self.classify = (
            LazyNetwork(content, str(model.path), threads, device)
            for model, content in zip(self.all, contents, strict=True)
        )

    def operating_point(self, point: OperatingPoint) -> Thresholds:
        general = self.detector.threshold(point)
        # Weights of format 1 have one threshold for all types.
        return Thresholds(general, self.detector.manifest.thresholds.get(f"{point} calcification", general))

    def open(self, stage: Stage) -> None:
        """Opens what the stage may need, in the order that it will."""
        first = 0 if stage in (Stage.RUN, Stage.DETECT) else 1
        last = {Stage.DETECT: 1, Stage.SEGMENT: 2}.get(stage, 3)
        for network in (self.detect, self.segment, self.classify)[first:last]:
            network.open()
