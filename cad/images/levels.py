"""Stored values to the 256 grey levels of the display."""

from collections.abc import Callable

import cv2
import numpy as np

from cad.errors import ImageError, UnusableImage

# A grey image saved as colour JPEG strays by a level or two; coloured annotations cover little.
_COLOUR_SPREAD = 0.08
_MAX_COLOURED_SHARE = 0.1
_MAX_LETTERING = 0.15  # of the image
_THICK = np.ones((7, 7), np.uint8)


def sample(pixels: np.ndarray, side: int = 512) -> np.ndarray:
    """Enough pixels for statistics: at least `side` along the longer side, if there are as many."""
    step = max(1, max(pixels.shape[:2]) // side)
    return pixels[::step, ::step]


def tissue_range(
    examples: np.ndarray, inverted: bool = False, padding: np.ndarray | None = None
) -> tuple[float, float]:
    """The lowest and highest value to display when the file names none.

    `examples` is a sample of the image, `inverted` says that low values are the bright ones, and `padding` marks
    the examples to leave out.
    """
    sign = -1 if inverted else 1
    values = sign * examples.astype(np.float64)
    counts = np.ones(values.shape, bool) if padding is None else ~padding
    low, high = _bulk_range(values[counts])
    near = counts & _near_tissue(values)
    if near.any() and (near != counts).any() and np.ptp(values[near]) > 0:
        near_low, near_high = _bulk_range(values[near])
        is_lettering = near.sum() > (1 - _MAX_LETTERING) * counts.sum()
        if high - low > (2 if is_lettering else 8) * (near_high - near_low):
            low, high = near_low, near_high
    return (-high, -low) if inverted else (low, high)


def _near_tissue(values: np.ndarray) -> np.ndarray:
    """False for values far from those of every thick, textured region, as 16-bit text is from 12-bit tissue."""
    coarse = np.ascontiguousarray(values[::3, ::3], np.float32)
    lowest, highest = cv2.erode(coarse, _THICK), cv2.dilate(coarse, _THICK)
    textured = highest > lowest
    if not textured.any():
        return np.ones(values.shape, bool)
    dark, bright = sorted((np.percentile(highest[textured], 0.5), np.percentile(lowest[textured], 99.5)))
    reach = bright - dark
    return (values >= dark - reach) & (values <= bright + reach)


def _bulk_range(values: np.ndarray) -> tuple[float, float]:
    if values.size == 0 or values.min() == values.max():
        raise ImageError("the image is blank: every pixel has the same value")
    # Burnt-in labels sit at the very top of the range, often far above the tissue.
    low, high = np.percentile(values[values < values.max()], [0.1, 99.9])
    if high <= low:
        return float(values.min()), float(values.max())
    # The headroom keeps the texture of a lesion that is the brightest thing in the breast.
    return float(low), float(min(high + 0.15 * (high - low), values.max()))


def grey_levels(brightness: np.ndarray) -> np.ndarray:
    """From 0..1 to 8 bits."""
    return np.rint(np.clip(brightness, 0, 1) * 255).astype(np.uint8)


def unrounded_levels(brightness: np.ndarray) -> np.ndarray:
    """From 0..1 to 0..255, in float32."""
    return (np.clip(brightness, 0, 1) * 255).astype(np.float32)


def to_display(
    pixels: np.ndarray,
    brightness: Callable[[np.ndarray], np.ndarray],
    levels: Callable[[np.ndarray], np.ndarray] = grey_levels,
) -> np.ndarray:
    """Applies `brightness` (stored values to 0..1) and `levels`, through a table of all values if that is smaller."""
    if pixels.dtype.kind == "f" or pixels.itemsize > 2:
        return levels(brightness(pixels))
    # Indexing by bit pattern serves signed values and either byte order alike.
    patterns = np.arange(256**pixels.itemsize, dtype=f"u{pixels.itemsize}")
    return cv2.LUT(pixels.view(patterns.dtype), levels(brightness(patterns.view(pixels.dtype))))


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
