"""Figures for what cad says besides malignancy: density, the inferred view, and a lesion's descriptors."""

from collections.abc import Iterator, Sequence

import numpy as np

from cad.datasets.descriptors import DESCRIPTOR_CLASSES, described
from cad.evaluation.classification import linear_kappa
from cad.evaluation.intervals import with_intervals
from cad.evaluation.observe import Observation
from cad.evaluation.section import Confusion, Section
from cad.findings import Density

_VIEWS = ("CC", "MLO")
_TITLES = {"birads": "BI-RADS category"}

_Row = tuple[str, str, str | None]  # the patient, the true class, and cad's, if it gave one


def attribute_sections(observations: Sequence[Observation]) -> Iterator[Section]:
    """Those that the data have labels for, and that the weights report."""
    densities = [
        (seen.case.patient, seen.case.density, seen.result.density) for seen in observations if seen.case.density
    ]
    yield from _agreement("density", "images", tuple(Density), densities, is_ordered=True)
    views = [
        (seen.case.patient, seen.case.view, seen.result.view if seen.is_read else None)
        for seen in observations
        if seen.case.view in _VIEWS and _view_was_to_infer(seen)
    ]
    yield from _agreement("inferred view", "images", _VIEWS, views)
    for name, classes in DESCRIPTOR_CLASSES.items():
        lesions = [
            (seen.case.patient, truth, getattr(one.from_true_box, name, None))
            for seen in observations
            for one in seen.lesions
            if (truth := described(one.lesion)[name])
        ]
        yield from _agreement(f"{_TITLES.get(name, name)}, from true boxes", "lesions", classes, lesions)


def _view_was_to_infer(seen: Observation) -> bool:
    return not seen.result.view or bool(seen.result.image and seen.result.image.view_inferred)


def _agreement(
    name: str, unit: str, classes: Sequence[str], rows: Sequence[_Row], is_ordered: bool = False
) -> Iterator[Section]:
    if not any(called for _, _, called in rows):
        return
    count = len(classes)
    truth = np.array([classes.index(true) for _, true, _ in rows])
    # No answer counts as the class that is farthest from the truth.
    farthest = np.where(truth < count / 2, count - 1, 0)
    given = np.array([classes.index(called) if called in classes else -1 for _, _, called in rows])
    cells = count * truth + np.where(given < 0, farthest, given)

    def confusion(weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(cells, weights, count**2).reshape(count, count)

    def figures(weights: np.ndarray) -> dict[str, float]:
        counts = confusion(weights)
        return {
            **({"linear kappa": linear_kappa(counts)} if is_ordered else {}),
            "accuracy": counts.trace() / counts.sum(),
            "accuracy of always the largest class": counts.sum(axis=1).max() / counts.sum(),
        }

    measured = with_intervals(figures, [patient for patient, _, _ in rows])
    table = Confusion(confusion(), classes, classes) if is_ordered else None
    yield Section(name, {unit: len(rows)}, measured, confusion=table)
