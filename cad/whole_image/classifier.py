"""Classifies a whole image: ultrasound, histology, or whatever a user's model was trained on."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cad.analysis import Analysis
from cad.errors import UsageError, WrongKind
from cad.findings import Assessment, Box, Classification, ModelInfo, Result, Stage
from cad.images.geometry import AxisMap, cut_out
from cad.images.heat import HEAT_SIZE, HeatMap
from cad.images.read import Source, read_scan
from cad.images.scan import Scan, check_not_blank
from cad.models import Model, find_model, holds_model
from cad.stages.regions import Regions
from cad.whole_image.areas import areas_of, header_of, modality_of
from cad.whole_image.kind import Kind, traits
from cad.whole_image.pixels import network_input
from cad.whole_image.settings import WholeImageShape

WHOLE_IMAGE_MODELS = ("ultrasound", "histology")
MODEL_FILE = "whole-image"

# In units of `Kind.strangeness`. Photographs and CT slices begin just above the second.
_UNUSUAL, _OTHER_KIND, _OTHER_KIND_DESPITE_HEADER = 0.95, 1.05, 1.6
# Of the shipped models. SM and GM are slide and general microscopy.
_MODALITIES = {"ultrasound": ("US",), "histology": ("SM", "GM")}
_ANY_MODALITY = ("", "OT", "SC", "XC")  # other, secondary capture, and a camera, which may sit on a microscope
_HEAT_MARGIN = 4  # wider than the blur that a heat map is drawn with


@dataclass(frozen=True)
class _Reading:
    """What the network makes of one area of an image."""

    area: Box
    classification: Classification
    heat: np.ndarray

    @property
    def malignancy(self) -> float | None:
        return self.classification.probabilities.get(Assessment.MALIGNANT)

    def concern(self) -> tuple[bool, bool, float]:
        """Orders a screen's panes. A plainly benign lesion can have a lower malignancy than normal tissue."""
        label = self.classification.label
        return label == Assessment.MALIGNANT, label != Assessment.NORMAL, self.malignancy or 0

    def heat_on(self, whole: Box) -> HeatMap:
        """A heat map's edge is drawn out to the image's, so that of a pane gets an empty margin."""
        margin = 0 if self.area == whole else _HEAT_MARGIN
        to_area = AxisMap.from_box_to_size(self.area, HEAT_SIZE, HEAT_SIZE).inverse()
        return HeatMap(np.pad(self.heat, margin), AxisMap((1, 1), (-margin, -margin)).then(to_area))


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
        return Analysis.of(source, self.model, partial(read_scan, any_kind=True), partial(self._analysed, source))

    def _analysed(self, source: Source, result: Result, scan: Scan) -> Analysis:
        header = header_of(source)
        limit = self._strangeness_limit(modality_of(header))
        check_not_blank(scan.pixels)
        areas = areas_of(scan.pixels, header, self.shape)
        strangeness = {area: self._strangeness(cut_out(scan.pixels, area)) for area in areas}
        readings = [self._read(scan.pixels, area) for area in areas if strangeness[area] <= limit]
        unlike = f"its colour or texture is unlike the {self.model.name} model's training images"
        if not readings:
            raise WrongKind(f"an image of another kind: {unlike}")

        # Of equals, this is the largest pane.
        shown = max(readings, key=_Reading.concern)
        label, warnings = shown.classification.label, list(result.warnings)
        assessment = Assessment(label) if label in list(Assessment) else Assessment.INDETERMINATE
        if strangeness[shown.area] > _UNUSUAL:
            warnings.append(f"{unlike}: check that it is of their kind")
        if len(areas) > 1:
            warnings.append(f"{len(readings)} of its {len(areas)} panes were scored; this is the one at {shown.area}")
        if len(readings) < len(areas) and assessment != Assessment.MALIGNANT:
            assessment = Assessment.INDETERMINATE
        result = replace(
            result,
            warnings=tuple(warnings),
            assessment=assessment,
            malignancy=shown.malignancy,
            classification=shown.classification,
        )
        whole = Box(0, 0, scan.info.width, scan.info.height)
        return Analysis(result, scan, heat={whole: shown.heat_on(whole)})

    def _strangeness_limit(self, modality: str) -> float:
        """Raises for a modality that a shipped model is not for."""
        own = _MODALITIES.get(self.model.name)
        if own is None or modality in _ANY_MODALITY:
            return _OTHER_KIND
        if modality not in own:
            raise WrongKind(f"an image of another kind: its DICOM Modality is not {' or '.join(own)}")
        return _OTHER_KIND_DESPITE_HEADER

    def _strangeness(self, pixels: np.ndarray) -> float:
        own = traits(pixels)
        return min(kind.strangeness(own) for kind in self._kinds)

    def _read(self, pixels: np.ndarray, area: Box) -> _Reading:
        square = network_input(cut_out(pixels, area), self.shape)
        output = self._network(square.transpose(2, 0, 1)[None].astype(np.float32))[0]
        shares, heat = np.split(output, [len(self.classes)])
        probabilities = {name: round(float(share), 4) for name, share in zip(self.classes, shares, strict=True)}
        classification = Classification(self.classes[shares.argmax()], probabilities)
        return _Reading(area, classification, heat.reshape(HEAT_SIZE, HEAT_SIZE))
