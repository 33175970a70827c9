"""Scores an outlined lesion with BreastNet-SVM."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from cad.findings import Box, Margin, Point, Shape
from cad.images.frame import Frame
from cad.images.geometry import AxisMap
from cad.images.heat import HEAT_SIZE, HeatMap
from cad.runtime import NamedNetwork
from cad.stages.roi import cut_roi, expanded
from cad.stages.segment import longest_diameter

SHAPE_FEATURES = 5


_DESCRIPTOR_TYPES: dict[str, Callable[[str], Any]] = {"shape": Shape, "margin": Margin, "birads": str}


class Score(NamedTuple):
    malignancy: float
    heat: HeatMap | None  # None from weights that were exported without one
    descriptors: dict[str, Any]  # by the name of their field in a finding


def score(
    frame: Frame, box: Box, outline: Sequence[Point], network: NamedNetwork, classes: Mapping[str, Sequence[str]]
) -> Score:
    """What BreastNet-SVM makes of one lesion.

    Args:
        frame: The breast.
        box: The lesion, in input coordinates.
        outline: Its polygon, likewise.
        network: The classifier.
        classes: The descriptors to report, each with the classes of its output.
    """
    outputs = network(*(part[None] for part in classifier_inputs(frame, box, outline)))
    malignancy = round(outputs["malignancy"].item(), 4)
    descriptors = {name: _DESCRIPTOR_TYPES[name](words[int(outputs[name].argmax())]) for name, words in classes.items()}
    if "heat" not in outputs:
        return Score(malignancy, None, descriptors)
    to_map = AxisMap.from_box_to_size(expanded(frame.from_input.box(box)), HEAT_SIZE, HEAT_SIZE)
    return Score(malignancy, HeatMap(outputs["heat"][0], frame.from_input.then(to_map).inverse()), descriptors)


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
