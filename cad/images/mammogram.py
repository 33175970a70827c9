"""Lets only mammograms into the working frame: on anything else, finding nothing would read as normal."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from cad.errors import UnusableImage
from cad.findings import Box
from cad.images.breast import Breast, find_breast
from cad.images.frame import Frame, breast_frame
from cad.images.scan import Scan

_MIN_BREAST_HEIGHT = 150  # pixels; at that size a pixel is already more than a millimetre
# Fine detail as a share of the brightest tissue. Mammograms show 0.004 to 0.035 in the breast, and none beside it.
_MAX_TISSUE_DETAIL = 0.06
_NO_DETAIL = 0.0002
_MAX_BACKGROUND_DETAIL = 0.008
# A photograph is smooth between hard edges. Tissue has detail everywhere. Coarse calcifications and
# film edges are hard too, so a region as slim as most breasts are is allowed more.
_MAX_EDGE_RATIO, _MAX_EDGE_RATIO_IF_SLIM = 10, 20
_SLIM_ASPECT = 0.72
# Vertical over horizontal change: up to 1.35 in mammograms, and about 2 in ultrasound.
_MAX_LAYERING = 1.55


def mammogram_frame(scan: Scan, including: Sequence[Box] = ()) -> Frame:
    """`including` holds regions that the user gave."""
    try:
        breast = find_breast(scan.pixels)
    except UnusableImage:
        if not (including and scan.is_special_view):
            raise
        return breast_frame(scan.pixels, Breast.filling(scan.pixels))
    if doubt := _doubt(scan, breast):
        hint = "; for a crop of one lesion, use --crop" if including else ""
        raise UnusableImage(f"not a whole mammogram: {doubt}{hint}")
    return breast_frame(scan.pixels, breast, including)


def unchecked_frame(scan: Scan, including: Iterable[Box] = ()) -> Frame:
    """The same frame, for an image that a data set vouches for."""
    return breast_frame(scan.pixels, find_breast(scan.pixels), including)


def _doubt(scan: Scan, breast: Breast) -> str | None:
    if breast.box.height < _MIN_BREAST_HEIGHT:
        return f"its bright region is only {breast.box.height:g} pixels high"
    # A header that says mammogram excuses a breast that overflows the detector, and a special view any shape.
    shape = breast.silhouette
    if not (shape.is_breast or (scan.says_mammogram and shape.has_chest_wall) or scan.is_special_view):
        return "no bright breast stands against the left or right edge of a dark background"
    grey = breast.preview.astype(np.float32)
    pattern = (grey - cv2.GaussianBlur(grey, (0, 0), 2)) / max(breast.levels[1], 1)
    detail = np.abs(pattern)
    rim = np.ones((13, 13), np.uint8)
    inside, outside = cv2.erode(breast.mask, rim, borderValue=(0,)) > 0, cv2.dilate(breast.mask, rim) == 0
    weak, typical, strongest = np.percentile(detail[inside], [30, 50, 98])
    if typical > _MAX_TISSUE_DETAIL:
        return "its texture is far rougher than tissue"
    if scan.says_mammogram:
        return None
    if weak < _NO_DETAIL:
        return "its bright region is flat, as in a page, a drawing or an inverted image"
    if strongest > typical * (_MAX_EDGE_RATIO_IF_SLIM if shape.aspect < _SLIM_ASPECT else _MAX_EDGE_RATIO):
        return "it has the hard edges of a photograph or drawing"
    if outside.any() and np.percentile(detail[outside], 60) > _MAX_BACKGROUND_DETAIL:
        return "its background is not empty"
    down, across = (np.abs(change[inside]).mean() for change in np.gradient(pattern))
    if down > _MAX_LAYERING * across:
        return "its texture lies in horizontal layers, as in ultrasound"
    return None
