"""The square region around a lesion that the outlining and scoring networks see."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cad.findings import Box, Point
from cad.images.frame import Frame
from cad.images.geometry import AxisMap
from cad.images.polygons import polygon_mask

ROI_SIZE = 227
_MARGIN_SHARE = 0.2
# In frame pixels. Being fixed, it gives a small mass relatively more surroundings.
_MARGIN_PIXELS = 12


@dataclass(frozen=True)
class Roi:
    pixels: np.ndarray  # uint8, ROI_SIZE square
    from_input: AxisMap

    def with_region(self, corners: Sequence[Point]) -> np.ndarray:
        """A network's input: the grey levels, and a channel that is 255 inside the polygon."""
        return np.stack([self.pixels, polygon_mask(self.from_input.points(corners), ROI_SIZE, ROI_SIZE)])


def expanded(box: Box) -> Box:
    """The ROI's square, for a box in the frame."""
    (x, y), half = box.centre, max(box.width, box.height) * (0.5 + _MARGIN_SHARE) + _MARGIN_PIXELS
    return Box(x - half, y - half, x + half, y + half)


def cut_roi(frame: Frame, box: Box) -> Roi:
    """`box` is in input coordinates."""
    square = expanded(frame.from_input.box(box))
    to_roi = AxisMap.from_box_to_size(square, ROI_SIZE, ROI_SIZE)
    pixels = frame.pixels
    if square.width > ROI_SIZE:
        # Shrinking without this would turn fine texture into noise.
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 * square.width / ROI_SIZE)
    return Roi(to_roi.image(pixels, ROI_SIZE, ROI_SIZE, cv2.BORDER_REFLECT), frame.from_input.then(to_roi))


def box_corners(box: Box) -> list[Point]:
    return [(box.x0, box.y0), (box.x1, box.y0), (box.x1, box.y1), (box.x0, box.y1)]
