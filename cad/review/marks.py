"""Lays a reader's marks over the tool's findings, which may be those of a later run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cad.findings import SOFT_TISSUE, Finding, Result, Status
from cad.stages.fusion import box_iou
from cad.store.edits import ReaderMark

_SAME_LESION_IOU = 0.3


class Pair(NamedTuple):
    """A finding, a reader's mark, or both. A finding without a mark is open."""

    id: str
    finding: int | None  # its place in the result
    own: ReaderMark | None


def is_editable(result: Result) -> bool:
    """Only a mammogram that was analysed has marks to correct."""
    return result.status == Status.ANALYSED and not result.classification and result.sha256 is not None


def paired(findings: Sequence[Finding], marks: Sequence[ReaderMark]) -> list[Pair]:
    """Each finding with the mark that answers it, if one does, and then the other marks."""
    candidates = [(_likeness(finding, mark), place, mark) for place, finding in enumerate(findings) for mark in marks]
    answers: dict[int, ReaderMark] = {}
    for likeness, place, mark in sorted(candidates, key=lambda candidate: -candidate[0]):
        if likeness >= _SAME_LESION_IOU and place not in answers and mark not in answers.values():
            answers[place] = mark
    pairs = [
        Pair(answers[place].id, place, answers[place]) if place in answers else Pair(_id_of(finding), place, None)
        for place, finding in enumerate(findings)
    ]
    return pairs + [Pair(mark.id, None, mark) for mark in marks if mark not in answers.values()]


def _id_of(finding: Finding) -> str:
    """Not its number, which a rerun can give to another finding while the page is open."""
    return f"{finding.type} {finding.box}"


def _likeness(finding: Finding, mark: ReaderMark) -> float:
    if mark.id == _id_of(finding):
        return np.inf
    if (finding.type in SOFT_TISSUE) != (mark.type in SOFT_TISSUE):
        return 0
    return float(box_iou(np.array([finding.box]), np.array([mark.box, mark.tool_box or mark.box])).max())
