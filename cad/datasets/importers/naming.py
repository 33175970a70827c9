"""YOLO and COCO have no fields for lesion type, patient or split, so names must tell them."""

import re
from collections.abc import Iterable
from pathlib import Path

from cad.datasets.importers.records import ASYMMETRY, Download
from cad.datasets.patients import patient_in_file
from cad.errors import UsageError
from cad.findings import LesionType, Split

IGNORE = "ignore"

_KINDS = {
    "calc": LesionType.CALCIFICATION,
    "distor": LesionType.DISTORTION,
    "asym": ASYMMETRY,
    **dict.fromkeys(("mass", "tumo", "nodule"), LesionType.MASS),
}
_PATHOLOGIES = {"benign": "benign", "malign": "malignant"}
_NOT_MALIGNANT = re.compile(r"no[nt][\W_]*malignant")
# Class names come with and without separators.
_NEGATED = re.compile(
    rf"(?<![a-z])(no|non|not)(?![a-z])|(no|non|not|un|pre|without)[\W_]*(micro)?({'|'.join(_KINDS | _PATHOLOGIES)})"
)
_SPLITS = {"train": Split.TRAIN, "val": Split.VAL, "test": Split.TEST}
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_ROBOFLOW_COPY = re.compile(r"_[a-z]+\.rf\.[0-9a-z]+$", re.IGNORECASE)
_SIDE_OR_VIEW = r"(left|right|[lr]|[lr]?(cc|mlo))(?=$|[_\-. ])"
_FROM_THE_SIDE_ON = re.compile(rf"[_\-. ]+{_SIDE_OR_VIEW}.*", re.IGNORECASE)
_ONLY_SIDE_AND_VIEW = re.compile(rf"({_SIDE_OR_VIEW}[_\-. ]*)+", re.IGNORECASE)


def lesion_class(name: str, download: Download) -> tuple[str, str]:
    """The type, or IGNORE, and the pathology."""
    meaning = _NOT_MALIGNANT.sub("benign", download.classes.get(name.lower(), name.lower()))
    if meaning == IGNORE:
        return IGNORE, ""
    kinds = {kind for part, kind in _KINDS.items() if part in meaning}
    pathologies = {pathology for part, pathology in _PATHOLOGIES.items() if part in meaning}
    if not (kinds or pathologies) or len(kinds) > 1 or len(pathologies) > 1 or _NEGATED.search(meaning):
        raise UsageError(
            f"what is the class '{name}'? Say --class '{name}=mass', or calcification, distortion or ignore"
        )
    return min(kinds, default=LesionType.MASS), min(pathologies, default="")


def annotated_types(classes: Iterable[tuple[str, str]]) -> set[str]:
    return {kind for kind, _ in classes} & set(LesionType)


def split_of(relative_path: Path) -> Split | None:
    words = _SPLIT_WORD.findall(str(relative_path).lower())
    return _SPLITS[words[-1]] if words else None


def split_named(word: str) -> Split | None:
    """Only if the whole word is a split's name."""
    return _SPLITS[found[1]] if (found := _SPLIT_WORD.fullmatch(word.lower())) else None


def patient_of(image: Path, download: Download) -> str:
    if download.patient_pattern:
        found = re.search(download.patient_pattern, download.relative(image).as_posix())
        if not found or not found[1 if found.groups() else 0]:
            raise UsageError(f"--patient-pattern finds no patient in {image}")
        return found[1 if found.groups() else 0]
    stem = _ROBOFLOW_COPY.sub("", image.stem)
    # A file named only by its side and view lies in its patient's folder.
    guess = image.parent.name if _ONLY_SIDE_AND_VIEW.fullmatch(stem) else _FROM_THE_SIDE_ON.sub("", stem) or stem
    return patient_in_file(image, or_study=guess == stem) or guess
