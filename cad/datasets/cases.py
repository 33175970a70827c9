"""The two tables become cases: an image with its patient, split and lesions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cad.datasets.table import BOX_COLUMNS, Row, read_table
from cad.errors import CadError, ImageError, first_line
from cad.findings import Box, LesionType, Split
from cad.images.frame import Frame, breast_frame
from cad.images.read import read_scan


TYPES = {kind.value: kind for kind in LesionType}
# An asymmetry is real, but no class of ours.
TYPES_AND_ASYMMETRY: dict[str, LesionType | None] = {**TYPES, "asymmetry": None}
_SPLITS = {split.value: split for split in Split}
_IS_MALIGNANT = {"": None, "benign": False, "benign_without_callback": False, "malignant": True}


@dataclass(frozen=True)
class Lesion:
    type: LesionType | None  # None: findings here are neither hits nor false marks
    box: Box
    mask: Path | None = None
    malignant: bool | None = None

    def read_mask(self, image_size: tuple[int, int]) -> np.ndarray:
        """A uint8 array of 0 and 255."""
        assert self.mask is not None
        try:
            with Image.open(self.mask) as image:
                values = np.asarray(image if image.mode in ("1", "L", "P", "I;16") else image.convert("L"))
        except OSError as error:
            raise CadError(f"{self.mask}: cannot read the mask: {first_line(error)}") from error
        if values.shape[::-1] != image_size:
            raise CadError(
                f"{self.mask}: the mask's size {values.shape[::-1]} is not its image's, {image_size}"
            )
        return (values > values.max() / 2).astype(np.uint8) * 255


@dataclass(frozen=True)
class Case:
    dataset: str
    image: Path
    patient: str
    split: Split
    annotated: frozenset[LesionType]
    lesions: tuple[Lesion, ...] = ()
    malignant: bool | None = None

    def frame(self) -> Frame:
        """The frame that inference would use: the lesions have no part in it."""
        return self.frame_of(self.pixels())

    def pixels(self) -> np.ndarray:
        try:
            pixels = read_scan(self.image).pixels
        except ImageError as error:
            raise CadError(f"{self.image}: {error}") from error
        height, width = pixels.shape
        for lesion in self.lesions:
            if not Box(0, 0, width, height).contains(lesion.box.centre):
                raise CadError(
                    f"{self.image}: the lesion at {lesion.box} lies outside the {width}×{height} image"
                )
        return pixels

    def frame_of(self, pixels: np.ndarray, including: Iterable[Box] = ()) -> Frame:
        try:
            return breast_frame(pixels, including)
        except ImageError as error:
            raise CadError(f"{self.image}: {error}") from error


def load_cases(folders: Sequence[Path]) -> list[Case]:
    """All cases of the data sets. The same patient id means the same patient in every set."""
    resolved = list(dict.fromkeys(_dataset_folder(folder) for folder in folders))
    names = [folder.name for folder in resolved]
    cases = [
        case
        for index, folder in enumerate(resolved, 1)
        for case in _load_dataset(
            folder, folder.name if names.count(folder.name) == 1 else f"{folder.name} {index}"
        )
    ]
    if leaks := patients_in_two_splits(cases):
        patient, splits = next(iter(leaks.items()))
        others = f" (and so are {len(leaks) - 1} more)" if len(leaks) > 1 else ""
        raise CadError(
            f"patient {patient} is in {' and '.join(splits)}{others}; keep each patient in one split"
        )
    return cases


def patients_in_two_splits(cases: Iterable[Case]) -> dict[str, list[Split]]:
    splits: dict[str, set[Split]] = defaultdict(set)
    spelling = {}
    for case in cases:
        splits[case.patient.casefold()].add(case.split)
        spelling[case.patient.casefold()] = case.patient
    return {spelling[patient]: sorted(found) for patient, found in splits.items() if len(found) > 1}


def in_split(cases: Iterable[Case], split: Split) -> list[Case]:
    return [case for case in cases if case.split == split]


def _dataset_folder(given: Path) -> Path:
    """A bare name such as `inbreast` is also looked for under $CAD_DATA."""
    for folder in (given, Path(os.environ.get("CAD_DATA", ".")) / given):
        if (folder / "images.csv").is_file():
            return folder.resolve()
    raise CadError(f"{given}: no data set here; expected a folder with images.csv and lesions.csv")


def _load_dataset(folder: Path, name: str) -> list[Case]:
    image_rows: dict[Path, Row] = {}
    for row in read_table(folder / "images.csv", ("image", "patient", "split", "annotated")):
        if earlier := image_rows.get(row.path("image")):
            raise row.error(f"{row.text('image')} is also on line {earlier.line}")
        image_rows[row.path("image")] = row
    lesions = defaultdict(list)
    for row in read_table(folder / "lesions.csv", ("image", "type", *BOX_COLUMNS)):
        if row.path("image") not in image_rows:
            raise row.error(f"{row.text('image')} is not in images.csv")
        lesions[row.path("image")].append(_lesion(row))
    return [_case(row, name, tuple(lesions[image])) for image, row in image_rows.items()]


def _lesion(row: Row) -> Lesion:
    return Lesion(
        row.choice("type", TYPES_AND_ASYMMETRY),
        row.box(),
        row.path("mask") if row.text("mask") else None,
        row.choice("pathology", _IS_MALIGNANT),
    )


def _case(row: Row, dataset: str, lesions: tuple[Lesion, ...]) -> Case:
    return Case(
        dataset,
        row.path("image"),
        row.required("patient"),
        row.choice("split", _SPLITS),
        frozenset(row.choice("annotated", TYPES, word) for word in re.findall(r"\w+", row.text("annotated"))),
        lesions,
        row.choice("label", {**_IS_MALIGNANT, "normal": False}),
    )
