"""Finds the breast among background, labels and film edges."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from cad.errors import UnusableImage
from cad.findings import Box
from cad.images.geometry import Turn, cut_out, resized
from cad.images.polygons import largest_region, mask_box
from cad.images.scan import check_not_blank
from cad.images.silhouette import Silhouette

_PREVIEW_SIDE = 384
# Halving is many times faster than averaging at any other ratio, and enough averaging is left to follow it.
_HALVED_ABOVE = 6 * _PREVIEW_SIDE
# Shares of the way from the background to the brightest tissue. The first clears the haze of scanned film.
# The second finds the fat that a steep window leaves nearly black.
_THRESHOLD, _FAINT_THRESHOLD = 0.07, 0.01
_FAINT_AREA_GAIN = 1.2
# Film edges, and the bridges that join labels to the breast, are thinner than this disc.
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 21))
_CROP_MARGIN = 0.02


@dataclass(frozen=True)
class Breast:
    box: Box  # whole pixels of the input
    preview: np.ndarray  # the box at low resolution
    mask: np.ndarray  # uint8, 0 or 1, the size of the preview
    levels: tuple[float, float]  # the tissue's 2nd and 99.5th percentiles
    silhouette: Silhouette
    overview: np.ndarray  # at the preview's scale, all of the image that is not black
    foreground: np.ndarray  # uint8, 0 or 1: every thick bright region of the overview
    fills_picture: bool = False
    stretch: float = 1.0  # how much wider the picture shows it than it is
    turn: Turn = field(default_factory=Turn)  # from the stored image to the one that all the above describe

    @classmethod
    def filling(cls, pixels: np.ndarray, chest_on_right: bool = False) -> "Breast":
        """For a view that shows no breast outline: all that is not a black border is taken as tissue."""
        box = mask_box(pixels)
        preview = preview_of(cut_out(pixels, box))
        mask = np.ones_like(preview)
        silhouette = replace(Silhouette.of(mask), chest_on_right=chest_on_right)
        return cls(box, preview, mask, _levels(preview), silhouette, preview, mask, fills_picture=True)


def find_breast(pixels: np.ndarray) -> Breast:
    # Starting from what is not black makes the answer independent of any black border.
    left, top, width, height = cv2.boundingRect(pixels)
    check_not_blank(pixels)
    preview = preview_of(pixels[top : top + height, left : left + width])
    cores = _cores(preview)
    core = largest_region(cores)
    mask = cv2.dilate(core, _DISC)

    x, y, mask_width, mask_height = cv2.boundingRect(mask)
    margin = round(_CROP_MARGIN * mask_height)
    x0, y0 = max(x - margin, 0), max(y - margin, 0)
    x1, y1 = min(x + mask_width + margin, mask.shape[1]), min(y + mask_height + margin, mask.shape[0])
    corners = np.rint(np.array([[x0, y0], [x1, y1]]) * (width, height) / mask.shape[::-1]) + (left, top)
    box = Box(*corners.ravel().tolist())
    if min(box.width, box.height) < 1:
        raise UnusableImage("no breast was found: the image is too small")
    levels, foreground = _levels(preview[core > 0]), np.maximum(cv2.dilate(cores, _DISC), mask)
    return Breast(box, preview[y0:y1, x0:x1], mask[y0:y1, x0:x1], levels, Silhouette.of(mask), preview, foreground)


def preview_of(pixels: np.ndarray, longer_side: int = _PREVIEW_SIDE) -> np.ndarray:
    height, width = (max(1, round(side * longer_side / max(pixels.shape))) for side in pixels.shape)
    while max(pixels.shape) > _HALVED_ABOVE:
        pixels = cv2.resize(pixels, [(side + 1) // 2 for side in pixels.shape[::-1]])
    return resized(pixels, width, height)


def _levels(tissue: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(tissue, [2, 99.5])
    return float(low), float(high)


def _cores(preview: np.ndarray) -> np.ndarray:
    """The bright regions without their rims, where a white film edge may adjoin them."""
    smooth = cv2.medianBlur(preview, 5)
    background, brightest = np.percentile(smooth, [5, 98])
    cores, faint_cores = (
        _without_rims(smooth > background + share * (brightest - background))
        for share in (_THRESHOLD, _FAINT_THRESHOLD)
    )
    core, faint = largest_region(cores), largest_region(faint_cores)
    if faint.sum() > _FAINT_AREA_GAIN * core.sum() and _is_breast(faint):
        # Fat fades into the dark. A whole breast that stands far above the faint region has only glow around it.
        stands_out = _is_breast(core) and np.percentile(smooth[core > 0], 2) > (background + brightest) / 2
        if not stands_out:
            return faint_cores
    if not core.any():
        raise UnusableImage("no breast was found in the image")
    return cores


def _is_breast(core: np.ndarray) -> bool:
    return bool(core.any()) and Silhouette.of(cv2.dilate(core, _DISC)).is_breast


def _without_rims(bright: np.ndarray) -> np.ndarray:
    return cv2.erode(bright.astype(np.uint8), _DISC, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
