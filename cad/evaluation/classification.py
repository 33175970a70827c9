"""Figures for malignancy scores. Written on NumPy because evaluation is part of the base install."""

from dataclasses import dataclass

import numpy as np

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Scores:
    """One entry per lesion or image. `weights` counts each entry for the bootstrap."""

    truth: np.ndarray  # bool: malignant
    score: np.ndarray
    called: np.ndarray  # bool: called malignant

    def roc(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates, with tied scores as one step."""
        weights = self._or_ones(weights)
        _, rank = np.unique(-self.score, return_inverse=True)
        false, true = (np.r_[0, np.bincount(rank, weights * kind).cumsum()] for kind in (~self.truth, self.truth))
        return false / (false[-1] or np.nan), true / (true[-1] or np.nan)

    def auc(self, weights: np.ndarray | None = None) -> float:
        false_rates, true_rates = self.roc(weights)
        return float(np.trapezoid(true_rates, false_rates))

    def confusion(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Rows are the truth and columns the call, benign first."""
        return np.bincount(2 * self.truth + self.called, self._or_ones(weights), minlength=4).reshape(2, 2)

    def calibration(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Mean score, malignant share and count, for each tenth of the score range that is not empty."""
        weights = self._or_ones(weights)
        bins = np.minimum((self.score * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        counts, scores, malignant = (np.bincount(bins, weights * values) for values in (1, self.score, self.truth))
        filled = counts > 0
        return scores[filled] / counts[filled], malignant[filled] / counts[filled], counts[filled]

    def figures(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """A figure that is undefined, such as an AUC with one class, is NaN."""
        confusion = self.confusion(weights)
        (true_negatives, false_positives), (false_negatives, true_positives) = confusion
        scores, shares, counts = self.calibration(weights)
        with np.errstate(invalid="ignore", divide="ignore"):
            return {
                "AUC": self.auc(weights),
                "accuracy": confusion.trace() / confusion.sum(),
                "sensitivity": true_positives / (true_positives + false_negatives),
                "specificity": true_negatives / (true_negatives + false_positives),
                "precision": true_positives / (true_positives + false_positives),
                "F1": 2 * true_positives / (2 * true_positives + false_positives + false_negatives),
                "kappa": kappa(confusion),
                "calibration error": np.abs(scores - shares) @ counts / counts.sum(),
            }

    def _or_ones(self, weights: np.ndarray | None) -> np.ndarray:
        return np.ones(len(self.truth)) if weights is None else weights


def kappa(confusion: np.ndarray) -> float:
    by_chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / confusion.sum()
    return (confusion.trace() - by_chance) / ((confusion.sum() - by_chance) or np.nan)


def auc(truth: np.ndarray, score: np.ndarray) -> float:
    return Scores(truth, score, truth).auc()
