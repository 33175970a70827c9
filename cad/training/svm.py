"""Fits and calibrates the SVM on lesions that the feature networks never saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from cad.datasets.groups import grouped_folds
from cad.evaluation.classification import auc

_PENALTIES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
_FOLDS = 5
# A wide group of features counts for less than a network's own logit, which far more lesions have shaped.
_WIDE_GROUP_WEIGHT = 0.5


@dataclass(frozen=True)
class FittedSvm:
    weights: np.ndarray  # for unscaled features
    bias: float
    calibration: tuple[float, float]  # slope and intercept of Platt's sigmoid
    cross_validated_auc: float


def fit_svms(
    features: np.ndarray, groups: Sequence[int], malignant: np.ndarray, patients: Sequence[str], seed: int
) -> list[FittedSvm]:
    """One for each penalty. `groups` holds the widths of the feature groups. Each class needs two patients."""
    features = features.astype(np.float64)
    group_weights = np.repeat([1 if width == 1 else _WIDE_GROUP_WEIGHT / np.sqrt(width) for width in groups], groups)
    # The floor keeps a unit that is almost always silent from being blown up.
    spreads = np.concatenate(
        [np.maximum(part, 0.25 * part.mean() + 1e-4) for part in np.split(features.std(axis=0), np.cumsum(groups)[:-1])]
    )
    centre, scale = features.mean(axis=0), group_weights / spreads
    scaled = (features - centre) * scale
    folds = grouped_folds(np.array(patients), malignant, _FOLDS, seed)

    def fitted(penalty: float, rows: np.ndarray) -> LinearSVC:
        return LinearSVC(C=penalty, dual=False, random_state=seed).fit(scaled[rows], malignant[rows])

    def candidate(penalty: float) -> FittedSvm:
        margins = np.empty(len(scaled))
        for fold in np.unique(folds):
            margins[folds == fold] = fitted(penalty, folds != fold).decision_function(scaled[folds == fold])
        spread = margins.std() + 1e-6
        platt = LogisticRegression().fit(margins[:, None] / spread, malignant)
        # On few patients the folds can anticorrelate by chance, which must not turn the scores upside down.
        calibration = max(float(platt.coef_[0, 0]), 0.05) / spread, float(platt.intercept_[0])
        svm = fitted(penalty, np.ones(len(scaled), bool))
        weights = svm.coef_[0] * scale
        return FittedSvm(weights, float(svm.intercept_[0] - weights @ centre), calibration, auc(malignant, margins))

    return [candidate(penalty) for penalty in _PENALTIES]


def balanced_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    """Where sensitivity equals specificity. On a small val set this moves far less than the best accuracy does."""
    gaps = [abs(np.mean(scores[truth] >= score) - np.mean(scores[~truth] < score)) for score in scores]
    return round(float(scores[np.argmin(gaps)]), 4)
