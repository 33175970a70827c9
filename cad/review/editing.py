"""The edits that a reader can make, and the readings that follow from each."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from cad.errors import UsageError
from cad.findings import SOFT_TISSUE, Box, Diagnosis, Finding, LesionType, Result
from cad.review.marks import Pair, is_editable, paired
from cad.store.edits import Conflict, Decision, Edits, ReaderMark, Reading, Signature, check_is_latest
from cad.store.records import ExamRecord, StoredFile

BIRADS = ("2", "3", "4", "4a", "4b", "4c", "5", "6")
MOST_MARKS = 200  # on one image
LONGEST_NAME = 100

# Gives a mark the outline, size and score that the models find in its box.
Measure = Callable[[StoredFile, ReaderMark], ReaderMark]
RevisionNumbers = dict[str, Annotated[int, Field(ge=0, lt=2**53)]]  # by the image's SHA-256


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ChangeMark(_Strict):
    """Changes only the fields that are given. Any change but a rejection accepts the mark."""

    action: Literal["mark"]
    image: str
    id: str | None = None  # None draws a new one
    decision: Decision = Decision.ACCEPTED
    type: LesionType = LesionType.MASS
    box: tuple[float, float, float, float] | None = None
    pathology: Diagnosis | None = None
    birads: Literal[BIRADS] | None = None  # type: ignore[valid-type]


class DecideOpen(_Strict):
    action: Literal["decide open"]
    decision: Decision
    ids: dict[str, list[str]]  # the open marks that the reader saw, by image


class SetRead(_Strict):
    action: Literal["read", "read blind", "unread"]


class Restore(_Strict):
    action: Literal["restore"]
    revisions: RevisionNumbers


class Edit(_Strict):
    exam: str
    reader: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NAME)]
    seen: RevisionNumbers
    change: Annotated[ChangeMark | DecideOpen | SetRead | Restore, Field(discriminator="action")]


@dataclass(frozen=True)
class _Image:
    file: StoredFile
    reading: Reading

    @property
    def pairs(self) -> list[Pair]:
        return paired(self.file.result.findings, self.reading.marks)


def editable_files(record: ExamRecord) -> dict[str, StoredFile]:
    """By their SHA-256. Two copies of a file share one reading."""
    return {str(file.result.sha256): file for file in record.files if is_editable(file.result)}


def apply_edit(edit: Edit, record: ExamRecord, edits: Edits, measure: Measure) -> None:
    """Saves an edit, or raises `Conflict` if the exam is no longer as the reader saw it.

    Args:
        edit: What the reader asks for.
        record: The exam that it names.
        edits: Where it is saved.
        measure: Called for a mark whose box is new.
    """
    files = editable_files(record)
    if not files:
        raise UsageError("this exam has no analysed mammogram")
    if set(files) != set(edit.seen):
        raise Conflict("this exam's images have changed")
    images = {}
    for sha256, file in files.items():
        latest = edits.latest(sha256)
        check_is_latest(latest, edit.seen[sha256])
        images[sha256] = _Image(file, latest.reading)
    signed = Signature.now(edit.reader)
    match change := edit.change:
        case ChangeMark():
            if change.image not in images:
                raise UsageError("this exam has no such image")
            readings = {change.image: _with_change(images[change.image], change, signed, measure)}
        case DecideOpen():
            readings = {
                sha256: _with_open_decided(image, change.ids.get(sha256, []), change.decision, signed)
                for sha256, image in images.items()
            }
        case SetRead():
            readings = _marked_as(images, change.action, signed)
        case Restore():
            readings = {
                sha256: edits.earlier(sha256, change.revisions[sha256]) for sha256 in images.keys() & change.revisions
            }
    changed = {sha256: reading for sha256, reading in readings.items() if reading != images[sha256].reading}
    edits.save(changed, edit.seen, signed, change.action)


def _with_change(image: _Image, change: ChangeMark, signed: Signature, measure: Measure) -> Reading:
    result = image.file.result
    fields = change.model_dump(include={"type", "pathology", "birads"}, exclude_unset=True)
    if change.box:
        fields["box"] = _checked_box(Box(*change.box), result)
    if change.id is not None:
        before = _mark_of(image, change.id, signed)
    elif not change.box:
        raise UsageError("a new mark needs a box")
    elif len(image.reading.marks) >= MOST_MARKS:
        raise UsageError(f"an image can have at most {MOST_MARKS} marks")
    else:
        before = ReaderMark(f"drawn {secrets.token_hex(6)}", change.type, fields["box"], signed)
    mark = replace(before, decision=change.decision, signed=signed, **fields)
    if change.box or (mark.type in SOFT_TISSUE) != (before.type in SOFT_TISSUE):
        mark = measure(image.file, replace(mark, outline=None, diameter_mm=None, malignancy=None, weights=None))
    marks = {other.id: other for other in image.reading.marks} | {mark.id: mark}
    if mark.decision == Decision.REJECTED and mark.tool_box is None:
        del marks[mark.id]
    return replace(image.reading, marks=tuple(marks.values()))


def _mark_of(image: _Image, mark_id: str, signed: Signature) -> ReaderMark:
    result = image.file.result
    for pair in image.pairs:
        if pair.id == mark_id:
            return pair.own or _adopted(mark_id, result.findings[pair.finding or 0], result, signed)
    raise Conflict("that mark is gone, since the exam was analysed again")


def _adopted(mark_id: str, finding: Finding, result: Result, signed: Signature) -> ReaderMark:
    return ReaderMark(
        mark_id,
        finding.type,
        finding.box,
        signed,
        tool_box=finding.box,
        outline=finding.outline,
        diameter_mm=finding.diameter_mm,
        malignancy=finding.malignancy,
        weights=result.model.sha256 if result.model else None,
    )


def _with_open_decided(image: _Image, ids: list[str], decision: Decision, signed: Signature) -> Reading:
    marks = {mark.id: mark for mark in image.reading.marks}
    for mark_id in ids:
        marks.setdefault(mark_id, replace(_mark_of(image, mark_id, signed), decision=decision))
    return replace(image.reading, marks=tuple(marks.values()))


def _marked_as(images: Mapping[str, _Image], action: str, signed: Signature) -> dict[str, Reading]:
    # An open mark would become either a lesion or healthy tissue in the data set, without anyone having said so.
    if action == "read" and any(pair.own is None for image in images.values() for pair in image.pairs):
        raise UsageError("accept or reject every open mark first")
    read = None if action == "unread" else signed
    return {
        sha256: replace(image.reading, read=read, was_blind=action == "read blind") for sha256, image in images.items()
    }


def _checked_box(box: Box, result: Result) -> Box:
    assert result.image is not None
    inside = Box(*(round(corner, 1) for corner in box.clipped(result.image.width, result.image.height)))
    if min(inside.width, inside.height) < 2:
        raise UsageError("a box must cover at least 2 by 2 pixels of the image")
    return inside
