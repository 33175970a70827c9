"""Finds, verifies and opens model files. A model is NAME.onnx with its manifest, NAME.json."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cad.errors import CadError, UsageError
from cad.files import SHIPPED_WEIGHTS
from cad.images.frame import FRAME_HEIGHT, TISSUE_LEVELS
from cad.runtime import OnnxNetwork, open_onnx

FORMAT = 4
SPECK_MODEL = "calcifications"
PREPROCESSING = {"frame_height": FRAME_HEIGHT, "tissue_levels": list(TISSUE_LEVELS)}

_DETECTOR, _SEGMENTER, _CLASSIFIER, _WHOLE_IMAGE = "a detector", "a segmenter", "a classifier", "a whole-image model"
_SPECK_FINDER = "a calcification detector"
_KINDS_BY_KEY = {
    "speck_width": _SPECK_FINDER,
    "neck_width": _DETECTOR,
    "widths": _SEGMENTER,
    "breastnet_size": _CLASSIFIER,
    "architecture": _WHOLE_IMAGE,
}
_KINDS_BY_NAME = {
    "detect": _DETECTOR,
    "segment": _SEGMENTER,
    SPECK_MODEL: _SPECK_FINDER,
    **dict.fromkeys(("classify", "classify-paper"), _CLASSIFIER),
    **dict.fromkeys(("classify-calcifications", "classify-paper-calcifications"), _CLASSIFIER),
}


class Manifest(BaseModel):
    format: int = FORMAT
    sha256: str
    preprocessing: dict[str, Any] = PREPROCESSING
    network: dict[str, Any]
    thresholds: dict[str, float]
    val: dict[str, float]
    training: dict[str, Any]
    public_patients_seen: list[str]
    # Of a lesion classifier: the outputs that beat the majority class on val, each with its classes.
    descriptors: dict[str, list[str]] = {}
    # Of a whole-image model.
    classes: list[str] = []
    kinds: list[dict[str, Any]] = []  # one for each data set


@dataclass(frozen=True)
class Model:
    path: Path
    manifest: Manifest

    def verified_bytes(self) -> bytes:
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise CadError(f"{self.path}: cannot read the weights: {error.strerror}") from error
        if hashlib.sha256(content).hexdigest() != self.manifest.sha256:
            raise CadError(f"{self.path}: the weights file is damaged: its SHA-256 is not the manifest's")
        return content

    def open(self, threads: int | None = None, device: str = "cpu") -> OnnxNetwork:
        return open_onnx(self.verified_bytes(), str(self.path), threads, device)

    def threshold(self, name: str) -> float:
        if name not in self.manifest.thresholds:
            raise CadError(f"{self.path.with_suffix('.json')}: the manifest lacks the threshold '{name}'")
        return self.manifest.thresholds[name]


def calcification_classifier(classifier: str) -> str:
    """The name of the model that scores calcifications beside `classifier`. None is shipped: a user trains it."""
    return f"{classifier}-calcifications"


def holds_model(folder: Path, name: str) -> bool:
    return (folder / f"{name}.onnx").exists() or (folder / f"{name}.json").exists()


def find_model(name: str, folder: Path | None = None) -> Model:
    """The model in `folder` if it is there, else the shipped one."""
    if folder and not folder.is_dir():
        raise UsageError(f"{folder}: no such weights folder")
    path = (folder if folder and holds_model(folder, name) else SHIPPED_WEIGHTS) / f"{name}.json"
    try:
        manifest = Manifest.model_validate_json(path.read_bytes())
    except OSError as error:
        raise CadError(f"{path}: cannot read the weights' manifest: {error.strerror}") from error
    except ValidationError as error:
        raise CadError(f"{path}: the weights' manifest is damaged: {error.errors()[0]['msg']}") from error
    if manifest.format > FORMAT or manifest.preprocessing != PREPROCESSING:
        raise CadError(f"{path}: these weights need a newer release of cad")
    # Every stage's shape has a key that no other's has.
    kind = next((kind for key, kind in _KINDS_BY_KEY.items() if key in manifest.network), "an unknown model")
    if kind != (expected := _KINDS_BY_NAME.get(name, _WHOLE_IMAGE)):
        raise CadError(f"{path}: these are the weights of {kind}; under this name, expected those of {expected}")
    return Model(path.with_suffix(".onnx"), manifest)
