"""Tells a coarse calcification, which is one large body with a hard edge, from a cluster of specks."""

import cv2
import numpy as np

from cad.findings import Box
from cad.images.fine_frame import FineFrame
from cad.images.polygons import largest_region

_SURROUNDINGS_MM = 3
_SMOOTHING = 0.7  # pixels
_EDGE_MM = 0.3  # on each side of a hard edge
_LEAST_STEP = 0.5  # grey levels
_LEAST_DIAMETER_MM = 1.9
# A body that spans less of its box has something beside it, which may be a cluster.
_LEAST_SPAN = 0.6
# The step at the body's edge, over that of the smoother tissue nearby. Dense tissue behind a cluster has about 2.
_LEAST_HARDNESS = 5.5


def is_coarse(fine: FineFrame, box: Box) -> bool:
    """Whether `box`, in input coordinates, holds a coarse calcification and little else."""
    inner = fine.from_input.box(box)
    margin = _SURROUNDINGS_MM / fine.pixel_mm
    left, top, right, bottom = np.maximum(np.add(inner, (-margin, -margin, margin, margin)), 0).round().astype(int)
    x0, y0, x1, y1 = np.maximum(np.subtract(inner, (left, top, left, top)), 0).round().astype(int)
    window, own = fine.pixels[top:bottom, left:right], np.s_[y0 : y1 + 1, x0 : x1 + 1]
    if not window[own].size:
        return False
    window = cv2.GaussianBlur(window, (0, 0), _SMOOTHING)
    half_way = (np.median(window) + np.percentile(window[own], 99)) / 2
    body = largest_region((window[own] > half_way).astype(np.uint8))
    diameter_mm = np.sqrt(body.sum()) * fine.pixel_mm
    span = max(cv2.boundingRect(body)[2:]) / max(inner.width, inner.height)
    if diameter_mm < _LEAST_DIAMETER_MM or span < _LEAST_SPAN:
        return False
    across = 2 * max(1, round(_EDGE_MM / fine.pixel_mm)) + 1
    steps = cv2.morphologyEx(window, cv2.MORPH_GRADIENT, np.ones((across, across), np.uint8))
    rim = body > cv2.erode(body, np.ones((3, 3), np.uint8), borderValue=(0,))
    return bool(np.median(steps[own][rim]) >= _LEAST_HARDNESS * (np.percentile(steps, 25) + _LEAST_STEP))
