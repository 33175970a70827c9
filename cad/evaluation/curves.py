"""The points of each curve, and the band in which 95% of its resamples lie at each place."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from cad.evaluation.classification import Scores
from cad.evaluation.detection import Marks
from cad.evaluation.intervals import Patients, band
from cad.evaluation.ranking import Ranking

_BAND_POINTS = 201


class Axes(NamedTuple):
    file: str
    title: str
    x: str
    y: str
    x_limit: float = 1


class Plot(Enum):
    ROC = Axes("roc", "ROC", "1 - specificity", "sensitivity")
    PRECISION_RECALL = Axes("precision-recall", "Precision and recall", "sensitivity", "positive predictive value")
    FROC = Axes("froc", "FROC", "false marks per image", "sensitivity", x_limit=4)
    CALIBRATION = Axes("calibration", "Calibration", "mean score", "true share")


class Band(NamedTuple):
    x: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Curve:
    plot: Plot
    name: str
    x: np.ndarray
    y: np.ndarray
    band: Band
    thresholds: np.ndarray | None = None  # the lowest score that counts at each point
    summary: str = ""  # for the legend


def roc_curve(name: str, ranking: Ranking, patients: Patients, summary: str = "") -> Curve:
    def on_grid(grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.interp(grid, *ranking.sweep(weights).roc())

    limits = _band_on_grid(Plot.ROC, on_grid, patients)
    return Curve(Plot.ROC, name, *ranking.sweep().roc(), limits, ranking.thresholds, summary)


def precision_recall_curve(name: str, ranking: Ranking, patients: Patients, summary: str = "") -> Curve:
    def on_grid(grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sensitivity, precision = ranking.sweep(weights).precision_recall()
        if np.isnan(sensitivity[-1]):
            return np.full(len(grid), np.nan)
        # The first point that reaches each sensitivity. Before the first cancer there is no precision.
        return precision[np.searchsorted(sensitivity, np.maximum(grid, 1e-9))]

    limits = _band_on_grid(Plot.PRECISION_RECALL, on_grid, patients)
    sensitivity, precision = ranking.sweep().precision_recall()
    return Curve(Plot.PRECISION_RECALL, name, sensitivity[1:], precision[1:], limits, ranking.thresholds[1:], summary)


def froc_curve(name: str, marks: Marks) -> Curve:
    def on_grid(grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rates, sensitivities = marks.froc(weights)
        return sensitivities[np.searchsorted(rates, grid, "right") - 1]

    limits = _band_on_grid(Plot.FROC, on_grid, marks.patients)
    return Curve(Plot.FROC, name, *marks.froc(), limits, np.r_[np.inf, marks.confidence])


def calibration_curve(name: str, scores: Scores, patients: Patients) -> Curve:
    counts, sums, malignant = scores.calibration()
    filled = counts > 0

    def true_shares(weights: np.ndarray) -> np.ndarray:
        drawn_counts, _, drawn_malignant = scores.calibration(weights)
        return drawn_malignant[filled] / drawn_counts[filled]

    mean_scores = sums[filled] / counts[filled]
    limits = Band(mean_scores, *band(true_shares, patients))
    return Curve(Plot.CALIBRATION, name, mean_scores, malignant[filled] / counts[filled], limits)


def _band_on_grid(plot: Plot, on_grid: Callable[[np.ndarray, np.ndarray], np.ndarray], patients: Patients) -> Band:
    grid = np.linspace(0, plot.value.x_limit, _BAND_POINTS)
    return Band(grid, *band(lambda weights: on_grid(grid, weights), patients))
