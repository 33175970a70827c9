"""Outlines as masks."""

from collections.abc import Sequence

import cv2
import numpy as np

from cad.findings import Box, Point


def polygon_mask(corners: Sequence[Point] | np.ndarray, width: int, height: int) -> np.ndarray:
    """255 where a pixel lies mostly inside the polygon, else 0."""
    points, mask = np.asarray(corners, np.float64), np.zeros((height, width), np.uint8)
    x0, y0 = np.clip(np.floor(points.min(axis=0)), 0, (width, height)).astype(int)
    x1, y1 = np.clip(np.ceil(points.max(axis=0)), 0, (width, height)).astype(int)
    if x1 > x0 and y1 > y0:
        # OpenCV fills every pixel that the edge touches. Drawing finer keeps a small mass from swelling.
        fineness = int(np.clip(768 // max(x1 - x0, y1 - y0), 1, 8))
        fine = np.zeros(((y1 - y0) * fineness, (x1 - x0) * fineness), np.uint8)
        cv2.fillPoly(fine, [np.rint((points - (x0, y0)) * fineness - 0.5).astype(np.int32)], (255,))
        mask[y0:y1, x0:x1] = (cv2.resize(fine, (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA) > 127) * 255
    return mask


def mask_box(mask: np.ndarray) -> Box:
    """The tight box around what is not 0. It is empty if nothing is."""
    x, y, width, height = cv2.boundingRect(mask)
    return Box(x, y, x + width, y + height)


def largest_region(mask: np.ndarray) -> np.ndarray:
    """1 in the largest connected region and in its holes, else 0."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(contours, key=cv2.contourArea)[-1:]
    return cv2.drawContours(np.zeros_like(mask), largest, -1, (1,), cv2.FILLED)


def mask_png(mask: np.ndarray) -> bytes:
    return cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
