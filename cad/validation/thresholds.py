"""Chooses the two thresholds from a sample of scores. A score at or above a threshold passes it."""

import math

import numpy as np

from cad.errors import CadError
from cad.scoring import Limits

# A rate that rests on fewer exams than this is more chance than measure.
_FEWEST_ON_EITHER_SIDE = 5
# Without outcomes, this share of the recalls is called malignant.
_MALIGNANT_SHARE = 0.25
_SMALLEST_STEP = 1e-6
_ROUNDING = 1e-9


def for_recall_rate(scores: np.ndarray, unread: int, rate: float) -> Limits:
    """Recalls as many of the sample as `rate` allows, and no more.

    Args:
        scores: Of the exams that were read in full.
        unread: How many were not. They are recalled at any threshold.
        rate: The share of all exams that is not cleared.
    """
    total = len(scores) + unread
    needed = math.ceil(_FEWEST_ON_EITHER_SIDE / min(rate, 1 - rate) - _ROUNDING)
    if total < needed:
        raise CadError(f"the sample is too small: a recall rate of {rate:g} needs {needed} exams, and it has {total}")
    allowed = math.floor(rate * total + _ROUNDING) - unread
    if allowed < _FEWEST_ON_EITHER_SIDE:
        raise CadError(
            f"{unread} of {total} exams were not read in full and are always recalled, which leaves too few for a "
            f"recall rate of {rate:g}; see the notes in exams.csv"
        )
    cleared_below = _passed_by(scores, allowed)
    if cleared_below > scores.max():
        raise CadError(f"more than {allowed} exams share the highest score, so no threshold gives a rate of {rate:g}")
    return Limits(cleared_below, _passed_by(scores, int(allowed * _MALIGNANT_SHARE)))


def for_outcomes(cancers: np.ndarray, free: np.ndarray, sensitivity: float, specificity: float) -> Limits:
    """On average over samples, new patients get at least this sensitivity and this specificity.

    Args:
        cancers: The scores of the cancers.
        free: Those of the cancer-free.
        sensitivity: The share of cancers that is not cleared.
        specificity: The share of the cancer-free that is not called malignant.
    """
    keeps_cancers = float(np.sort(cancers)[_errors_allowed(len(cancers), sensitivity, "sensitivity", "cancers")])
    spares_free = _passed_by(free, _errors_allowed(len(free), specificity, "specificity", "cancer-free cases"))
    # Where the two cross, the lower one clears and the higher one calls, which keeps both promises.
    return Limits(*sorted((keeps_cancers, spares_free)))


def _errors_allowed(count: int, target: float, name: str, what: str) -> int:
    """A new score falls beyond the k-th of n with a chance of k / (n + 1)."""
    needed = math.ceil(1 / (1 - target) - _ROUNDING)
    if count < needed:
        raise CadError(f"the sample is too small: a {name} of {target:g} needs {needed} {what}, and it has {count}")
    return math.floor((count + 1) * (1 - target) + _ROUNDING) - 1


def _passed_by(scores: np.ndarray, most: int) -> float:
    """A threshold that at most this many pass, midway between two scores."""
    highest_below = np.sort(scores)[-1 - most]
    above = scores[scores > highest_below]
    return round(float((highest_below + above.min()) / 2 if len(above) else highest_below + _SMALLEST_STEP), 9)
