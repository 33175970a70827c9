"""Scores an outlined lesion with BreastNet-SVM."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cad.findings import Box, Point
from cad.images.frame import Frame
from cad.images.geometry import AxisMap
from cad.images.heat import HEAT_SIZE, HeatMap
from cad.runtime import Network
from cad.stages.roi import cut_roi, expanded
from cad.stages.segment import longest_diameter

SHAPE_FEATURES = 5


class Score(NamedTuple):
    malignancy: float
    heat: HeatMap | None  # None from weights that were exported without one


def score(frame: Frame, box: Box, outline: Sequence[Point], network: Network) -> Score:
    output = network(*(part[None] for part in classifier_inputs(frame, box, outline))).ravel()
    malignancy = round(float(output[0]), 4)
    if len(output) == 1:
        return Score(malignancy, None)
    to_map = AxisMap.from_box_to_size(expanded(frame.from_input.box(box)), HEAT_SIZE, HEAT_SIZE)
    heat = HeatMap(output[1:].reshape(HEAT_SIZE, HEAT_SIZE), frame.from_input.then(to_map).inverse())
    return Score(malignancy, heat)


def classifier_inputs(frame: Frame, box: Box, outline: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
    return cut_roi(frame, box).with_region(outline).astype(np.float32), _shape(frame.from_input.points(outline))


def _shape(points: np.ndarray) -> np.ndarray:
    """Size relative to the breast, compactness, solidity, elongation and radial roughness."""
    polygon = points.astype(np.float32)
    area = max(cv2.contourArea(polygon), 1.0)
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    return np.array(
        [
            np.log(area),
            4 * np.pi * area / max(cv2.arcLength(polygon, closed=True) ** 2, 4 * np.pi),
            area / max(cv2.contourArea(cv2.convexHull(polygon)), 1.0),
            np.log(max(longest_diameter(points) ** 2, 1.0) / area),
            radii.std() / max(radii.mean(), 1.0),
        ],
        np.float32,
    )
