"""Finds the breast among background, labels and film edges."""

from dataclasses import dataclass

import cv2
import numpy as np

from cad.errors import ImageError, NotAMammogram
from cad.findings import Box

_PREVIEW_SIDE = 384
# Low, because the fat under the skin is nearly black on film.
_TISSUE_THRESHOLD = 0.07
# Film edges, and the bridges that join labels to the breast, are thinner than this disc.
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (21, 21))
_CROP_MARGIN = 0.02


@dataclass(frozen=True)
class Breast:
    box: Box  # whole pixels of the input
    mask: np.ndarray  # uint8, 0 or 1, at low resolution, spanning the box
    levels: tuple[float, float]  # the tissue's 2nd and 99.5th percentiles
    chest_on_right: bool


def find_breast(pixels: np.ndarray) -> Breast:
    # Starting from what is not black makes the answer independent of any black border.
    left, top, width, height = cv2.boundingRect(pixels)
    content = pixels[top : top + height, left : left + width]
    if content.size == 0 or content.min() == content.max():
        raise ImageError("the image is blank: every pixel has the same value")
    shrink = _PREVIEW_SIDE / max(width, height)
    preview = resized(content, max(1, round(width * shrink)), max(1, round(height * shrink)))
    core = _largest_bright_core(preview)
    mask = cv2.dilate(core, _DISC)

    x, y, mask_width, mask_height = cv2.boundingRect(mask)
    margin = round(_CROP_MARGIN * mask_height)
    x0, y0 = max(x - margin, 0), max(y - margin, 0)
    x1, y1 = min(x + mask_width + margin, mask.shape[1]), min(y + mask_height + margin, mask.shape[0])
    x_step, y_step = width / mask.shape[1], height / mask.shape[0]
    box = Box(
        left + round(x0 * x_step),
        top + round(y0 * y_step),
        left + round(x1 * x_step),
        top + round(y1 * y_step),
    )

    low, high = np.percentile(preview[core > 0], [2, 99.5])
    columns = mask[:, x : x + mask_width].sum(axis=0)
    chest_on_right = np.average(np.arange(mask_width), weights=columns) > (mask_width - 1) / 2
    return Breast(box, mask[y0:y1, x0:x1], (float(low), float(high)), bool(chest_on_right))


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Averages when shrinking, so that a sharp image looks like its reduced copy."""
    interpolation = cv2.INTER_AREA if height < pixels.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=interpolation)


def _largest_bright_core(preview: np.ndarray) -> np.ndarray:
    """The breast without its rim, where a white film edge may adjoin it."""
    smooth = cv2.medianBlur(preview, 5)
    background, brightest = np.percentile(smooth, [5, 98])
    bright = (smooth > background + _TISSUE_THRESHOLD * (brightest - background)).astype(np.uint8)
    cores = cv2.erode(bright, _DISC, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    contours, _ = cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        raise NotAMammogram("no breast was found in the image")
    return cv2.drawContours(np.zeros_like(bright), [max(contours, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
