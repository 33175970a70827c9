"""Per image: finds the nipple, and notes where each finding lies from it and what it looks like."""

import math
from dataclasses import replace

import cv2
import numpy as np

from cad.findings import Box, Finding, Point, Result
from cad.images.frame import TISSUE_LEVELS, Frame
from cad.images.geometry import AxisMap

# An oblique view shows the breast hanging, so the line from the chest wall to the nipple runs downwards.
_TILT_DEGREES = {"MLO": 20.0, "LMO": 20.0}
# Shares of the frame's height. Film edges and the armpit reach far out above, and the belly below.
_NOT_THE_NIPPLE_ABOVE, _NOT_THE_NIPPLE_BELOW = 0.12, 0.96
# In frame pixels. Skin within about this distance of the farthest point shares in the vote, which steadies it.
_SOFTNESS = 4.0
_HALO = 24  # in frame pixels: how far the breast's mask may reach beyond the visible skin
# A finding's look is read from a patch of this many pixels, of which its box fills the middle half.
_PATCH = 32
_RADIUS = np.hypot(*(np.mgrid[:_PATCH, :_PATCH] - (_PATCH - 1) / 2)) / (_PATCH / 4)
_CORE, _AROUND = _RADIUS < 0.6, (_RADIUS > 1.1) & (_RADIUS < 1.8)


def placed(result: Result, frame: Frame) -> Result:
    """The result with the nipple, and with each finding's distance from it, angle and look.

    Args:
        result: An analysed image, with its view if that is known.
        frame: The frame of the whole breast. A crop of one lesion has no nipple, so do not pass its frame.
    """
    assert result.image is not None
    tilt = math.radians(_TILT_DEGREES.get(result.image.view or "", 0.0))
    nipple = _nipple(frame, tilt)
    x, y = frame.from_input.inverse().points(nipple).tolist()
    return replace(
        result,
        nipple=(round(x, 1), round(y, 1)),
        breast_depth=round(nipple[0] * _input_pixels_per_frame_pixel(frame), 1),
        findings=tuple(_placed(finding, frame, nipple, tilt, result.image.pixel_mm) for finding in result.findings),
    )


def _nipple(frame: Frame, tilt: float) -> Point:
    """The point of the skin that lies farthest from the chest wall, in the direction of `tilt`."""
    tissue = frame.tissue
    height, width = tissue.shape
    skin = np.where(tissue.any(axis=1), width - tissue[:, ::-1].argmax(axis=1), 1)
    rows = np.arange(round(_NOT_THE_NIPPLE_ABOVE * height), round(_NOT_THE_NIPPLE_BELOW * height))
    reach = skin[rows] * math.cos(tilt) + rows * math.sin(tilt)
    row = float(np.average(rows, weights=np.exp((reach - reach.max()) / _SOFTNESS)))
    edge = int(skin[round(row)])
    start = max(edge - _HALO, 0)
    visible = np.flatnonzero(frame.pixels[round(row), start:edge] >= TISSUE_LEVELS[0])
    return float(start + visible.max(initial=0) + 1), row + 0.5


def _placed(finding: Finding, frame: Frame, nipple: Point, tilt: float, pixel_mm: float | None) -> Finding:
    box = frame.from_input.box(finding.box)
    behind, above = nipple[0] - box.centre[0], nipple[1] - box.centre[1]
    distance = math.hypot(behind, above) * _input_pixels_per_frame_pixel(frame)
    angle = math.remainder(math.atan2(above, behind) - tilt, math.tau)
    return replace(
        finding,
        nipple_distance=round(distance, 1),
        nipple_distance_mm=None if pixel_mm is None else round(distance * pixel_mm, 1),
        nipple_angle=round(math.degrees(angle), 1),
        look=_look(frame, box),
    )


def _look(frame: Frame, box: Box) -> tuple[float, ...]:
    """On a scale of 0 to 1: the middle's brightness, and its contrast with the surroundings."""
    doubled = Box(box.x0 - box.width / 2, box.y0 - box.height / 2, box.x1 + box.width / 2, box.y1 + box.height / 2)
    patch = AxisMap.from_box_to_size(doubled, _PATCH, _PATCH).image(frame.pixels, _PATCH, _PATCH, cv2.BORDER_REFLECT)
    core, around = (float(patch[part].mean()) / 255 for part in (_CORE, _AROUND))
    return round(core, 3), round(core - around, 3)


def _input_pixels_per_frame_pixel(frame: Frame) -> float:
    ends = frame.from_input.inverse().points([(0, 0), (0, 1)])
    return math.dist(*ends)
