"""The figures for one data set, section by section. A section without labels is left out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cad.evaluation.classification import Scores
from cad.evaluation.detection import FALSE_MARK_RATES, GROUPS, Marks, counted_lesions, match
from cad.evaluation.intervals import Figure, with_intervals
from cad.evaluation.observe import Observation
from cad.evaluation.segmentation import iou_from_dice
from cad.findings import Assessment, Diagnosis, LesionType, OperatingPoint
from cad.stages.stage_models import Thresholds


@dataclass(frozen=True)
class Section:
    name: str
    counts: dict[str, int]
    figures: dict[str, Figure]
    curve: Marks | Scores | None = None  # what the plots draw


def sections(observations: Sequence[Observation], points: Mapping[OperatingPoint, Thresholds]) -> list[Section]:
    return [
        *_detection(observations),
        *_operating_point(observations),
        *(section for point, thresholds in points.items() for section in _named_point(observations, point, thresholds)),
        *_segmentation(observations),
        *_classification(observations),
    ]


def _detection(observations: Sequence[Observation]) -> Iterator[Section]:
    cases = [seen.case for seen in observations]
    candidates = [seen.result.findings + seen.result.candidates for seen in observations]

    def figures(marks: Marks, strict: Marks, shown: Marks, weights: np.ndarray) -> dict[str, float]:
        false_marks, sensitivity = shown.at_confidence(0, weights)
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
        shown = Marks.collect(cases, [seen.result.findings for seen in observations], types)
        if marks.patients:
            counts = {"lesions": int(marks.lesions.sum()), "images": len(marks.patients)}
            yield Section(
                f"detection of {group}",
                counts,
                with_intervals(partial(figures, marks, strict, shown), marks.patients),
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
    lesion_free = [(seen.case.patient, len(seen.result.findings)) for seen in observations if _is_lesion_free(seen)]
    yield from _means("lesion-free images", "images", lesion_free, "marks at the operating point")


def _named_point(
    observations: Sequence[Observation], point: OperatingPoint, thresholds: Thresholds
) -> Iterator[Section]:
    """What a point would give. The candidates are all there, so one run measures every point."""
    cases = [seen.case for seen in observations]
    shown = [list(filter(thresholds.shows, seen.result.findings + seen.result.candidates)) for seen in observations]
    is_free, counts = np.array([_is_lesion_free(seen) for seen in observations]), np.array([len(one) for one in shown])
    groups = {
        group: (Marks.collect(cases, shown, types), np.array([bool(case.annotated & set(types)) for case in cases]))
        for group, types in GROUPS.items()
    }

    def figures(weights: np.ndarray) -> dict[str, float]:
        found: dict[str, float] = {}
        for group, (marks, is_scored) in groups.items():
            if marks.patients:
                false_marks, sensitivity = marks.at_confidence(0, weights[is_scored])
                found |= {f"sensitivity for {group}": sensitivity, f"false marks of {group}": false_marks}
        if is_free.any():
            found["marks per lesion-free image"] = (weights * is_free) @ counts / (weights @ is_free or np.nan)
        return found

    with np.errstate(invalid="ignore"):
        measured = with_intervals(figures, [case.patient for case in cases])
    if measured:
        yield Section(f"the {point} operating point", {"images": len(cases)}, measured)


def _is_lesion_free(seen: Observation) -> bool:
    return not seen.case.lesions and seen.case.annotated == set(LesionType) and bool(seen.result.assessment)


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
