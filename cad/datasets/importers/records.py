"""What an importer produces, and the helpers that all of them use."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
from PIL import Image

from cad.errors import ImageError, first_line
from cad.files import STATE_FOLDER, walk
from cad.findings import Box, Density, LesionType, Split
from cad.images.dicom import read_header
from cad.images.dicom_header import numbers_of
from cad.images.polygons import mask_png, polygon_mask
from cad.images.raster import upright_size
from cad.images.read import IMAGE_SUFFIXES, is_dicom_file
from cad.images.scan import check_size
from cad.images.silence import silenced

ASYMMETRY = "asymmetry"
BY_MODEL = "model"

_LITTER_FOLDERS = (STATE_FOLDER, ".git", ".ipynb_checkpoints")
_MAX_ASPECT_DIFFERENCE = 0.01


@dataclass
class LesionRecord:
    type: str
    box: Box
    mask_png: bytes | None = None  # compressed, so that thousands fit into memory
    pathology: str = ""
    birads: str = ""
    shape: str = ""
    margins: str = ""
    labelled_by: str = ""  # BY_MODEL if no person has confirmed the box
    mask_by: str = ""


@dataclass
class ImageRecord:
    name: str  # for the log
    patient: str
    path: Path | None = None  # None: the image is dropped
    size: tuple[int, int] = (0, 0)
    source_splits: set[Split] = field(default_factory=set)  # where the download lists it
    split: Split | None = None
    side: str = ""
    view: str = ""
    pixel_mm: float | None = None
    label: str = ""
    density: Density | None = None
    birads: str = ""
    exam: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # further ones for images.csv
    annotated: set[str] = field(default_factory=lambda: set(LesionType))
    lesions: list[LesionRecord] = field(default_factory=list)
    log: list[tuple[str, str]] = field(default_factory=list)  # repaired or dropped, and what

    def repaired(self, what: str) -> None:
        self.log.append(("repaired", what))

    def drop(self, why: str) -> "ImageRecord":
        self.path = None
        self.log.append(("dropped", why))
        return self

    def drop_lesion(self, kind: str, why: str) -> None:
        """The lesion is still in the image, so the image can no longer count as fully marked for its type."""
        self.annotated.discard(kind)
        self.log.append(("dropped", f"{why}; the image no longer counts as annotated for {kind}"))

    def locate(self, path: Path | None) -> bool:
        if path is None:
            self.drop("its image is not in the download")
            return False
        try:
            self.path, self.size = path, _image_size(path)
        except ImageError as error:
            self.drop(f"{path}: {error}")
        return self.path is not None

    def scale_from(self, size: tuple[float, float]) -> float | None:
        """What turns pixels of that width and height into this image's. None if the aspect is another."""
        width, height = size
        if min(size) <= 0 or abs(width / height * self.size[1] / self.size[0] - 1) > _MAX_ASPECT_DIFFERENCE:
            return None
        return self.size[1] / height

    def add_box(self, kind: str, box: Box, mask: np.ndarray | None = None, **labels: str) -> None:
        """`labels` are further fields of the lesion's record."""
        inside = box.clipped(*self.size)
        if not (inside.width >= 1 and inside.height >= 1):
            self.drop_lesion(kind, f"the box {box} is empty or outside the image")
            return
        if np.abs(np.subtract(box, inside)).max() > 1:
            self.repaired(f"the box {box} was clipped to the image")
        png = mask_png(mask) if mask is not None and mask.any() else None
        self.lesions.append(LesionRecord(kind, inside, png, **labels))

    def add_outline(self, kind: str, points: np.ndarray, **labels: str) -> None:
        self.add_box(kind, box_around(points), self.mask_of([points]), **labels)

    def mask_of(self, outlines: Sequence[np.ndarray]) -> np.ndarray | None:
        """Exporters write a box as a polygon of its corners. That is no outline, and must not be learnt as one."""
        drawn = [points for points in outlines if len(points) > 2 and not _is_box(points)]
        return reduce(np.maximum, (polygon_mask(points, *self.size) for points in drawn)) if drawn else None


# An importer lists the images at once, and leaves the slow reading of each to these.
Reader = Callable[[], ImageRecord]


@dataclass
class Download:
    folder: Path
    classes: dict[str, str] = field(default_factory=dict)  # the user's class names, in lower case, to ours
    patient_pattern: str | None = None

    def __post_init__(self) -> None:
        # So that paths from lists and from the walk can be compared.
        self.folder = self.folder.resolve()

    @cached_property
    def files(self) -> list[Path]:
        # macOS leaves a shadow of every file in archives, and opening a pipe would wait for ever.
        found = walk(self.folder, _LITTER_FOLDERS)
        return [path for path in found if not (path.name.startswith("._") or path.is_fifo())]

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES]

    @property
    def images_dicom_last(self) -> list[Path]:
        """In a dictionary, the DICOM then wins over a converted copy of the same image."""
        return sorted(self.images, key=lambda path: path.suffix.lower() in (".dcm", ".dicom"))

    def table(self, stem: str) -> Path | None:
        """The topmost table of that name, in any letter case."""
        named = [path for path in self.with_suffix(".csv", ".xlsx") if path.stem.lower() == stem]
        return min(named, key=lambda path: len(path.parts), default=None)

    def relative(self, path: Path) -> Path:
        return Path(os.path.relpath(path, self.folder))

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]


def box_around(points: np.ndarray) -> Box:
    return Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()]


def worst_pathology(pathologies: Iterable[str]) -> str:
    found = set(pathologies)
    return "malignant" if "malignant" in found else "benign" if found == {"benign"} else ""


def _is_box(points: np.ndarray) -> bool:
    corners = np.unique(points.round(2), axis=0)
    return len(corners) == 4 and all(len(set(values)) == 2 for values in corners.T)


def _image_size(path: Path) -> tuple[int, int]:
    """As labels and results see the image."""
    if is_dicom_file(path):
        header = read_header(path)
        size = tuple(int(max(numbers_of(header, keyword), default=0)) for keyword in ("Columns", "Rows"))
    else:
        try:
            with silenced(), Image.open(path) as image:
                size = upright_size(image)
        except Exception as error:  # a damaged file can make the parser raise anything
            raise ImageError(f"cannot read the image: {first_line(error)}") from error
    width, height = size
    if min(size) < 1:
        raise ImageError("cannot read the image: its header gives no size")
    check_size(width, height)
    return width, height
