"""The figures for one data set, section by section. A section without labels is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cad.evaluation.classification import Scores
from cad.evaluation.detection import FALSE_MARK_RATES, GROUPS, Marks, counted_lesions, match
from cad.evaluation.intervals import Figure, with_intervals
from cad.evaluation.observe import Observation
from cad.evaluation.segmentation import iou_from_dice
from cad.findings import Assessment, Diagnosis, LesionType


@dataclass(frozen=True)
class Section:
    name: str
    counts: dict[str, int]
    figures: dict[str, Figure]
    curve: Marks | Scores | None = None  # what the plots draw


def sections(observations: Sequence[Observation], min_confidence: float) -> list[Section]:
    return [
        *_detection(observations, min_confidence),
        *_operating_point(observations),
        *_segmentation(observations),
        *_classification(observations),
    ]


def _detection(observations: Sequence[Observation], min_confidence: float) -> Iterator[Section]:
    cases = [seen.case for seen in observations]
    candidates = [seen.result.findings + seen.result.candidates for seen in observations]

    def figures(marks: Marks, strict: Marks, weights: np.ndarray) -> dict[str, float]:
        false_marks, sensitivity = marks.at_confidence(min_confidence, weights)
        return {
            "AP50": strict.average_precision(weights),
            **{
                f"sensitivity at {rate:g} false marks": marks.sensitivity_at(rate, weights) for rate in FALSE_MARK_RATES
            },
            "sensitivity at the operating point": sensitivity,
            "false marks at the operating point": false_marks,
        }

    for group, types in GROUPS.items():
        marks, strict = (Marks.collect(cases, candidates, types, min_iou) for min_iou in (None, 0.5))
        if marks.patients:
            counts = {"lesions": int(marks.lesions.sum()), "images": len(marks.patients)}
            yield Section(
                f"detection of {group}",
                counts,
                with_intervals(partial(figures, marks, strict), marks.patients),
                marks,
            )


def _operating_point(observations: Sequence[Observation]) -> Iterator[Section]:
    """Distortions on their own, since the pooled figure hides them, and the marks on images with no lesion."""
    distortions = []
    for seen in observations:
        hit = [lesion for _, lesion in match(seen.case, seen.result.findings, GROUPS["masses"])]
        distortions += [
            (seen.case.patient, lesion in hit) for lesion in counted_lesions(seen.case, [LesionType.DISTORTION])
        ]
    yield from _means("distortions alone", "lesions", distortions, "sensitivity at the operating point")
    lesion_free = [
        (seen.case.patient, len(seen.result.findings))
        for seen in observations
        if not seen.case.lesions and seen.case.annotated == set(LesionType) and seen.result.assessment
    ]
    yield from _means("lesion-free images", "images", lesion_free, "marks at the operating point")


def _segmentation(observations: Sequence[Observation]) -> Iterator[Section]:
    for origin in ("true boxes", "detected boxes", "an ellipse in the true box"):
        rows = [
            (seen.case.patient, one.dice[origin]) for seen in observations for one in seen.lesions if origin in one.dice
        ]
        overlaps = [(patient, score, iou_from_dice(score)) for patient, score in rows]
        yield from _means(f"outlines from {origin}", "lesions", overlaps, "Dice", "IoU")


def _classification(observations: Sequence[Observation]) -> Iterator[Section]:
    per_lesion = [
        (seen.case.patient, one.lesion.malignant, found.malignancy, found.diagnosis == Diagnosis.MALIGNANT)
        for seen in observations
        for one in seen.lesions
        if one.lesion.malignant is not None and (found := one.from_true_box)
    ]
    per_image = [
        (
            seen.case.patient,
            seen.case.malignant,
            seen.result.malignancy or 0.0,
            seen.result.assessment == Assessment.MALIGNANT,
        )
        for seen in observations
        if seen.case.malignant is not None
    ]
    for name, unit, rows in (
        ("per lesion, from true boxes", "lesions", per_lesion),
        ("per image", "images", per_image),
    ):
        if rows:
            patients, truth, score, called = zip(*rows, strict=True)
            scores = Scores(np.array(truth), np.array(score), np.array(called))
            counts = {unit: len(rows), "malignant": int(scores.truth.sum())}
            yield Section(f"malignancy {name}", counts, with_intervals(scores.figures, patients), scores)


def _means(name: str, unit: str, rows: Sequence[tuple], *figure_names: str) -> Iterator[Section]:
    """Each row is a patient, then a value for each figure."""
    if rows:
        values = np.array([row[1:] for row in rows], np.float64)
        figures = with_intervals(
            lambda weights: dict(zip(figure_names, weights @ values / weights.sum(), strict=True)),
            [row[0] for row in rows],
        )
        yield Section(name, {unit: len(rows)}, figures)
