"""Tells an inverted mammogram by its pixels: the air around a breast is flat, and must be the darkest thing."""

import cv2
import numpy as np

from cad.errors import ImageError
from cad.images.breast import Breast, find_breast, preview_of
from cad.images.levels import sample
from cad.images.texture import Texture, positive_evidence, strand_brightness

INVERTED_WARNING = "the image was inverted (a dark breast on white), and was analysed with its polarity corrected"

_SIDE = 192
# Shares of the image's range of grey: how near to its end air lies, and how little it varies.
_AIR_REACH, _AIR_ROUGHNESS = 0.08, 0.03
_NEIGHBOURS = np.ones((5, 5), np.uint8)
_MIN_AIR = 0.02  # of the picture
# Shares of the bright region that are flat: at most in a breast, and how much less settles the matter.
_MAX_FLAT_TISSUE, _CLEAR_GAIN = 0.55, 0.2
_MAX_AIR_DETAIL = 0.5  # of the tissue's
_CLEAR_STRANDS = 0.1
_BORDER_ROUGHNESS = 2  # grey levels


def is_inverted(pixels: np.ndarray, padding: np.ndarray | None = None) -> bool:
    """`pixels` are 8-bit. `padding` marks those that the header declares to be no part of the image."""
    examples = sample(pixels)
    dark_air, white_air = air_shares(examples)
    if white_air < max(_MIN_AIR, dark_air - _MIN_AIR):
        return False
    # An implant, a burnt-out breast and the mass in a crop are flat and white too.
    shown = True if padding is None else ~sample(padding)
    as_is, inverse = (_breast_in(without_white_border(reading * shown)) for reading in (examples, 255 - examples))
    if inverse is None or not _is_tissue_in_air(inverse):
        return False
    if as_is is None:
        return True
    gain = Texture.of(as_is).flat - Texture.of(inverse).flat
    if padding is not None and padding.any() and abs(gain) < _CLEAR_GAIN:
        # Padding is black in both readings, so only the tissue can tell.
        return positive_evidence(inverse) > positive_evidence(as_is)
    return gain > 0


def without_white_border(pixels: np.ndarray) -> np.ndarray:
    """Correcting the polarity turns a black letterbox white, and it would pass for tissue."""
    x, y, width, height = cv2.boundingRect(255 - pixels)
    bottom, right = pixels.shape[0] - y - height, pixels.shape[1] - x - width
    return np.pad(pixels[y : y + height, x : x + width], ((y, bottom), (x, right)))


def air_shares(pixels: np.ndarray) -> tuple[float, float]:
    """The shares of the picture, within any plain border, that are flat and dark, and flat and white."""
    small = _without_border(preview_of(pixels, _SIDE) if max(pixels.shape) > _SIDE else pixels)
    low, high = np.percentile(small, [1, 99])
    is_flat = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _NEIGHBOURS) <= max(2, _AIR_ROUGHNESS * (high - low))
    reach = _AIR_REACH * (high - low)
    return float(np.mean(is_flat & (small <= low + reach))), float(np.mean(is_flat & (small >= high - reach)))


def _without_border(pixels: np.ndarray) -> np.ndarray:
    """Margins and the bars of a letterbox may have any grey, so they say nothing."""
    for _ in range(4):
        varied = np.flatnonzero(np.ptp(pixels, axis=1) > _BORDER_ROUGHNESS)
        pixels = (pixels[varied[0] : varied[-1] + 1] if varied.size else pixels).T
    return np.ascontiguousarray(pixels)


def _is_tissue_in_air(breast: Breast) -> bool:
    texture = Texture.of(breast)
    if texture.flat > _MAX_FLAT_TISSUE or breast.mask.sum() > (1 - _MIN_AIR) * breast.overview.size:
        return False
    is_air_empty = texture.background < _MAX_AIR_DETAIL * texture.typical
    return (is_air_empty or strand_brightness(breast) > _CLEAR_STRANDS) and positive_evidence(breast) > 0


def _breast_in(pixels: np.ndarray) -> Breast | None:
    try:
        return find_breast(pixels)
    except ImageError:
        return None
