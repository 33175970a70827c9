"""Images with one label each, from a folder per class or from `images.csv`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cad.datasets.cases import SPLITS, dataset_folder
from cad.datasets.patients import patient_in_file, pseudonym
from cad.datasets.table import read_table
from cad.errors import CadError, ImageError, UsageError
from cad.files import walk
from cad.findings import Split
from cad.images.geometry import cut_out
from cad.images.read import IMAGE_SUFFIXES, read_scan
from cad.whole_image.areas import areas_of, header_of
from cad.whole_image.settings import WholeImageShape

# As in SOB_B_A-14-22549AB-100-001. The letters after the number tell one patient's slides apart.
_BREAKHIS_NAME = re.compile(r"SOB_[BM]_(?P<subtype>[A-Z]+)[-_]\d+-(?P<patient>\d+)[A-Z]*-", re.IGNORECASE)
_BREAKHIS_SUBTYPES = {
    "A": "adenosis",
    "F": "fibroadenoma",
    "PT": "phyllodes_tumor",
    "TA": "tubular_adenoma",
    "DC": "ductal_carcinoma",
    "LC": "lobular_carcinoma",
    "MC": "mucinous_carcinoma",
    "PC": "papillary_carcinoma",
}
_MASK_NAME = re.compile(r".*_mask(_\d+)?", re.IGNORECASE)
_SPLIT_FOLDERS = {**SPLITS, "training": Split.TRAIN, "valid": Split.VAL, "validation": Split.VAL, "testing": Split.TEST}


@dataclass(frozen=True)
class LabelledImage:
    dataset: str
    image: Path
    label: str
    patient: str  # empty if it is not known
    split: Split | None

    def pixels(self, shape: WholeImageShape) -> np.ndarray:
        """What a network of this shape learns from: of an ultrasound screen, the largest pane."""
        try:
            pixels = read_scan(self.image, any_kind=True).pixels
            return cut_out(pixels, areas_of(pixels, header_of(self.image), shape)[0])
        except ImageError as error:
            raise CadError(f"{self.image}: {error}") from error


def load_labelled(folders: Sequence[Path], label_column: str = "label") -> list[LabelledImage]:
    images: dict[Path, LabelledImage] = {}
    for folder in (dataset_folder(given, needs_table=False) for given in folders):
        read = _from_table if (folder / "images.csv").is_file() else _from_folders
        found = list(read(folder, label_column.lower()))
        if not found:
            raise CadError(f"{folder}: no labelled images; expected images.csv, or a folder of images for each class")
        for one in found:
            if images.setdefault(one.image, one).label != one.label:
                raise CadError(f"{one.image} is labelled both '{images[one.image].label}' and '{one.label}'")
    splits: dict[str, Split] = {}
    for one in images.values():
        if one.patient and one.split and splits.setdefault(pseudonym(one.patient), one.split) != one.split:
            raise CadError(f"{one.image}: patient {one.patient} is in several splits; keep each patient in one split")
    return list(images.values())


def _from_table(folder: Path, label_column: str) -> Iterator[LabelledImage]:
    for row in read_table(folder / "images.csv", ("image", label_column)):
        path = row.path("image")
        if _MASK_NAME.fullmatch(path.stem):
            continue
        split = row.choice("split", {**SPLITS, "": None})
        yield LabelledImage(
            folder.name, path, row.required(label_column).lower(), row.text("patient") or _patient(path), split
        )


def _from_folders(folder: Path, label_column: str) -> Iterator[LabelledImage]:
    for path in walk(folder):
        *parents, name = (part.lower() for part in path.relative_to(folder).parts)
        split = _SPLIT_FOLDERS[parents.pop(0)] if parents and parents[0] in _SPLIT_FOLDERS else None
        is_hidden = any(part.startswith((".", "__macosx")) for part in (*parents, name))
        if parents and path.suffix.lower() in IMAGE_SUFFIXES and not (is_hidden or _MASK_NAME.fullmatch(path.stem)):
            label = parents[0] if label_column == "label" else _subtype(path, label_column)
            yield LabelledImage(folder.name, path, label, _patient(path), split)


def _patient(path: Path) -> str:
    return named["patient"] if (named := _BREAKHIS_NAME.match(path.name)) else patient_in_file(path) or ""


def _subtype(path: Path, label_column: str) -> str:
    named = _BREAKHIS_NAME.match(path.name)
    if label_column != "subtype" or not named or named["subtype"].upper() not in _BREAKHIS_SUBTYPES:
        raise UsageError(f"{path}: no {label_column} is known; without images.csv, only BreakHis names give a subtype")
    return _BREAKHIS_SUBTYPES[named["subtype"].upper()]
