"""The figures that depend only on the order of the scores. They are sorted once, for all resamples."""

from dataclasses import dataclass

import numpy as np

from cad.evaluation.intervals import share

_SPECIFICITIES = (0.90, 0.95)
_CANCERS_KEPT = 0.99
_ROUNDING = 1e-9


def worst_score(is_cancer: bool) -> float:
    """The score of what could not be read: below every other if it is a cancer, else above. So it never helps."""
    return -np.inf if is_cancer else np.inf


@dataclass(frozen=True)
class Sweep:
    """How many cancer-free entries and cancers lie at or above each threshold, from none to all."""

    false: np.ndarray
    true: np.ndarray
    unread_cancers: float

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates."""
        return self.false / (self.false[-1] or np.nan), self.true / (self.true[-1] or np.nan)

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Sensitivity and positive predictive value."""
        precision = self.true / np.maximum(self.true + self.false, _ROUNDING)
        if self.unread_cancers:
            # They are the last step. As a tie they would share its precision, which may be more than they had.
            precision[-1] = 0
        return self.roc()[1], precision

    @property
    def pairs(self) -> float:
        """Of a cancer and a cancer-free entry."""
        return float(self.true[-1] * self.false[-1])

    @property
    def pairs_in_order(self) -> float:
        """Those in which the cancer scores higher. A tie counts as half."""
        return float(np.trapezoid(self.true, self.false))

    def auc(self) -> float:
        return share(self.pairs_in_order, self.pairs)

    def average_precision(self) -> float:
        sensitivity, precision = self.precision_recall()
        return float(np.diff(sensitivity) @ precision[1:])

    def sensitivity_at(self, specificity: float) -> float:
        """At the lowest threshold that keeps this specificity. Nothing is interpolated."""
        allowed = (1 - specificity) * self.false[-1] + _ROUNDING
        return share(self.true[np.searchsorted(self.false, allowed) - 1], self.true[-1])

    def ruled_out(self, cancers_kept: float) -> float:
        """The share of all entries below the highest threshold that keeps this share of the cancers."""
        step = np.searchsorted(self.true, cancers_kept * self.true[-1] - _ROUNDING)
        everything = self.false[-1] + self.true[-1]
        below = everything - self.false[step] - self.true[step]
        return share(max(below - self.unread_cancers, 0), everything)

    def figures(self) -> dict[str, float]:
        """All are NaN unless there are both cancers and cancer-free entries."""
        figures = {
            "AUC": self.auc(),
            "average precision": self.average_precision(),
            **{f"sensitivity at {one:.0%} specificity": self.sensitivity_at(one) for one in _SPECIFICITIES},
            f"ruled out with {_CANCERS_KEPT:.0%} of cancers kept": self.ruled_out(_CANCERS_KEPT),
        }
        return figures if self.pairs else dict.fromkeys(figures, np.nan)


class Ranking:
    """Entries in steps of falling score. Tied scores are one step, and so is a run without a cancer."""

    def __init__(self, truth: np.ndarray, score: np.ndarray) -> None:
        cancer_scores = np.unique(-score[truth])
        above, at_or_above = (np.searchsorted(cancer_scores, -score, side) for side in ("left", "right"))
        steps, step = np.unique(above + at_or_above, return_inverse=True)
        self._cells, self._cell_count = 2 * step + truth, 2 * len(steps)
        self._has_unread_cancers = bool(np.isneginf(score[truth]).any())
        self.thresholds = np.full(len(steps) + 1, np.inf)  # the lowest score at each point of a sweep
        np.minimum.at(self.thresholds, step + 1, score)

    def sweep(self, weights: np.ndarray | None = None) -> Sweep:
        """`weights` counts each entry for the bootstrap."""
        counts = np.zeros(self._cell_count + 2)
        counts[2:] = np.bincount(self._cells, weights, self._cell_count)
        unread_cancers = counts[-1] if self._has_unread_cancers else 0.0
        return Sweep(counts[0::2].cumsum(), counts[1::2].cumsum(), unread_cancers)
