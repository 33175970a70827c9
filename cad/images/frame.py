"""The working frame: the breast at a fixed height, chest wall on the left, with normalised grey levels."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from cad.errors import UnusableImage
from cad.findings import Box
from cad.images.breast import Breast
from cad.images.geometry import AxisMap, cut_out, resized
from cad.images.scan import check_not_blank

# Every model is trained in this frame, and its manifest records these numbers.
FRAME_HEIGHT = 1024
# Where the tissue's 2nd and 99.5th percentiles land. The rest is headroom: a mass is often brighter.
TISSUE_LEVELS = (16, 216)

# A crop of one lesion has no breast to scale by, so it gets a typical lesion's size and grey levels.
_CROP_SIDE = 104
_CROP_LEVELS = (85, 195)
_MAX_ASPECT = 4


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray  # uint8
    tissue: np.ndarray  # uint8, 0 or 1, the same size
    from_input: AxisMap
    input_size: tuple[int, int]  # width, height
    warnings: tuple[str, ...] = ()

    @property
    def box_in_input(self) -> Box:
        """To the nearest pixel."""
        return Box(*map(round, self.from_input.inverse().box(Box(0, 0, *self.pixels.shape[::-1]))))


def breast_frame(pixels: np.ndarray, breast: Breast, including: Iterable[Box] = ()) -> Frame:
    """`including` widens the crop, at the breast's own scale, to given regions that lie outside it."""
    if breast.box.width > _MAX_ASPECT * breast.box.height:
        raise UnusableImage("no breast was found: the bright region is a flat strip")
    input_size = pixels.shape[1], pixels.shape[0]
    pixels, to_hung = breast.turn.image(pixels), breast.turn.from_stored(*input_size)
    height, width = pixels.shape
    outside = (box for box in map(to_hung.box, including) if not breast.box.contains(box.centre))
    corners = np.array([breast.box, *outside])
    crop = Box(*np.floor(corners[:, :2].min(axis=0)), *np.ceil(corners[:, 2:].max(axis=0))).clipped(width, height)
    scale = FRAME_HEIGHT / breast.box.height
    framed, from_hung = _cut(pixels, crop, scale, breast.silhouette.chest_on_right, breast.stretch)
    from_mask = AxisMap.from_box_to_size(breast.box, *breast.mask.shape[::-1]).inverse().then(from_hung)
    tissue = from_mask.image(breast.mask, *framed.shape[::-1])
    return Frame(_normalised(framed, breast.levels, TISSUE_LEVELS), tissue, to_hung.then(from_hung), input_size)


def lesion_frame(pixels: np.ndarray) -> Frame:
    """The frame for an input that is a crop of one lesion."""
    check_not_blank(pixels)
    height, width = pixels.shape
    framed, from_input = _cut(pixels, Box(0, 0, width, height), _CROP_SIDE / max(width, height), mirrored=False)
    low, high = np.percentile(framed, [2, 99.5])
    return Frame(_normalised(framed, (low, high), _CROP_LEVELS), np.ones_like(framed), from_input, (width, height))


def _cut(pixels: np.ndarray, crop: Box, scale: float, mirrored: bool, stretch: float = 1) -> tuple[np.ndarray, AxisMap]:
    width, height = max(1, round(crop.width * scale / stretch)), max(1, round(crop.height * scale))
    framed = resized(cut_out(pixels, crop), width, height)
    return cv2.flip(framed, 1) if mirrored else framed, AxisMap.from_box_to_size(crop, width, height, mirrored)


def _normalised(pixels: np.ndarray, levels: tuple[float, float], targets: tuple[int, int]) -> np.ndarray:
    gain = (targets[1] - targets[0]) / max(levels[1] - levels[0], 1)
    table = np.clip(np.rint((np.arange(256) - levels[0]) * gain + targets[0]), 0, 255)
    return cv2.LUT(pixels, table.astype(np.uint8))
