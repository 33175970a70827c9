"""The figures for finding and outlining lesions, section by section. A section without labels is left out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from cad.evaluation.curves import froc_curve
from cad.evaluation.detection import FALSE_MARK_RATES, GROUPS, Marks, counted_lesions, match
from cad.evaluation.intervals import with_intervals
from cad.evaluation.observe import OUTLINE_ORIGINS, Observation
from cad.evaluation.section import Section, means
from cad.evaluation.segmentation import iou_from_dice
from cad.findings import Finding, LesionType, OperatingPoint
from cad.stages.stage_models import Thresholds


def lesion_sections(observations: Sequence[Observation], points: Mapping[OperatingPoint, Thresholds]) -> list[Section]:
    return [
        *_detection(observations),
        *_operating_point(observations),
        *(section for point, thresholds in points.items() for section in _named_point(observations, point, thresholds)),
        *_segmentation(observations),
    ]


def _detection(observations: Sequence[Observation]) -> Iterator[Section]:
    cases = [seen.case for seen in observations]
    candidates = [seen.marks for seen in observations]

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
        shown = Marks.collect(cases, [seen.result.findings if seen.is_read else None for seen in observations], types)
        if marks.patients:
            counts = {"lesions": int(marks.lesions.sum()), "images": len(marks.patients)}
            yield Section(
                f"detection of {group}",
                counts,
                with_intervals(partial(figures, marks, strict, shown), marks.patients),
                [froc_curve(group, marks)] if marks.lesions.any() else [],
            )


def _operating_point(observations: Sequence[Observation]) -> Iterator[Section]:
    """Distortions on their own, since the pooled figure hides them, and the marks on images with no lesion."""
    distortions = []
    for seen in observations:
        hit = [lesion for _, lesion in match(seen.case, seen.result.findings, GROUPS["masses"])]
        distortions += [
            (seen.case.patient, lesion in hit) for lesion in counted_lesions(seen.case, [LesionType.DISTORTION])
        ]
    yield from means("distortions alone", "lesions", distortions, "sensitivity at the operating point")
    counts = _mark_counts([seen.result.findings if seen.is_read else None for seen in observations])
    pairs = zip(observations, counts, strict=True)
    lesion_free = [(seen.case.patient, count) for seen, count in pairs if _is_lesion_free(seen)]
    yield from means("lesion-free images", "images", lesion_free, "marks at the operating point")


def _named_point(
    observations: Sequence[Observation], point: OperatingPoint, thresholds: Thresholds
) -> Iterator[Section]:
    """What a point would give. The candidates are all there, so one run measures every point."""
    cases = [seen.case for seen in observations]
    shown = [None if seen.marks is None else list(filter(thresholds.shows, seen.marks)) for seen in observations]
    is_free, counts = np.array([_is_lesion_free(seen) for seen in observations]), _mark_counts(shown)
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
    return not seen.case.lesions and seen.case.annotated == set(LesionType)


def _mark_counts(shown: Sequence[Sequence[Finding] | None]) -> np.ndarray:
    """An image that was not read is charged one mark more than any other has."""
    most = max(len(marks or ()) for marks in shown)
    return np.array([most + 1 if marks is None else len(marks) for marks in shown])


def _segmentation(observations: Sequence[Observation]) -> Iterator[Section]:
    for origin in OUTLINE_ORIGINS:
        rows = [
            (seen.case.patient, one.dice[origin]) for seen in observations for one in seen.lesions if origin in one.dice
        ]
        overlaps = [(patient, score, iou_from_dice(score)) for patient, score in rows]
        yield from means(f"outlines from {origin}", "lesions", overlaps, "Dice", "IoU")
