"""Classifies a whole image: ultrasound, histology, or whatever a user's model was trained on."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cad.analysis import Analysis
from cad.errors import UsageError, WrongKind
from cad.findings import Assessment, Box, Classification, ModelInfo, Result, Stage
from cad.images.geometry import AxisMap
from cad.images.heat import HEAT_SIZE, HeatMap
from cad.images.read import Source, read_scan
from cad.images.scan import Scan, check_not_blank
from cad.models import Model, find_model, holds_model
from cad.stages.regions import Regions
from cad.whole_image.kind import Kind, traits
from cad.whole_image.pixels import network_input
from cad.whole_image.settings import WholeImageShape

WHOLE_IMAGE_MODELS = ("ultrasound", "histology")
MODEL_FILE = "whole-image"

# In units of `Kind.strangeness`.
_UNUSUAL, _OTHER_KIND = 0.95, 1.3


def find_whole_image_model(model: str | os.PathLike[str]) -> Model:
    if holds_model(Path(model), MODEL_FILE):
        return find_model(MODEL_FILE, Path(model))
    if model not in WHOLE_IMAGE_MODELS:
        choices = f"{', '.join(WHOLE_IMAGE_MODELS)}, or a folder that `cad train classify --model` wrote"
        raise UsageError(f"no whole-image weights at '{model}'; expected {choices}")
    return find_model(str(model))


class WholeImageClassifier:
    """`model` is "ultrasound", "histology" or a weights folder. Sources and errors are as for `Pipeline`."""

    def __init__(self, model: str | os.PathLike[str], threads: int | None = None, device: str = "cpu") -> None:
        self.weights = find_whole_image_model(model)
        manifest = self.weights.manifest
        self.shape, self.classes = WholeImageShape(**manifest.network), manifest.classes
        self.model = ModelInfo(self.weights.path.stem, manifest.sha256)
        self.decisive: dict[str, Any] = {}
        self._kinds = [Kind.from_dict(kind) for kind in manifest.kinds]
        self._network = self.weights.open(threads, device)

    def classify(self, source: Source) -> Result:
        return self.analyse(source).result

    def analyse(self, source: Source, stage: Stage = Stage.CLASSIFY, regions: Regions | None = None) -> Analysis:
        """It is called as `Pipeline.analyse` is, but has one stage and takes no regions."""
        return Analysis.of(source, self.model, partial(read_scan, any_kind=True), self._scored)

    def _checked(self, result: Result, scan: Scan) -> Result:
        check_not_blank(scan.pixels)
        own = traits(scan.pixels)
        strangeness = min(kind.strangeness(own) for kind in self._kinds)
        unlike = f"its colour or texture is unlike the {self.model.name} model's training images"
        if strangeness > _OTHER_KIND:
            raise WrongKind(f"an image of another kind: {unlike}")
        caution = [f"{unlike}: check that it is of their kind"] if strangeness > _UNUSUAL else []
        return replace(result, warnings=(*result.warnings, *caution))

    def _scored(self, result: Result, scan: Scan) -> Analysis:
        result = self._checked(result, scan)
        pixels = network_input(scan.pixels, self.shape).transpose(2, 0, 1)[None].astype(np.float32)
        shares, heat = np.split(self._network(pixels)[0], [len(self.classes)])
        probabilities = {name: round(float(share), 4) for name, share in zip(self.classes, shares, strict=True)}
        label = self.classes[shares.argmax()]
        result = replace(
            result,
            assessment=Assessment(label) if label in list(Assessment) else Assessment.INDETERMINATE,
            malignancy=probabilities.get(Assessment.MALIGNANT),
            classification=Classification(label, probabilities),
        )
        whole = Box(0, 0, scan.info.width, scan.info.height)
        to_input = AxisMap.from_box_to_size(whole, HEAT_SIZE, HEAT_SIZE).inverse()
        return Analysis(result, scan, heat={whole: HeatMap(heat.reshape(HEAT_SIZE, HEAT_SIZE), to_input)})
