"""The two tables become cases: an image with its patient, split and lesions."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from cad.datasets.table import BOX_COLUMNS, Row, read_table
from cad.errors import CadError, ImageError, first_line
from cad.findings import Box, LesionType, Split
from cad.images.breast import find_breast
from cad.images.frame import Frame, breast_frame
from cad.images.read import read_scan

TYPES = {kind.value: kind for kind in LesionType}
# An asymmetry is real, but no class of ours.
TYPES_AND_ASYMMETRY: dict[str, LesionType | None] = {**TYPES, "asymmetry": None}
SPLITS = {split.value: split for split in Split}
IS_MALIGNANT = {"": None, "benign": False, "benign_without_callback": False, "malignant": True}
# BI-RADS words for a mass's shape and margin, as CBIS-DDSM spells them.
DESCRIPTORS = (
    *("round", "oval", "lobulated", "irregular", "architectural_distortion", "lymph_node"),
    *("circumscribed", "obscured", "microlobulated", "ill_defined", "spiculated"),
)


@dataclass(frozen=True)
class Lesion:
    type: LesionType | None  # None: findings here are neither hits nor false marks
    box: Box
    mask: Path | None = None
    malignant: bool | None = None
    row: str = ""  # the table and line, for messages
    birads: str = ""
    descriptors: frozenset[str] = frozenset()

    def read_mask(self, image_size: tuple[int, int]) -> np.ndarray:
        """A uint8 array of 0 and 255."""
        assert self.mask is not None
        try:
            with Image.open(self.mask) as image:
                values = np.asarray(image if image.mode in ("1", "L", "P", "I;16") else image.convert("L"))
        except OSError as error:
            raise CadError(f"{self.mask}: cannot read the mask: {first_line(error)}") from error
        if values.shape[::-1] != image_size:
            raise CadError(f"{self.mask}: the mask's size {values.shape[::-1]} is not its image's, {image_size}")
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
    row: str = ""  # the table and line, for messages
    side: str | None = None
    view: str | None = None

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
                raise CadError(f"{self.image}: the lesion at {lesion.box} lies outside the {width}×{height} image")
        return pixels

    def frame_of(self, pixels: np.ndarray, including: Iterable[Box] = ()) -> Frame:
        try:
            return breast_frame(pixels, find_breast(pixels), including)
        except ImageError as error:
            raise CadError(f"{self.image}: {error}") from error


def load_cases(folders: Sequence[Path]) -> list[Case]:
    """All cases of the data sets, or an error for the first problem."""

    def refuse(problem: CadError) -> None:
        raise problem

    return read_cases(folders, refuse)


def read_cases(folders: Sequence[Path], report: Callable[[CadError], None]) -> list[Case]:
    """The sound rows. The same patient id means the same patient in every set."""
    resolved = list(dict.fromkeys(dataset_folder(folder) for folder in folders))
    names = [folder.name for folder in resolved]
    cases = []
    for index, folder in enumerate(resolved, 1):
        name = folder.name if names.count(folder.name) == 1 else f"{folder.name} {index}"
        cases += _read_dataset(folder, name, report)
    first_seen: dict[str, Case] = {}
    for case in cases:
        first = first_seen.setdefault(case.patient.casefold(), case)
        if first.split != case.split:
            leak = f"patient {case.patient} is in {case.split} here and in {first.split} at {first.row}"
            report(CadError(f"{case.row}: {leak}; keep each patient in one split"))
    return cases


def in_split(cases: Iterable[Case], split: Split) -> list[Case]:
    return [case for case in cases if case.split == split]


def dataset_folder(given: Path, needs_table: bool = True) -> Path:
    """A bare name such as `inbreast` is also looked for under $CAD_DATA."""
    for folder in (given, Path(os.environ.get("CAD_DATA", ".")) / given):
        if (folder / "images.csv").is_file() if needs_table else folder.is_dir():
            return folder.resolve()
    expected = "images.csv and lesions.csv" if needs_table else "images.csv or a folder for each class"
    raise CadError(f"{given}: no data set here; expected a folder with {expected}")


def _read_dataset(folder: Path, name: str, report: Callable[[CadError], None]) -> list[Case]:
    cases: dict[Path, Case] = {}
    listed = set()
    for row in read_table(folder / "images.csv", ("image", "patient", "split", "annotated")):
        try:
            listed.add(row.path("image"))
            if earlier := cases.get(row.path("image")):
                raise row.error(f"{row.text('image')} is also at {earlier.row}")
            cases[row.path("image")] = _case(row, name)
        except CadError as problem:
            report(problem)
    lesions = defaultdict(list)
    for row in read_table(folder / "lesions.csv", ("image", "type", *BOX_COLUMNS)):
        try:
            if row.path("image") not in listed:
                raise row.error(f"{row.text('image')} is not in images.csv")
            lesions[row.path("image")].append(_lesion(row))
        except CadError as problem:
            report(problem)
    return [replace(case, lesions=tuple(lesions[image])) for image, case in cases.items()]


def _lesion(row: Row) -> Lesion:
    described = re.sub(r"[\W_]+", "_", f" {row.text('shape')} {row.text('margins')} ".lower())
    return Lesion(
        row.choice("type", TYPES_AND_ASYMMETRY),
        row.box(),
        row.path("mask") if row.text("mask") else None,
        row.choice("pathology", IS_MALIGNANT),
        str(row),
        row.text("birads").lower(),
        frozenset(word for word in DESCRIPTORS if f"_{word}_" in described.replace("indistinct", "ill_defined")),
    )


def _case(row: Row, dataset: str) -> Case:
    return Case(
        dataset,
        row.path("image"),
        row.required("patient"),
        row.choice("split", SPLITS),
        frozenset(row.choice("annotated", TYPES, word) for word in re.findall(r"\w+", row.text("annotated"))),
        malignant=row.choice("label", {**IS_MALIGNANT, "normal": False}),
        row=str(row),
        side={"l": "L", "left": "L", "r": "R", "right": "R"}.get(row.text("side").lower()),
        view=row.text("view").upper() or None,
    )
