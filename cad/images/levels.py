"""Stored values to the 256 grey levels of the display."""

from collections.abc import Callable

import cv2
import numpy as np

from cad.errors import ImageError, UnusableImage

# A grey image saved as colour JPEG strays by a level or two; coloured annotations cover little.
_COLOUR_SPREAD = 0.08
_MAX_COLOURED_SHARE = 0.1


def sample(pixels: np.ndarray) -> np.ndarray:
    """Enough pixels for statistics."""
    step = max(1, max(pixels.shape[:2]) // 512)
    return pixels[::step, ::step]


def tissue_range(values: np.ndarray) -> tuple[float, float]:
    """The range to display when the file names none. Higher values must be the brighter ones."""
    if values.size == 0 or values.min() == values.max():
        raise ImageError("the image is blank: every pixel has the same value")
    # Burnt-in labels sit at the very top of the range, often far above the tissue.
    low, high = np.percentile(values[values < values.max()], [0.1, 99.9])
    if high <= low:
        return float(values.min()), float(values.max())
    # The headroom keeps the texture of a lesion that is the brightest thing in the breast.
    return float(low), float(min(high + 0.15 * (high - low), values.max()))


def to_display(pixels: np.ndarray, brightness: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Applies `brightness` (stored values to 0..1), through a table of all values where that is smaller."""

    def grey_levels(values: np.ndarray) -> np.ndarray:
        return np.rint(np.clip(brightness(values), 0, 1) * 255).astype(np.uint8)

    if pixels.dtype.kind == "f" or pixels.itemsize > 2:
        return grey_levels(pixels)
    # Indexing by bit pattern serves signed values and either byte order alike.
    patterns = np.arange(256**pixels.itemsize, dtype=f"u{pixels.itemsize}")
    return cv2.LUT(pixels.view(patterns.dtype), grey_levels(patterns.view(pixels.dtype)))


def to_bgr(pixels: np.ndarray) -> np.ndarray | None:
    """8-bit BGR from RGB or RGBA, and None from a grey image."""
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return None
    colours = np.ascontiguousarray(pixels[..., 2::-1])
    return colours if colours.dtype == np.uint8 else cv2.convertScaleAbs(colours / (colours.max() or 1) * 255)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """One channel from grey, grey with alpha, RGB or RGBA."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return np.ascontiguousarray(pixels[..., 0])
    colours = sample(pixels)[..., :3].astype(np.float32)
    if np.mean(np.ptp(colours, axis=2) > _COLOUR_SPREAD * colours.max()) > _MAX_COLOURED_SHARE:
        raise UnusableImage("a colour image, not a mammogram")
    return cv2.extractChannel(pixels, 1) if pixels.dtype == np.uint8 else np.ascontiguousarray(pixels[..., 1])
