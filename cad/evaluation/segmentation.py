"""Overlap of masks."""

import numpy as np

from cad.findings import Box


def dice(first: np.ndarray, second: np.ndarray) -> float:
    areas = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(np.logical_and(first, second)) / areas) if areas else 1.0


def iou_from_dice(score: float) -> float:
    return score / (2 - score)


def ellipse_in(box: Box) -> np.ndarray:
    """The baseline outline, which needs no model."""
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    return np.column_stack([np.cos(angles) * box.width / 2, np.sin(angles) * box.height / 2]) + box.centre
