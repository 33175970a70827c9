"""Matches findings to lesions, and the FROC and AP that follow."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from cad.datasets.cases import Case, Lesion
from cad.findings import SOFT_TISSUE, Finding, LesionType
from cad.stages.fusion import box_iou

HIT_IOU = 0.2
FALSE_MARK_RATES = (0.25, 0.5, 1.0, 2.0)
# Masses and distortions are pooled: readers disagree on which is which, and both get the same follow-up.
GROUPS: dict[str, tuple[LesionType, ...]] = {"masses": SOFT_TISSUE, "calcifications": (LesionType.CALCIFICATION,)}


def counted_lesions(case: Case, types: Sequence[LesionType]) -> list[Lesion]:
    return [lesion for lesion in case.lesions if lesion.type in types and lesion.type in case.annotated]


def match(
    case: Case, findings: Sequence[Finding], types: Sequence[LesionType], min_iou: float | None = None
) -> list[tuple[Finding, Lesion | None]]:
    """Each finding with the lesion that it hits, or None for a false mark. Ignored findings are left out.

    Without `min_iou` a mass needs an IoU of 0.2, and a calcification's centre must lie in the box.
    """
    unfound = counted_lesions(case, types)
    ignored = [lesion for lesion in case.lesions if lesion.type is None or lesion.type in set(types) - case.annotated]
    matches: list[tuple[Finding, Lesion | None]] = []
    for finding in sorted(findings, key=lambda finding: -(finding.confidence or 0)):
        if finding.type not in types or finding.type not in case.annotated:
            continue
        if hits := [lesion for lesion in unfound if _hits(finding, lesion, min_iou)]:
            best = max(hits, key=lambda lesion: _iou(finding, lesion))
            unfound.remove(best)
            matches.append((finding, best))
        elif not any(lesion.box.contains(finding.box.centre) or _hits(finding, lesion) for lesion in ignored):
            matches.append((finding, None))
    return matches


@dataclass(frozen=True)
class Marks:
    """All marks of a set of images, the most confident first. `weights` counts each image for the bootstrap."""

    patients: list[str]  # per image
    lesions: np.ndarray  # per image
    image: np.ndarray
    confidence: np.ndarray
    is_hit: np.ndarray

    @classmethod
    def collect(
        cls,
        cases: Sequence[Case],
        findings: Sequence[Sequence[Finding] | None],
        types: Sequence[LesionType],
        min_iou: float | None = None,
    ) -> "Marks":
        """`findings` has None for an image that was not read. Its lesions are missed, and it is charged false marks."""
        scored = [(case, found) for case, found in zip(cases, findings, strict=True) if case.annotated & set(types)]
        rows = [
            (index, finding.confidence or 0, lesion is not None)
            for index, (case, found) in enumerate(scored)
            for finding, lesion in match(case, found or (), types, min_iou)
        ]
        charged = _worse_than_any_image(rows)
        rows += [(index, one, False) for index, (_, found) in enumerate(scored) if found is None for one in charged]
        # Among equals the false marks come first, so that a tie never flatters.
        table = np.array(sorted(rows, key=lambda row: (-row[1], row[2])), np.float64).reshape(-1, 3)
        lesions = np.array([len(counted_lesions(case, types)) for case, _ in scored])
        patients = [case.patient for case, _ in scored]
        return cls(patients, lesions, table[:, 0].astype(int), table[:, 1], table[:, 2] > 0)

    def froc(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """False marks per image and sensitivity, after each mark."""
        hits, false_marks, lesions, images = self._counts(weights)
        return false_marks / images, hits / (lesions or np.nan)

    def sensitivity_at(self, false_mark_rate: float, weights: np.ndarray | None = None) -> float:
        rates, sensitivities = self.froc(weights)
        return float(sensitivities[rates <= false_mark_rate][-1])

    def at_confidence(self, threshold: float, weights: np.ndarray | None = None) -> tuple[float, float]:
        """False marks per image and sensitivity."""
        rates, sensitivities = self.froc(weights)
        shown = int((self.confidence >= threshold).sum())
        return float(rates[shown]), float(sensitivities[shown])

    def average_precision(self, weights: np.ndarray | None = None) -> float:
        """The area under the precision envelope, over all points."""
        hits, false_marks, lesions, _ = self._counts(weights)
        precision = hits / np.maximum(hits + false_marks, 1e-9)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float((np.diff(hits) * envelope[1:]).sum() / (lesions or np.nan))

    def _counts(self, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, float, float]:
        weights = np.ones(len(self.lesions)) if weights is None else weights
        hits, false_marks = (np.r_[0, np.cumsum(weights[self.image] * kind)] for kind in (self.is_hit, ~self.is_hit))
        return hits, false_marks, float(weights @ self.lesions), float(weights.sum())


def _worse_than_any_image(marks: Iterable[tuple[int, float, bool]]) -> list[float]:
    """The confidences of false marks that, at every threshold, are one more than any image has."""
    by_image = defaultdict(list)
    for image, confidence, is_hit in marks:
        if not is_hit:
            by_image[image].append(confidence)
    return [1.0, *map(max, zip_longest(*by_image.values(), fillvalue=0.0))]


def _iou(finding: Finding, lesion: Lesion) -> float:
    return float(box_iou(np.array([finding.box]), np.array([lesion.box]))[0, 0])


def _hits(finding: Finding, lesion: Lesion, min_iou: float | None = None) -> bool:
    if min_iou is None and lesion.type == LesionType.CALCIFICATION:
        return lesion.box.contains(finding.box.centre)
    return _iou(finding, lesion) >= (min_iou or HIT_IOU)
