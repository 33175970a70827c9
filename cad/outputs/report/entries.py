"""What the page is told of an exam: a short row for the worklist, and the detail for the viewer."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from cad.exams import Exam, missed_images, suspicion
from cad.findings import Result, Scale
from cad.outputs.report.pictures import Pictures

Fields = dict[str, Any]

_FEWEST_DECIMALS, _MOST_DECIMALS = 3, 9


class PageEntry(NamedTuple):
    """Two JSON objects, which can be kept and put into any page."""

    row: str
    detail: str


def page_entry(exam: Exam, pictures: Sequence[Pictures | None]) -> PageEntry:
    """One exam, ready for `write_page`.

    Args:
        exam: The exam.
        pictures: Those of each of its images, in their order.
    """
    return PageEntry(inert_json(exam_row(exam)), inert_json(exam_detail(exam, pictures)))


def exam_row(exam: Exam) -> Fields:
    """All that the worklist shows, sorts and filters by."""
    images = exam.images
    return {
        "key": exam.key,
        "assessment": exam.assessment,
        "label": images[0].classification.label if len(images) == 1 and images[0].classification else None,
        "score": shown_score(exam.malignancy, _scales(images)),
        "suspicion": round(suspicion(exam), 6),
        "complete": exam.complete,
        "reason": None if exam.complete else next((result.reason for result in images if result.reason), exam.note),
        "files": [result.source for result in images],
        "statuses": [result.status for result in images],
        "types": [finding.type for result in images for finding in result.findings],
    }


def exam_detail(exam: Exam, pictures: Sequence[Pictures | None]) -> Fields:
    """All that the viewer and the panel beside it show. Arguments are as for `page_entry`."""
    scales, missed = _scales(exam.images), missed_images(exam.images)
    return {
        "key": exam.key,
        "assessment": exam.assessment,
        "score": shown_score(exam.malignancy, scales),
        "density": exam.density,
        "complete": exam.complete,
        "note": exam.note,
        "breasts": [
            {
                "side": breast.side,
                "assessment": breast.assessment,
                "score": shown_score(breast.malignancy, scales),
                "complete": breast.complete,
            }
            for breast in exam.breasts
        ],
        "images": [_image(result, own, result in missed) for result, own in zip(exam.images, pictures, strict=True)],
        "links": [asdict(link) for link in exam.links],
    }


def shown_score(score: float | None, scales: Sequence[Scale]) -> str | None:
    """Three decimals, or more if rounding would carry the score across a threshold."""
    if score is None:
        return None
    thresholds = [limit for scale in scales for limit in (scale.cleared_below, scale.malignant_from)]
    for decimals in range(_FEWEST_DECIMALS, _MOST_DECIMALS):
        if all((round(score, decimals) >= limit) == (score >= limit) for limit in thresholds):
            return f"{score:.{decimals}f}"
    return repr(score)


def inert_json(value: Any) -> str:
    """Without a `<`, no file name can end the element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _scales(results: Sequence[Result]) -> list[Scale]:
    return [result.scale for result in results if result.scale]


def _image(result: Result, pictures: Pictures | None, is_missed: bool) -> Fields:
    fields = result.to_dict()
    for unused in ("schema", "candidates", "study", "exam", "unread", "maker", "made"):
        del fields[unused]
    for finding in fields["findings"]:
        finding.pop("look", None)
    return fields | {
        "side": result.side,
        "view": result.view,
        "score": shown_score(result.malignancy, _scales([result])),
        "suspicion": suspicion(result),
        "is_missed": is_missed,
        "pictures": pictures,
    }
