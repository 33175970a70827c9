"""Figures for malignancy scores. Written on NumPy because evaluation is part of the base install."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cad.evaluation.ranking import Ranking

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Scores:
    """One entry per lesion or image. `weights` counts each entry for the bootstrap."""

    truth: np.ndarray  # bool: malignant
    score: np.ndarray  # `worst_score` for what was not read
    called: np.ndarray  # bool: called malignant

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.truth, self.score)

    def auc(self, weights: np.ndarray | None = None) -> float:
        return self.ranking.sweep(weights).auc()

    def confusion(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Rows are the truth and columns the call, benign first."""
        return np.bincount(2 * self.truth + self.called, self._or_ones(weights), minlength=4).reshape(2, 2)

    def calibration(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Three rows: the count, the sum of scores and the malignant count, in each tenth of the score range."""
        is_read = np.isfinite(self.score)
        score, weights = np.where(is_read, self.score, 0), self._or_ones(weights) * is_read
        bins = np.minimum((score * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        return np.array([np.bincount(bins, weights * values, _CALIBRATION_BINS) for values in (1, score, self.truth)])

    def figures(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """A figure that is undefined, such as an AUC with one class, is NaN."""
        confusion = self.confusion(weights)
        (true_negatives, false_positives), (false_negatives, true_positives) = confusion
        counts, scores, malignant = self.calibration(weights)
        # What was not read is off by the most that a score can be.
        unread = confusion.sum() - counts.sum()
        with np.errstate(invalid="ignore", divide="ignore"):
            return {
                "AUC": self.auc(weights),
                "accuracy": confusion.trace() / confusion.sum(),
                "sensitivity": true_positives / (true_positives + false_negatives),
                "specificity": true_negatives / (true_negatives + false_positives),
                "precision": true_positives / (true_positives + false_positives),
                "F1": 2 * true_positives / (2 * true_positives + false_positives + false_negatives),
                "kappa": kappa(confusion),
                "calibration error": (np.abs(scores - malignant).sum() + unread) / confusion.sum(),
            }

    def _or_ones(self, weights: np.ndarray | None) -> np.ndarray:
        return np.ones(len(self.truth)) if weights is None else weights


def kappa(confusion: np.ndarray) -> float:
    by_chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / confusion.sum()
    return (confusion.trace() - by_chance) / ((confusion.sum() - by_chance) or np.nan)


def linear_kappa(confusion: np.ndarray) -> float:
    """For ordered classes: a call is as wrong as it is far from the truth."""
    places = np.arange(len(confusion))
    distance = np.abs(places[:, None] - places)
    by_chance = confusion.sum(axis=1) @ distance @ confusion.sum(axis=0) / confusion.sum()
    return 1 - (confusion * distance).sum() / (by_chance or np.nan)


def auc(truth: np.ndarray, score: np.ndarray) -> float:
    return Ranking(truth, score).sweep().auc()
