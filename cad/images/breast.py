"""Finds the breast among background, labels and film edges."""

from dataclasses import dataclass

import cv2
import numpy as np

from cad.errors import UnusableImage
from cad.findings import Box
from cad.images.geometry import resized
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

    @classmethod
    def filling(cls, pixels: np.ndarray) -> "Breast":
        """For a view that shows no breast outline: the whole image is taken as tissue."""
        preview = _preview(pixels)
        mask = np.ones_like(preview)
        return cls(Box(0, 0, *pixels.shape[::-1]), preview, mask, _levels(preview), Silhouette.of(mask))


def find_breast(pixels: np.ndarray) -> Breast:
    # Starting from what is not black makes the answer independent of any black border.
    left, top, width, height = cv2.boundingRect(pixels)
    check_not_blank(pixels)
    preview = _preview(pixels[top : top + height, left : left + width])
    core = _breast_core(preview)
    mask = cv2.dilate(core, _DISC)

    x, y, mask_width, mask_height = cv2.boundingRect(mask)
    margin = round(_CROP_MARGIN * mask_height)
    x0, y0 = max(x - margin, 0), max(y - margin, 0)
    x1, y1 = min(x + mask_width + margin, mask.shape[1]), min(y + mask_height + margin, mask.shape[0])
    corners = np.rint(np.array([[x0, y0], [x1, y1]]) * (width, height) / mask.shape[::-1]) + (left, top)
    box = Box(*corners.ravel().tolist())
    if min(box.width, box.height) < 1:
        raise UnusableImage("no breast was found: the image is too small")
    return Breast(box, preview[y0:y1, x0:x1], mask[y0:y1, x0:x1], _levels(preview[core > 0]), Silhouette.of(mask))


def _preview(pixels: np.ndarray) -> np.ndarray:
    height, width = (max(1, round(side * _PREVIEW_SIDE / max(pixels.shape))) for side in pixels.shape)
    while max(pixels.shape) > _HALVED_ABOVE:
        pixels = cv2.resize(pixels, [(side + 1) // 2 for side in pixels.shape[::-1]])
    return resized(pixels, width, height)


def _levels(tissue: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(tissue, [2, 99.5])
    return float(low), float(high)


def _breast_core(preview: np.ndarray) -> np.ndarray:
    """The breast without its rim, where a white film edge may adjoin it."""
    smooth = cv2.medianBlur(preview, 5)
    background, brightest = np.percentile(smooth, [5, 98])
    core, faint = (
        _largest_core(smooth > background + share * (brightest - background))
        for share in (_THRESHOLD, _FAINT_THRESHOLD)
    )
    if faint.sum() > _FAINT_AREA_GAIN * core.sum() and Silhouette.of(cv2.dilate(faint, _DISC)).is_breast:
        return faint
    if not core.any():
        raise UnusableImage("no breast was found in the image")
    return core


def _largest_core(bright: np.ndarray) -> np.ndarray:
    cores = cv2.erode(bright.astype(np.uint8), _DISC, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    contours, _ = cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(contours, key=cv2.contourArea)[-1:]
    return cv2.drawContours(np.zeros_like(cores), largest, -1, (1,), cv2.FILLED)
