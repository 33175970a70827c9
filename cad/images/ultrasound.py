"""Finds the scan on an ultrasound machine's whole screen, among its text, rulers and traces."""

import cv2
import numpy as np
from pydicom import Dataset

from cad.errors import WrongKind
from cad.findings import Box
from cad.images.dicom_header import numbers_of, text_of, values_of

# PS3.3 C.8.5.5.1: the spatial format of a 2D picture, and the data types of tissue and of colour flow.
_TWO_DIMENSIONS = 1
_PICTURE_TYPES = {1, 2}
_CORNERS = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")
_SHORTEST_SIDE = 32
_MOST_PANES = 4
_ABOVE_BLACK = 8
_THICKER_THAN_TEXT = np.ones((7, 7), np.uint8)
# Of the largest part's area or width. A shadow or a cyst can cut the scan in two; a grey scale bar is smaller.
_LEAST_AREA, _LEAST_WIDTH = 0.15, 0.3


def scan_areas(header: Dataset, pixels: np.ndarray) -> list[Box]:
    """The boxes of the scan's panes, in whole pixels and the largest first. Empty for what is no ultrasound.

    Args:
        header: Its SequenceOfUltrasoundRegions names the panes. Without a usable one, the screen is one pane.
        pixels: The displayed image, grey or BGR.
    """
    regions = values_of(header, "SequenceOfUltrasoundRegions")
    if not regions and text_of(header, "Modality") != "US":
        return []
    pictures = [region for region in regions if _may_be_a_picture(region)]
    if regions and not pictures:
        raise WrongKind("an ultrasound screen with traces only, and no 2D picture of tissue")
    screen = Box(0, 0, pixels.shape[1], pixels.shape[0])
    boxes = [box for region in pictures if (box := _box_on(screen, region))]
    return [_without_margins(pixels, pane) for pane in _panes(boxes) or [screen]]


def _may_be_a_picture(region: Dataset) -> bool:
    # A value of 0 says "none or not applicable", which rules nothing out.
    formats = set(numbers_of(region, "RegionSpatialFormat")) - {0}
    types = set(numbers_of(region, "RegionDataType")) - {0}
    return formats <= {_TWO_DIMENSIONS} and types <= _PICTURE_TYPES


def _box_on(screen: Box, region: Dataset) -> Box | None:
    """Cut to the screen, since a file that was cropped keeps its regions."""
    corners = [int(number) for keyword in _CORNERS for number in numbers_of(region, keyword)[:1]]
    if len(corners) < len(_CORNERS):
        return None
    x0, y0, last_x, last_y = corners
    box = Box(x0, y0, last_x + 1, last_y + 1).clipped(screen.width, screen.height)
    return box if min(box.width, box.height) >= _SHORTEST_SIDE else None


def _panes(boxes: list[Box]) -> list[Box]:
    """A region inside a larger one, such as a Doppler box, is no pane of its own."""
    panes: list[Box] = []
    for box in sorted(boxes, key=lambda box: -box.width * box.height):
        if not any(pane.contains(box.centre) for pane in panes):
            panes.append(box)
    if len(panes) > _MOST_PANES:
        raise WrongKind(f"an ultrasound screen of {len(panes)} panes; the limit is {_MOST_PANES}")
    return panes


def _without_margins(pixels: np.ndarray, pane: Box) -> Box:
    """A region is often wider than what the probe fills, and has lettering in its black margins."""
    x0, y0, x1, y1 = map(int, pane)
    inside = pixels[y0:y1, x0:x1]
    grey = cv2.medianBlur(inside if inside.ndim == 2 else cv2.cvtColor(inside, cv2.COLOR_BGR2GRAY), 3)
    is_lit = (grey > int(grey.min()) + _ABOVE_BLACK).astype(np.uint8)
    parts = cv2.connectedComponentsWithStats(cv2.morphologyEx(is_lit, cv2.MORPH_OPEN, _THICKER_THAN_TEXT))[2][1:]
    if not len(parts):
        return pane
    shares = parts / np.maximum(parts.max(axis=0), 1)
    is_scan = (shares[:, cv2.CC_STAT_AREA] >= _LEAST_AREA) | (shares[:, cv2.CC_STAT_WIDTH] >= _LEAST_WIDTH)
    left, top, width, height = parts[is_scan, :4].T
    lit = Box(x0 + int(left.min()), y0 + int(top.min()), x0 + int(max(left + width)), y0 + int(max(top + height)))
    return lit if min(lit.width, lit.height) >= _SHORTEST_SIDE else pane
