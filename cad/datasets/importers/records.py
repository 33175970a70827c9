"""What an importer produces, and the helpers that all of them use."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image

from cad.errors import ImageError, first_line
from cad.findings import Box, LesionType, Split
from cad.images.polygons import mask_png, polygon_mask
from cad.images.read import IMAGE_SUFFIXES

ASYMMETRY = "asymmetry"


@dataclass
class LesionRecord:
    type: str
    box: Box
    mask_png: bytes | None = None  # compressed, so that thousands fit into memory
    pathology: str = ""
    birads: str = ""
    shape: str = ""
    margins: str = ""


@dataclass
class ImageRecord:
    name: str  # for the log
    patient: str
    path: Path | None = None  # None: the image is dropped
    size: tuple[int, int] = (0, 0)
    split: Split | None = None
    side: str = ""
    view: str = ""
    pixel_mm: float | None = None
    label: str = ""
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

    def add_box(self, kind: str, box: Box, pathology: str = "", outlines: Sequence[np.ndarray] = ()) -> None:
        inside = box.clipped(*self.size)
        if not (inside.width >= 1 and inside.height >= 1):
            self.drop_lesion(kind, f"the box {box} is empty or outside the image")
            return
        if np.abs(np.subtract(box, inside)).max() > 1:
            self.repaired(f"the box {box} was clipped to the image")
        mask = np.maximum.reduce([polygon_mask(points, *self.size) for points in outlines]) if outlines else None
        self.lesions.append(
            LesionRecord(kind, inside, mask_png(mask) if mask is not None and mask.any() else None, pathology)
        )

    def add_outline(self, kind: str, points: np.ndarray, pathology: str = "") -> None:
        self.add_box(kind, box_around(points), pathology, [points] if len(points) > 2 else [])


# An importer lists the images at once, and leaves the slow reading of each to these.
Reader = Callable[[], ImageRecord]


@dataclass
class Download:
    folder: Path
    classes: dict[str, str] = field(default_factory=dict)  # the user's class names, in lower case, to ours
    patient_pattern: str | None = None

    @cached_property
    def files(self) -> list[Path]:
        found = [Path(parent, name) for parent, _, names in os.walk(self.folder, followlinks=True) for name in names]
        # macOS leaves such shadows of every file in archives.
        return sorted(path for path in found if not path.name.startswith("._"))

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]


def box_around(points: np.ndarray) -> Box:
    return Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


def worst_pathology(pathologies: Iterable[str]) -> str:
    found = set(pathologies)
    return "malignant" if "malignant" in found else "benign" if found == {"benign"} else ""


def _image_size(path: Path) -> tuple[int, int]:
    try:
        with warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() in (".dcm", ".dicom"):
                header = pydicom.dcmread(path, force=True, stop_before_pixels=True)
                return header.Columns, header.Rows
            with Image.open(path) as image:
                return image.size
    except Exception as error:  # a damaged file can make the parser raise anything
        raise ImageError(f"cannot read the image: {first_line(error)}") from error
