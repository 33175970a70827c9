"""YOLO and COCO have no fields for lesion type, patient or split, so names must tell them."""

import re
from collections.abc import Iterable
from pathlib import Path

from cad.datasets.importers import inbreast, mias
from cad.datasets.importers.records import ASYMMETRY, Download
from cad.errors import UsageError
from cad.findings import LesionType, Split

IGNORE = "ignore"

_KINDS = {
    "calc": LesionType.CALCIFICATION,
    "distor": LesionType.DISTORTION,
    "asym": ASYMMETRY,
    **dict.fromkeys(("mass", "tumo", "nodule", "benign", "malign"), LesionType.MASS),
}
_SPLITS = {"train": Split.TRAIN, "val": Split.VAL, "test": Split.TEST}
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_ROBOFLOW_COPY = re.compile(r"_[a-z]+\.rf\.[0-9a-z]+$", re.IGNORECASE)
_SIDE_AND_VIEW = re.compile(r"[_\-. ]+(left|right|[lr]|[lr]?(cc|mlo))(?=$|[_\-. ]).*", re.IGNORECASE)


def lesion_class(name: str, download: Download) -> tuple[str, str]:
    """The type, or IGNORE, and the pathology."""
    meaning = download.classes.get(name.lower(), name.lower())
    kind = IGNORE if meaning == IGNORE else next((kind for part, kind in _KINDS.items() if part in meaning), None)
    if kind is None or re.search(r"\b(no|non|not)\b", meaning.replace("_", " ")):
        raise UsageError(
            f"what is the class '{name}'? Say --class '{name}=mass', or calcification, distortion or ignore"
        )
    return kind, "malignant" if "malign" in meaning else "benign" if "benign" in meaning else ""


def annotated_types(classes: Iterable[tuple[str, str]]) -> set[str]:
    return {kind for kind, _ in classes} & set(LesionType)


def split_of(relative_path: Path) -> Split | None:
    words = _SPLIT_WORD.findall(str(relative_path).lower())
    return _SPLITS[words[-1]] if words else None


def patient_of(image: Path, download: Download) -> str:
    if download.patient_pattern:
        found = re.search(download.patient_pattern, image.relative_to(download.folder).as_posix())
        if not found:
            raise UsageError(f"--patient-pattern finds no patient in {image}")
        return found[1 if found.groups() else 0]
    # Copies of the public sets keep their ids, so that evaluation knows whom the shipped weights have seen.
    if found := re.search(r"(?<![A-Za-z])P_\d{5}(?!\d)", image.stem):
        return found[0]
    if found := inbreast.IMAGE_NAME.match(image.stem):
        return found[2]
    if found := re.match(r"mdb(\d{3})", image.stem):
        return mias.patient_of(int(found[1]))
    return _SIDE_AND_VIEW.sub("", _ROBOFLOW_COPY.sub("", image.stem)) or image.stem
