"""Breasts and exams: what the results of a woman's images say together."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import median_high
from typing import Any

from cad.errors import UsageError
from cad.findings import SCHEMA, Assessment, Bearing, Density, Link, Result, Status
from cad.linking.pairs import link_views
from cad.verdict import assessment_at, breast_malignancy

SIDES = {"L": "left", "R": "right"}

_SEVERITY = list(Assessment)
_STANDARD_VIEWS = ("CC", "MLO")
_TIERS = {Assessment.MALIGNANT: 2, Assessment.INDETERMINATE: 1}


@dataclass(frozen=True)
class Breast:
    side: str  # L or R
    assessment: Assessment
    malignancy: float | None  # None if no image of it was scored
    complete: bool  # whether every image that should have been read was
    note: str
    views: tuple[str, ...]  # of the analysed images
    findings: int | None  # None if no image of it was analysed
    images: tuple[str, ...]  # the `source` of each


@dataclass(frozen=True)
class Exam:
    key: str  # the user's name for it, else the `study` hash, else its one image's `source`
    assessment: Assessment
    malignancy: float | None
    density: Density | None
    complete: bool
    note: str
    breasts: tuple[Breast, ...]  # those that an image is known to show: left, then right
    images: tuple[Result, ...]  # also those that failed or were skipped
    links: tuple[Link, ...] = ()

    def breast(self, side: str) -> Breast | None:
        """The left breast for "L" and the right for "R", or None if no image shows it."""
        return next((breast for breast in self.breasts if breast.side == side), None)

    def to_dict(self) -> dict[str, Any]:
        fields = {"schema": SCHEMA, "exam": self.key, **vars(self)}
        del fields["key"]
        return fields | {
            "breasts": [asdict(breast) for breast in self.breasts],
            "images": [result.to_dict() for result in self.images],
            "links": [asdict(link) for link in self.links],
        }


def exam_key(result: Result) -> str:
    """As in `Exam`. A file's name need not be valid text, but a key must."""
    return (result.exam or result.study or result.source).encode(errors="backslashreplace").decode()


def exam_of(results: Sequence[Result]) -> Exam:
    """Reads the images of one exam together."""
    if not results:
        raise UsageError("an exam needs at least one image")
    if len(studies := {result.study for result in results if result.study}) > 1:
        raise UsageError(f"the images are of {len(studies)} studies, not of one exam; `run_batch` groups them")
    return make_exam(studies.pop() if studies else exam_key(results[0]), results)


def make_exam(key: str, results: Sequence[Result], awaited: Sequence[Result] = ()) -> Exam:
    """The verdicts on an exam and its breasts. Neither is cleared while an image that should have been read is not.

    Args:
        key: The exam's name.
        results: Those of all its files, analysed or not.
        awaited: Stand-ins for its files that a run has not reached yet.
    """
    # A second copy of a file is no second view.
    copies = {(one.sha256 or id(one), one.side, one.view): one for one in results if one.status == Status.ANALYSED}
    analysed = list(copies.values())
    missed = missed_images([*results, *awaited])
    sides = [side for side in SIDES if any(one.side == side for one in (*analysed, *missed))]
    breasts = tuple(_breast(side, results, analysed, missed) for side in sides)

    # Images of unknown side may show different breasts, so each is judged alone.
    parts: list[Breast | Result] = [*breasts, *(one for one in analysed if not one.side)]
    assessment = _worst(part.assessment for part in parts)
    complete = bool(analysed) and not missed
    notes = [f"{SIDES[breast.side]}: {note}" for breast in breasts for note in _lacking_views(breast.views)]
    if len(breasts) == 1:
        notes += [f"no image of the {name} breast" for side, name in SIDES.items() if side not in sides]
    if coarse := sum(one.calcifications_assessed is False for one in analysed):
        notes.append(f"calcifications were not assessed in {coarse} of its images")
    if len({(one.model, one.scale) for one in analysed}) > 1:
        notes.append("its images were analysed with different weights or settings")
    return Exam(
        key,
        assessment if complete else _worst([assessment, Assessment.INDETERMINATE]),
        _highest(part.malignancy for part in parts),
        _density(analysed),
        complete,
        "; ".join(_missed_notes(missed) + notes),
        breasts,
        tuple(results),
        link_views(results),
    )


def missed_images(results: Sequence[Result]) -> list[Result]:
    """Those of an exam's files that should have been read and were not."""
    analysed = [one for one in results if one.status == Status.ANALYSED]
    shown = {(one.side, one.view) for one in analysed}
    # Where a header names no view, its twin's names none either.
    shown |= {(one.side, None) for one in analysed if one.image and one.image.view_inferred}

    def is_twin(result: Result) -> bool:
        return bool(result.unread and result.unread.bearing == Bearing.TWIN and (result.side, result.view) in shown)

    return [one for one in results if one.status != Status.ANALYSED and shows_a_breast(one) and not is_twin(one)]


def shows_a_breast(result: Result) -> bool:
    """False for a file that is no part of a mammogram, such as a report or a stray file."""
    return not result.unread or result.unread.bearing != Bearing.UNRELATED


def suspicion(subject: Exam | Result) -> float:
    """Ranks a worklist, highest first: malignant, then indeterminate, then the rest, each by its score.

    Where nothing was scored, as after `cad detect`, the highest confidence of a finding stands in.
    """
    score = subject.malignancy
    if score is None:
        images = subject.images if isinstance(subject, Exam) else (subject,)
        score = _highest(finding.confidence for result in images for finding in result.findings)
    return 2 * _TIERS.get(subject.assessment or Assessment.INDETERMINATE, 0) + (score or 0)


def _breast(side: str, results: Sequence[Result], analysed: Sequence[Result], missed: Sequence[Result]) -> Breast:
    own = [one for one in analysed if one.side == side]
    assessment, malignancy = _verdict(own)
    views = tuple(sorted(one.view or "unknown" for one in own))
    # An image of unknown side may be this breast's.
    own_missed = [one for one in missed if one.side in (side, None)]
    notes = _lacking_views(views) + _missed_notes(own_missed)
    is_in_doubt = any(one.assessment in _TIERS for one in analysed if not one.side)
    if is_in_doubt:
        notes.append("an image of unknown side is not cleared")
    if own_missed or is_in_doubt:
        assessment = _worst([assessment, Assessment.INDETERMINATE])
    return Breast(
        side,
        assessment,
        malignancy,
        not own_missed,
        "; ".join(notes),
        views,
        sum(len(one.findings) for one in own) if own else None,
        tuple(one.source for one in results if one.side == side and shows_a_breast(one)),
    )


def _verdict(views: Sequence[Result]) -> tuple[Assessment, float | None]:
    """Scores are joined only if all are on one scale. Otherwise the worst view decides."""
    scores = [one.malignancy for one in views if one.malignancy is not None]
    scales = {one.scale for one in views}
    if len(scales) == 1 and (scale := scales.pop()) and len(scores) == len(views):
        malignancy = breast_malignancy(scores, scale)
        return assessment_at(malignancy, scale, any(one.findings for one in views)), malignancy
    return _worst(one.assessment for one in views), _highest(scores)


def _worst(assessments: Iterable[Assessment | None]) -> Assessment:
    return max(filter(None, assessments), key=_SEVERITY.index, default=Assessment.INDETERMINATE)


def _highest(scores: Iterable[float | None]) -> float | None:
    return max((score for score in scores if score is not None), default=None)


def _density(analysed: Sequence[Result]) -> Density | None:
    """The middle of the images' categories, and the denser of two, as BI-RADS takes the denser breast."""
    grades = [list(Density).index(one.density) for one in analysed if one.density]
    return list(Density)[median_high(grades)] if grades else None


def _lacking_views(views: Sequence[str]) -> list[str]:
    return [f"no {view} view" for view in _STANDARD_VIEWS if view not in views]


def _missed_notes(missed: Sequence[Result]) -> list[str]:
    failed = sum(one.status == Status.FAILED for one in missed)
    counts = {"failed": failed, "not analysed": len(missed) - failed}
    return [f"{count} of its images {what}" for what, count in counts.items() if count]
