"""Finds an implant: a large, even, round region at the chest wall, with a sharp edge to darker tissue."""

import cv2
import numpy as np

from cad.images.breast import Breast
from cad.images.polygons import largest_region

IMPLANT_WARNING = "the image seems to show an implant, which can hide a lesion: the result is less reliable"

# Shares of the tissue's range of grey: the implant's level, the step at its edge, and the change within it.
_MIN_LEVEL, _MIN_STEP, _MAX_ROUGHNESS = 0.78, 0.25, 0.065
_MIN_SHARE, _MAX_SHARE = 0.1, 0.76  # of the breast
_MIN_CONVEXITY = 0.97
_WALL_REACH = 12  # pixels of the preview
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
_NEIGHBOURS = np.ones((7, 7), np.uint8)


def find_implant(breast: Breast) -> np.ndarray | None:
    """Its mask in the breast's preview, 0 or 1."""
    low, high = breast.levels
    bright = (breast.preview > low + _MIN_LEVEL * (high - low)).astype(np.uint8) & breast.mask
    if bright.sum() < _MIN_SHARE * breast.mask.sum():
        return None
    region = largest_region(cv2.morphologyEx(bright, cv2.MORPH_OPEN, _DISC))
    at_wall = region[:, -_WALL_REACH:] if breast.silhouette.chest_on_right else region[:, :_WALL_REACH]
    if not _MIN_SHARE <= region.sum() / breast.mask.sum() <= _MAX_SHARE or not at_wall.any():
        return None
    hull = cv2.fillConvexPoly(np.zeros_like(region), cv2.convexHull(cv2.findNonZero(region)), (1,))
    in_tissue = cv2.erode(breast.mask, _DISC, borderValue=(0,)) > 0
    edge = (cv2.dilate(region, np.ones((3, 3), np.uint8)) > region) & in_tissue
    if region.sum() < _MIN_CONVEXITY * hull.sum() or not edge.any():
        return None
    change = cv2.morphologyEx(breast.preview, cv2.MORPH_GRADIENT, _NEIGHBOURS) / max(high - low, 1)
    is_sharp = np.percentile(change[edge], 30) >= _MIN_STEP
    is_even = np.median(change[region > 0]) <= _MAX_ROUGHNESS
    return region if is_sharp and is_even else None
