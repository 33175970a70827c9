"""The stages' models with their settings, each opened when it is first needed."""

import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cad.config.inference import DetectorShape, PipelineSettings
from cad.errors import UsageError
from cad.findings import SOFT_TISSUE, Density, Finding, OperatingPoint, Scale, Stage
from cad.models import SPECK_MODEL, Model, calcification_classifier, find_model, holds_model
from cad.runtime import OnnxNetwork, open_onnx, providers_for
from cad.scoring import Scoring, find_scoring, scoring_file
from cad.site import SITE_FILE, read_site
from cad.stages.detect import DENSITY_THRESHOLDS
from cad.stages.older_outputs import named_outputs


class LazyNetwork:
    """Opens its model once, whichever threads ask for it."""

    def __init__(self, model: Model, content: bytes, threads: int | None, device: str) -> None:
        self._model = model
        self._open = cache(partial(open_onnx, content, str(model.path), threads, device))
        self._lock = threading.Lock()

    def open(self) -> OnnxNetwork:
        with self._lock:
            return self._open()

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self.open()(*inputs)

    def outputs(self, *inputs: np.ndarray) -> dict[str, np.ndarray]:
        return named_outputs(self._model, self.open().outputs(*inputs))


class Thresholds(NamedTuple):
    min_confidence: float
    min_calcification_confidence: float

    def shows(self, detected: Finding) -> bool:
        lowest = self.min_confidence if detected.type in SOFT_TISSUE else self.min_calcification_confidence
        return (detected.confidence or 0) >= lowest


class StageModels:
    """What a weights folder holds, with the shipped weights where it has none.

    Args:
        settings: They name the classifier.
        folder: The user's weights, if any.
        threads: How many threads one call of a model may use.
        device: Where the models run.
    """

    def __init__(self, settings: PipelineSettings, folder: Path | None, threads: int | None, device: str) -> None:
        self.all = find_models(settings, folder)
        self.detector, self.segmenter, self.classifier, self.speck_model = self.all[:4]
        self.cluster_classifier = next(iter(self.all[4:]), None)
        if folder:
            _check_not_empty(folder, settings)
        self.scoring = find_scoring(folder, self.detector, self.classifier)
        self.sha256 = joint_sha256(self.all, self.scoring)
        self.site = read_site(folder, self.sha256)
        # Now, and not when an image first needs the model, so that damage never goes unnoticed.
        with ThreadPoolExecutor(1) as beside:
            contents = beside.map(Model.verified_bytes, self.all)
            # It imports the runtime, which takes as long as the hashing.
            providers_for(device)
        self.detector_shape = DetectorShape(**self.detector.manifest.network)
        networks = [LazyNetwork(*pair, threads, device) for pair in zip(self.all, contents, strict=True)]
        self.detect, self.segment, self.classify, self.find_specks = networks[:4]
        self.classify_cluster = next(iter(networks[4:]), None)

    def operating_point(self, point: OperatingPoint) -> Thresholds:
        """The confidences from which marks are shown."""
        return Thresholds(self.detector.threshold(point), self.speck_model.threshold(point))

    def scale(self, point: OperatingPoint) -> Scale:
        """Where the assessment changes. A site's own thresholds take the place of every point's."""
        if self.site:
            return Scale(self.scoring.prevalence, self.site.cleared_below, self.site.malignant_from)
        return self.scoring.scale(point)

    def calcification_risk(self) -> float:
        """What a cluster's confidence is multiplied by to put it on the scale.

        No shipped model has learned which are cancer. So one that the default point shows is never cleared there.
        """
        default = OperatingPoint.BALANCED
        shown_from = self.operating_point(default).min_calcification_confidence
        return self.scoring.limits[default].cleared_below / shown_from

    def density(self, grade: float) -> Density:
        passed = sum(grade >= self.detector.threshold(name) for name in DENSITY_THRESHOLDS)
        return list(Density)[passed]

    def open(self, stage: Stage) -> None:
        """Opens what the stage may need, in the order that it will."""
        detecting = [self.detect, self.find_specks]
        needed = {Stage.DETECT: detecting, Stage.SEGMENT: [self.segment]}
        for network in needed.get(stage, [*detecting, self.segment, self.classify]):
            network.open()


def model_names(settings: PipelineSettings) -> tuple[str, ...]:
    """Of the detector, the segmenter, the classifier, the speck model, and the classifier of calcifications."""
    return "detect", "segment", settings.classifier, SPECK_MODEL, calcification_classifier(settings.classifier)


def find_models(settings: PipelineSettings, folder: Path | None) -> list[Model]:
    """In the order of `model_names`. The last is there only if `folder` holds it."""
    *shipped, optional = model_names(settings)
    names = [*shipped, optional] if folder and holds_model(folder, optional) else shipped
    return [find_model(name, folder) for name in names]


def joint_sha256(models: Sequence[Model], scoring: Scoring) -> str:
    """The hash of all the weights that decide a score."""
    parts = [model.manifest.sha256 for model in models] + [scoring.model_dump_json(exclude={"val"})]
    return hashlib.sha256("".join(parts).encode()).hexdigest()


def _check_not_empty(folder: Path, settings: PipelineSettings) -> None:
    names = model_names(settings)
    has_settings = any((folder / file).exists() for file in (SITE_FILE, scoring_file(settings.classifier)))
    if not has_settings and not any(holds_model(folder, name) for name in names):
        files = ", ".join(f"{name}.onnx" for name in names)
        raise UsageError(f"{folder} holds none of this preset's models: {files}")
