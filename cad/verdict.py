"""The one place where a score becomes an assessment, and the views of a breast become one score."""

from collections.abc import Sequence

from cad.findings import Assessment, Scale


def assessment_at(malignancy: float, scale: Scale, has_findings: bool) -> Assessment:
    """The verdict on an image, a breast or an exam that was read in full.

    Args:
        malignancy: Its score.
        scale: The thresholds for that score.
        has_findings: Whether anything is marked in it, which tells `benign` from `normal`.
    """
    if malignancy >= scale.malignant_from:
        return Assessment.MALIGNANT
    if malignancy >= scale.cleared_below:
        return Assessment.INDETERMINATE
    return Assessment.BENIGN if has_findings else Assessment.NORMAL


def breast_malignancy(view_scores: Sequence[float], scale: Scale) -> float:
    """One score for a breast, on the scale of its images: their mean.

    However many clean views it has, a breast with a malignant one is not cleared.

    Args:
        view_scores: The `malignancy` of each analysed image of the breast; at least one.
        scale: The thresholds for those scores.
    """
    mean = round(sum(view_scores) / len(view_scores), 6)
    return max(mean, scale.cleared_below) if max(view_scores) >= scale.malignant_from else mean
