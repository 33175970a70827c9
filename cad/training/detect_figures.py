"""The detector's figures on val, and the thresholds that follow from them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import cohen_kappa_score

from cad.config.training import DetectTraining
from cad.datasets.cases import Case
from cad.evaluation.classification import auc
from cad.evaluation.detection import FALSE_MARK_RATES, GROUPS, Marks
from cad.findings import Density
from cad.stages.detect import DENSITY_THRESHOLDS, MIN_CONFIDENCE, Detection

_FEWEST_GRADED = 60
_MIDPOINTS = (0.5, 1.5, 2.5)


def val_figures(cases: Sequence[Case], detections: Sequence[Detection]) -> dict[str, float]:
    """The first figure, the score, is the mean of the boxes' score and the map's AUC, as far as val has labels."""
    boxes, outcomes = _box_figures(cases, detections), _map_figures(cases, detections)
    parts = [figures[name] for figures, name in ((boxes, "boxes"), (outcomes, "map AUC")) if name in figures]
    return {"score": float(np.mean(parts)), **boxes, **outcomes, **_trait_figures(cases, detections)}


def chosen_thresholds(
    cases: Sequence[Case], detections: Sequence[Detection], settings: DetectTraining
) -> dict[str, float]:
    """The confidence of each operating point, if val has a mass or a distortion."""
    masses = Marks.collect(cases, [detection.findings for detection in detections], GROUPS["masses"])
    if not masses.lesions.sum():
        return {}
    return {str(point): lowest_confidence(masses, rate) for point, rate in settings.false_marks.items()}


def density_thresholds(cases: Sequence[Case], detections: Sequence[Detection]) -> dict[str, float]:
    """The grades from which an image is b, c and d: each category gets the share of val that the readers gave it."""
    truth, grades = _graded(cases, detections)
    if len(truth) < _FEWEST_GRADED:
        return {}
    shares_below = [np.mean(truth < grade) for grade in (1, 2, 3)]
    # A category that val lacks keeps its natural limit.
    limits = [
        np.quantile(grades, share) if 0 < share < 1 else midpoint
        for share, midpoint in zip(shares_below, _MIDPOINTS, strict=True)
    ]
    return {name: round(float(limit), 3) for name, limit in zip(DENSITY_THRESHOLDS, sorted(limits), strict=True)}


def natural_density_thresholds() -> Mapping[str, float]:
    return dict(zip(DENSITY_THRESHOLDS, _MIDPOINTS, strict=True))


def _box_figures(cases: Sequence[Case], detections: Sequence[Detection]) -> dict[str, float]:
    """`boxes` is the mean of AP50 and FROC sensitivity, with each group weighted by its lesions."""
    findings = [detection.findings for detection in detections]
    figures: dict[str, float] = {}
    scores, counts = [], []
    for group, types in GROUPS.items():
        marks = Marks.collect(cases, findings, types)
        if marks.lesions.sum():
            sensitivity = float(np.mean([marks.sensitivity_at(rate) for rate in FALSE_MARK_RATES]))
            ap50 = Marks.collect(cases, findings, types, min_iou=0.5).average_precision()
            figures |= {f"{group} AP50": ap50, f"{group} mean sensitivity": sensitivity}
            scores.append((ap50 + sensitivity) / 2)
            counts.append(marks.lesions.sum())
    return {"boxes": float(np.average(scores, weights=counts)), **figures} if scores else {}


def _map_figures(cases: Sequence[Case], detections: Sequence[Detection]) -> dict[str, float]:
    """The AUC per image within each data set, since the sets' shares of cancers differ."""
    by_dataset = defaultdict(list)
    for case, detection in zip(cases, detections, strict=True):
        if case.malignant is not None and detection.cancer_map:
            by_dataset[case.dataset].append((case.malignant, detection.cancer_map.total()))
    aucs, counts = [], []
    for rows in by_dataset.values():
        truth, totals = map(np.array, zip(*rows, strict=True))
        if 0 < truth.sum() < len(truth):
            aucs.append(auc(truth, totals))
            counts.append(truth.sum())
    return {"map AUC": float(np.average(aucs, weights=counts))} if aucs else {}


def _trait_figures(cases: Sequence[Case], detections: Sequence[Detection]) -> dict[str, float]:
    figures = {}
    truth, grades = _graded(cases, detections)
    if len(set(truth)) > 1:
        limits = (density_thresholds(cases, detections) or natural_density_thresholds()).values()
        called = np.searchsorted(list(limits), grades, side="right")
        figures["density kappa"] = float(cohen_kappa_score(truth, called, labels=range(4), weights="linear"))
    views = [
        (detection.oblique > 0) == (case.view == "MLO")
        for case, detection in zip(cases, detections, strict=True)
        if case.view in ("CC", "MLO") and detection.oblique is not None
    ]
    return figures | ({"view accuracy": float(np.mean(views))} if views else {})


def _graded(cases: Sequence[Case], detections: Sequence[Detection]) -> tuple[np.ndarray, np.ndarray]:
    """The readers' grades and the network's, of the images that have both."""
    pairs = [
        (list(Density).index(case.density), detection.density_grade)
        for case, detection in zip(cases, detections, strict=True)
        if case.density and detection.density_grade is not None
    ]
    truth, grades = np.reshape(pairs, (-1, 2)).T
    return truth.astype(int), grades


def lowest_confidence(marks: Marks, false_mark_rate: float) -> float:
    """The lowest confidence at which the false marks stay within the rate."""
    within = (
        level for level in np.arange(MIN_CONFIDENCE, 1, 0.005) if marks.at_confidence(level)[0] <= false_mark_rate
    )
    return round(float(next(within, 1.0)), 3)
