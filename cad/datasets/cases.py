"""The two tables become cases: an image with its patient, split and lesions."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cad.datasets.patients import patient_in_file, pseudonym
from cad.datasets.splits import stable_split
from cad.datasets.table import BOX_COLUMNS, Row, read_table
from cad.errors import CadError, ImageError, first_line
from cad.findings import Box, Density, LesionType, Split
from cad.images.fine_frame import FineFrame
from cad.images.frame import Frame
from cad.images.mammogram import unchecked_frame
from cad.images.read import read_scan
from cad.images.scan import Scan

TYPES = {kind.value: kind for kind in LesionType}
# An asymmetry is real, but no class of ours.
TYPES_AND_ASYMMETRY: dict[str, LesionType | None] = {**TYPES, "asymmetry": None}
SPLITS = {split.value: split for split in Split}
IS_MALIGNANT = {"": None, "benign": False, "benign_without_callback": False, "malignant": True}
# Whether an image's `label`, or an outcome, says cancer.
IS_CANCER = {
    **IS_MALIGNANT,
    **dict.fromkeys(("normal", "0", "no", "false", "negative", "nonmalignant", "non-malignant"), False),
    **dict.fromkeys(("1", "yes", "true", "positive", "cancer"), True),
}
SIDES = {"l": "L", "left": "L", "r": "R", "right": "R"}
# The fourth edition of BI-RADS numbers them.
DENSITIES = {name: density for number, density in enumerate(Density, 1) for name in (density.value, str(number))}
# BI-RADS words for a mass's shape and margin, as CBIS-DDSM spells them.
DESCRIPTORS = (
    *("round", "oval", "lobulated", "irregular", "architectural_distortion", "lymph_node"),
    *("circumscribed", "obscured", "microlobulated", "ill_defined", "spiculated"),
)
_CASE_COLUMNS = {"image", "patient", "split", "annotated", "label", "side", "view", "density", "birads", "exam"}
# What stands in for an unknown patient. Such a name means nothing outside its own data set.
_STAND_INS = ("exam ", "image ")


@dataclass(frozen=True)
class Lesion:
    type: LesionType | None  # None: findings here are neither hits nor false marks
    box: Box
    mask: Path | None = None
    malignant: bool | None = None
    row: str = ""  # the table and line, for messages
    birads: str = ""
    descriptors: frozenset[str] = frozenset()
    model_labelled: bool = False  # a model drew the box, and no person has confirmed it
    mask_by_model: bool = False

    def read_mask(self, image_size: tuple[int, int]) -> np.ndarray:
        """A uint8 array of 0 and 255."""
        assert self.mask is not None
        try:
            with Image.open(self.mask) as image:
                ImageOps.exif_transpose(image, in_place=True)
                values = np.asarray(image if image.mode in ("1", "L", "P", "I;16") else image.convert("L"))
        except (OSError, Image.DecompressionBombError) as error:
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
    density: Density | None = None
    birads: str = ""  # the image's
    exam: str | None = None
    split_given: bool = True  # False: the table names none, so `split` is drawn from the patient
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # the row's other cells

    def frame(self, including: Iterable[Box] = ()) -> Frame:
        """The frame that inference would use, widened to any boxes that are given."""
        try:
            return unchecked_frame(self._scan(), including)
        except ImageError as error:
            raise CadError(f"{self.image}: {error}") from error

    def fine_frame(self, including: Iterable[Box] = ()) -> FineFrame:
        """Likewise, for calcifications."""
        try:
            scan = self._scan()
            return FineFrame.of(scan, unchecked_frame(scan, including))
        except ImageError as error:
            raise CadError(f"{self.image}: {error}") from error

    def pixels(self) -> np.ndarray:
        try:
            return self._scan().pixels
        except ImageError as error:
            raise CadError(f"{self.image}: {error}") from error

    def _scan(self) -> Scan:
        scan = read_scan(self.image)
        height, width = scan.pixels.shape
        for lesion in self.lesions:
            if not Box(0, 0, width, height).contains(lesion.box.centre):
                raise CadError(f"{self.image}: the lesion at {lesion.box} lies outside the {width}×{height} image")
        return scan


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
    return _in_one_split_each(cases, report)


def in_split(cases: Iterable[Case], split: Split) -> list[Case]:
    return [case for case in cases if case.split == split]


def dataset_folder(given: Path, needs_table: bool = True) -> Path:
    """A bare name such as `inbreast` is also looked for under $CAD_DATA."""
    for folder in (given, Path(os.environ.get("CAD_DATA", ".")) / given):
        if (folder / "images.csv").is_file() if needs_table else folder.is_dir():
            return folder.resolve()
    expected = "images.csv" if needs_table else "images.csv or a folder for each class"
    raise CadError(f"{given}: no data set here; expected a folder with {expected}")


def _in_one_split_each(cases: Sequence[Case], report: Callable[[CadError], None]) -> list[Case]:
    """Reports patients in two splits. A row without a split follows its patient's other rows."""
    people = [(case.dataset if case.patient.startswith(_STAND_INS) else "", pseudonym(case.patient)) for case in cases]
    first_seen: dict[tuple[str, str], Case] = {}
    for person, case in zip(people, cases, strict=True):
        if case.split_given and (first := first_seen.setdefault(person, case)).split != case.split:
            leak = f"patient {case.patient} is in {case.split} here and in {first.split} at {first.row}"
            report(CadError(f"{case.row}: {leak}; keep each patient in one split"))
    return [
        replace(case, split=first_seen[person].split, split_given=True)
        if not case.split_given and person in first_seen
        else case
        for person, case in zip(people, cases, strict=True)
    ]


def _read_dataset(folder: Path, name: str, report: Callable[[CadError], None]) -> list[Case]:
    rows = read_table(folder / "images.csv", ("image",))
    cases: dict[Path, Case] = {}
    listed = set()
    for row in rows:
        try:
            image = row.path("image")
            listed.add(image)
            if earlier := cases.get(image):
                raise row.error(f"{row.text('image')} is also at {earlier.row}")
            cases[image] = _case(row, name)
        except CadError as problem:
            report(problem)
    table = folder / "lesions.csv"
    if not table.exists() or not table.stat().st_size:
        # The table may have been forgotten, so only a normal image is known to have no lesion.
        normal = {row.path("image") for row in rows if row.text("image") and row.keyword("label") == "normal"}
        return [case if image in normal else replace(case, annotated=frozenset()) for image, case in cases.items()]
    lesions = _read_lesions(table, listed, report)
    with_lesions = [replace(case, lesions=tuple(lesions.get(image, ()))) for image, case in cases.items()]
    return with_lesions if rows and "annotated" in rows[0].cells else _annotated_as_drawn(with_lesions)


def _read_lesions(table: Path, listed: set[Path], report: Callable[[CadError], None]) -> dict[Path, list[Lesion]]:
    lesions = defaultdict(list)
    for row in read_table(table, ("image", "type", *BOX_COLUMNS)):
        try:
            if row.path("image") not in listed:
                raise row.error(f"{row.text('image')} is not in images.csv")
            lesions[row.path("image")].append(_lesion(row))
        except CadError as problem:
            report(problem)
    return lesions


def _annotated_as_drawn(cases: Sequence[Case]) -> list[Case]:
    """Without that column, every type that is drawn somewhere counts, except on a cancer that nobody drew."""
    drawn = frozenset(lesion.type for case in cases for lesion in case.lesions if lesion.type)
    return [case if case.malignant and not case.lesions else replace(case, annotated=drawn) for case in cases]


def _lesion(row: Row) -> Lesion:
    described = re.sub(r"[\W_]+", "_", f" {row.text('shape')} {row.text('margins')} ".lower())
    return Lesion(
        row.choice("type", TYPES_AND_ASYMMETRY),
        row.box(),
        row.path("mask") if row.text("mask") else None,
        row.choice("pathology", IS_MALIGNANT),
        str(row),
        row.keyword("birads"),
        frozenset(word for word in DESCRIPTORS if f"_{word}_" in described.replace("indistinct", "ill_defined")),
        model_labelled=row.keyword("labelled_by") == "model",
        mask_by_model=row.keyword("mask_by") == "model",
    )


def _case(row: Row, dataset: str) -> Case:
    image = row.path("image")
    exam = row.text("exam") or None
    stand_in = f"exam {exam}" if exam else f"image {row.text('image')}"
    patient = row.text("patient") or patient_in_file(image, or_study=not exam) or stand_in
    split = row.choice("split", {**SPLITS, "": None})
    return Case(
        dataset,
        image,
        patient,
        split or stable_split(patient),
        frozenset(row.choice("annotated", TYPES, word) for word in re.findall(r"\w+", row.text("annotated"))),
        malignant=row.choice("label", IS_CANCER),
        row=str(row),
        side=SIDES.get(row.keyword("side")),
        view=row.text("view").upper() or None,
        density=DENSITIES.get(row.keyword("density")),
        birads=row.keyword("birads"),
        exam=exam,
        split_given=split is not None,
        columns={column: row.text(column) for column in row.cells if column not in _CASE_COLUMNS},
    )
