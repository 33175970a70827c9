"""The working frame: the breast at a fixed height, chest wall on the left, with normalised grey levels."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from cad.errors import WrongKind
from cad.findings import Box
from cad.images.breast import Breast, check_not_blank, resized

# Every model is trained in this frame, and its manifest records these numbers.
FRAME_HEIGHT = 1024
# Where the tissue's 2nd and 99.5th percentiles land. The rest is headroom: a mass is often brighter.
TISSUE_LEVELS = (16, 216)

# A crop of one lesion has no breast to scale by, so it gets a typical lesion's size and grey levels.
_CROP_SIDE = 104
_CROP_LEVELS = (85, 195)
_MAX_ASPECT = 4


def warped(
    pixels: np.ndarray, matrix: np.ndarray, offset: np.ndarray, size: tuple[int, int], border: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """The image of `size` (width, height) in which each point lies at `matrix @ point + offset`."""
    # OpenCV counts from pixel centres, and we from pixel corners.
    shift = offset + matrix @ (0.5, 0.5) - 0.5
    return cv2.warpAffine(pixels, np.column_stack([matrix, shift]), size, flags=cv2.INTER_LINEAR, borderMode=border)


@dataclass(frozen=True)
class AxisMap:
    """An invertible map that scales and shifts each axis. A negative scale mirrors."""

    scale: tuple[float, float]
    offset: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def from_box_to_size(cls, box: Box, width: int, height: int, mirrored: bool = False) -> "AxisMap":
        x_scale, y_scale = width / box.width * (-1 if mirrored else 1), height / box.height
        return cls((x_scale, y_scale), (-x_scale * (box.x1 if mirrored else box.x0), -y_scale * box.y0))

    def points(self, points: Iterable) -> np.ndarray:
        return np.asarray(points, np.float64) * self.scale + self.offset

    def box(self, box: Box) -> Box:
        corners = self.points([box[:2], box[2:]])
        return Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())

    def image(self, pixels: np.ndarray, width: int, height: int, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        return warped(pixels, np.diag(self.scale), np.array(self.offset), (width, height), border)

    def inverse(self) -> "AxisMap":
        (x_scale, y_scale), (x_offset, y_offset) = self.scale, self.offset
        return AxisMap((1 / x_scale, 1 / y_scale), (-x_offset / x_scale, -y_offset / y_scale))

    def then(self, following: "AxisMap") -> "AxisMap":
        x_offset, y_offset = following.points(self.offset).tolist()
        return AxisMap((self.scale[0] * following.scale[0], self.scale[1] * following.scale[1]), (x_offset, y_offset))


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray  # uint8
    tissue: np.ndarray  # uint8, 0 or 1, the same size
    from_input: AxisMap
    input_size: tuple[int, int]  # width, height


def breast_frame(pixels: np.ndarray, breast: Breast, including: Iterable[Box] = ()) -> Frame:
    """`including` widens the crop, at the breast's own scale, to given regions that lie outside it."""
    if breast.box.width > _MAX_ASPECT * breast.box.height:
        raise WrongKind("no breast was found: the bright region is a flat strip")
    height, width = pixels.shape
    corners = np.array([breast.box, *(box for box in including if not breast.box.contains(box.centre))])
    crop = Box(*np.floor(corners[:, :2].min(axis=0)), *np.ceil(corners[:, 2:].max(axis=0))).clipped(width, height)
    framed, from_input = _cut(pixels, crop, FRAME_HEIGHT / breast.box.height, breast.silhouette.chest_on_right)
    from_mask = AxisMap.from_box_to_size(breast.box, *breast.mask.shape[::-1]).inverse().then(from_input)
    tissue = from_mask.image(breast.mask, *framed.shape[::-1])
    return Frame(_normalised(framed, breast.levels, TISSUE_LEVELS), tissue, from_input, (width, height))


def lesion_frame(pixels: np.ndarray) -> Frame:
    """The frame for an input that is a crop of one lesion."""
    check_not_blank(pixels)
    height, width = pixels.shape
    framed, from_input = _cut(pixels, Box(0, 0, width, height), _CROP_SIDE / max(width, height), mirrored=False)
    low, high = np.percentile(framed, [2, 99.5])
    return Frame(_normalised(framed, (low, high), _CROP_LEVELS), np.ones_like(framed), from_input, (width, height))


def _cut(pixels: np.ndarray, crop: Box, scale: float, mirrored: bool) -> tuple[np.ndarray, AxisMap]:
    width, height = max(1, round(crop.width * scale)), max(1, round(crop.height * scale))
    framed = resized(pixels[int(crop.y0) : int(crop.y1), int(crop.x0) : int(crop.x1)], width, height)
    return cv2.flip(framed, 1) if mirrored else framed, AxisMap.from_box_to_size(crop, width, height, mirrored)


def _normalised(pixels: np.ndarray, levels: tuple[float, float], targets: tuple[int, int]) -> np.ndarray:
    gain = (targets[1] - targets[0]) / max(levels[1] - levels[0], 1)
    table = np.clip(np.rint((np.arange(256) - levels[0]) * gain + targets[0]), 0, 255)
    return cv2.LUT(pixels, table.astype(np.uint8))
