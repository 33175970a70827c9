"""Outlines the lesion in a box with Associated-ResUNets."""

from collections.abc import Sequence

import cv2
import numpy as np

from cad.findings import Box, Point
from cad.images.frame import Frame
from cad.runtime import Network
from cad.stages.roi import box_corners, cut_roi

_OUTLINE_TOLERANCE = 0.7  # ROI pixels


def outline(frame: Frame, box: Box, network: Network) -> tuple[Point, ...]:
    """One closed polygon. Both it and the box are in input coordinates."""
    roi = cut_roi(frame, box)
    logits = network(roi.with_region(box_corners(box))[None].astype(np.float32))[0, 0]
    # The box says that a lesion is there, so an unsure network gives its likeliest part and not nothing.
    inside = (logits >= min(0, logits.max() - 1)).astype(np.uint8)
    contours, _ = cv2.findContours(
        cv2.dilate(inside, np.ones((2, 2), np.uint8)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    contour = max(contours, key=cv2.contourArea)
    simplified = cv2.approxPolyDP(contour, _OUTLINE_TOLERANCE, closed=True)
    # After the 2×2 dilation the contour's indices are the corners of the pixels inside.
    points = roi.from_input.inverse().points((simplified if len(simplified) > 2 else contour)[:, 0])
    return tuple((x, y) for x, y in np.clip(points, 0, frame.input_size).round(1).tolist())


def longest_diameter(points: Sequence[Point] | np.ndarray) -> float:
    hull = cv2.convexHull(np.asarray(points, np.float32))
    return float(np.linalg.norm(hull - hull[:, 0], axis=2).max())
