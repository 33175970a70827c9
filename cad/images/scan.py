"""The displayed image, with what its file said about it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cad.errors import ImageError
from cad.findings import ImageInfo
from cad.images.geometry import Turn
from cad.images.lookup_table import LookupTable

# About four times the largest mammograms. Checked from the header, before any decoding.
MAX_PIXELS = 120_000_000


@dataclass(frozen=True)
class Depth:
    """An image of more than 8 bits. A faint speck is only a step or two of the 256 that are displayed."""

    stored: np.ndarray
    brightness: Callable[[np.ndarray], np.ndarray]  # from stored values to the display's 0..1


@dataclass(frozen=True)
class Scan:
    pixels: np.ndarray  # uint8, as a radiologist sees it, at the stored size and orientation; BGR if colour is kept
    side: str | None = None
    view: str | None = None
    pixel_mm: float | None = None
    warnings: tuple[str, ...] = ()
    study: str | None = None
    # Both by the header. A special view need not show a whole breast.
    says_mammogram: bool = False
    is_special_view: bool = False
    turn: Turn | None = None  # by the header, if it says
    # How a DICOM image was displayed. With neither of the first two, the header's first window was used.
    own_window: tuple[float, float] | None = None  # the rescaled values shown, if the header has no usable VOI
    voi_table: LookupTable | None = None  # the header's LUT, if it was used
    inverted: bool = False  # after the VOI: for MONOCHROME1, or because the pixels demanded it
    sha256: str | None = None  # of the file's bytes that were decoded; of the pixels for an array or data set
    decisions: dict[str, str] = field(default_factory=dict)  # what was read and why, for `cad inspect`
    depth: Depth | None = None  # None if `pixels` lost nothing

    @property
    def info(self) -> ImageInfo:
        height, width = self.pixels.shape[:2]
        return ImageInfo(width, height, self.side, self.view, self.pixel_mm)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"the image has {width}×{height} pixels; the limit is {MAX_PIXELS // 10**6} million")


def pixels_sha256(pixels: np.ndarray) -> str:
    digest = hashlib.sha256(f"{pixels.shape} {pixels.dtype.str}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


def check_not_blank(pixels: np.ndarray) -> None:
    if pixels.min() == pixels.max():
        raise ImageError("the image is blank: every pixel shows the same grey")
