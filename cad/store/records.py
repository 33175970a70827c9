"""What the store holds of a file and of an exam."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cad.exams import Exam, exam_key, make_exam, shows_a_breast
from cad.findings import Assessment, Bearing, Density, Result, Scale, Stage, Status, Unread, result_from_dict
from cad.store.identity import Identity

JSON_ENDING = ".json"

Value = TypeVar("Value")


@dataclass(frozen=True)
class Assignment:
    """A file's row in the `--exams` table."""

    exam: str | None = None
    side: str | None = None
    view: str | None = None
    columns: dict[str, str] = field(default_factory=dict)  # the further ones

    def applied_to(self, result: Result) -> Result:
        """With its `exam` set. The table counts before the header."""
        image, unread = result.image, result.unread
        if image:
            is_inferred = image.view_inferred and not self.view
            image = replace(
                image, side=self.side or image.side, view=self.view or image.view, view_inferred=is_inferred
            )
        if unread:
            # Whatever the file turned out to be, the user takes it for a view of this breast.
            bearing = Bearing.MISSED if self.side and unread.bearing == Bearing.UNRELATED else unread.bearing
            unread = Unread(bearing, self.side or unread.side, self.view or unread.view)
        result = replace(result, exam=self.exam, image=image, unread=unread)
        return replace(result, exam=exam_key(result))


@dataclass(frozen=True)
class StoredFile:
    id: int
    location: Path  # absolute: where the input was last seen
    name: str  # its outputs' path below the output folder, without their endings
    result: Result
    is_awaited: bool = False  # no run has reached it yet, and `result` only holds its place in the exam
    fingerprint: str | None = None  # finds it again after a move
    stamp: str | None = None  # while the file keeps it, it has the content that `result` is of
    setup: str | None = None  # a hash of all that decided the result, besides the content
    stage: Stage = Stage.RUN
    formats: tuple[str, ...] = ()  # those that `outputs` cover
    outputs: tuple[str, ...] = ()  # endings that follow `name`, or whole paths below the output folder
    pictures: Any = None  # what the page must know of its pictures
    identity: Identity = field(default_factory=Identity)
    assignment: Assignment = field(default_factory=Assignment)

    @property
    def exam(self) -> str:
        return exam_key(self.result)

    @property
    def columns(self) -> dict[str, str]:
        return self.assignment.columns

    def output_path(self, output: str) -> str:
        """Where one of `outputs` is, below the output folder."""
        return output if "/" in output else self.name + output

    def to_json(self) -> str:
        parts = {"result": self.result.to_dict(), "identity": vars(self.identity), "assignment": vars(self.assignment)}
        return json.dumps(vars(self) | parts | {"location": str(self.location)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "StoredFile":
        fields = json.loads(text)
        for name, parse in (
            ("location", Path),
            ("result", result_from_dict),
            ("stage", Stage),
            ("formats", tuple),
            ("outputs", tuple),
        ):
            fields[name] = parse(fields[name])
        fields["identity"], fields["assignment"] = Identity(**fields["identity"]), Assignment(**fields["assignment"])
        return cls(**fields)


class Entry(NamedTuple):
    """Where a file stands in the store."""

    id: int
    exam: str


class ExamRecord(NamedTuple):
    exam: Exam
    files: tuple[StoredFile, ...]  # in the order of `exam.images`
    columns: dict[str, str]  # the further ones of the `--exams` table

    @classmethod
    def of(cls, key: str, files: Sequence[StoredFile]) -> "ExamRecord | None":
        """None while no file that shows a breast has a result."""
        done = tuple(file for file in files if not file.is_awaited)
        if not any(shows_a_breast(file.result) for file in done):
            return None
        awaited = [file.result for file in files if file.is_awaited]
        exam = make_exam(key, [file.result for file in done], awaited)
        if len(patients := distinct(file.identity.patient for file in done)) > 1:
            exam = replace(exam, note="; ".join(distinct([f"its images are of {len(patients)} patients", exam.note])))
        return cls(exam, done, joined_cells(file.columns for file in files))


class ExamObjects(NamedTuple):
    """An exam's DICOM objects on the disk."""

    digest: str  # of what they show
    kinds: list[str]
    paths: list[str]  # below the output folder


class BreastScores(NamedTuple):
    side: str
    assessment: Assessment
    malignancy: float | None
    complete: bool


class ImageScores(NamedTuple):
    source: str
    location: str
    status: Status
    side: str | None
    view: str | None
    assessment: Assessment | None
    malignancy: float | None
    sha256: str | None


class ExamScores(NamedTuple):
    """An exam without its findings, which is many times faster to read."""

    key: str
    assessment: Assessment
    malignancy: float | None
    density: Density | None
    complete: bool
    maker: str | None
    patient: str | None  # this and the next three are hashes: see `Identity`
    studies: tuple[str, ...]
    accessions: tuple[str, ...]
    bare_accessions: tuple[str, ...]
    columns: dict[str, str]
    scale: Scale | None  # this and the next are None unless all analysed images share one
    model: str | None  # its `sha256`
    breasts: tuple[BreastScores, ...]
    images: tuple[ImageScores, ...]

    @classmethod
    def of(cls, record: ExamRecord) -> "ExamScores":
        exam = record.exam
        files = [file for file in record.files if shows_a_breast(file.result)]
        analysed = [result for result in exam.images if result.status == Status.ANALYSED]
        return cls(
            exam.key,
            exam.assessment,
            exam.malignancy,
            exam.density,
            exam.complete,
            next(iter(distinct(file.result.maker for file in files)), None),
            next(iter(distinct(file.identity.patient for file in files)), None),
            distinct(file.result.study for file in files),
            distinct(file.identity.accession for file in files),
            distinct(file.identity.bare_accession for file in files),
            record.columns,
            _shared(result.scale for result in analysed),
            _shared(result.model.sha256 if result.model else None for result in analysed),
            tuple(BreastScores(one.side, one.assessment, one.malignancy, one.complete) for one in exam.breasts),
            tuple(_image_scores(file.result, file.location) for file in files),
        )

    def to_json(self) -> str:
        return json.dumps(self, default=vars, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "ExamScores":
        raw = cls(*json.loads(text))
        return raw._replace(
            assessment=Assessment(raw.assessment),
            density=raw.density and Density(raw.density),
            studies=tuple(raw.studies),
            accessions=tuple(raw.accessions),
            bare_accessions=tuple(raw.bare_accessions),
            scale=raw.scale and Scale(**raw.scale),  # type: ignore[arg-type]
            breasts=tuple(BreastScores(side, Assessment(verdict), *rest) for side, verdict, *rest in raw.breasts),  # type: ignore[arg-type]
            images=tuple(
                ImageScores(
                    source, location, Status(status), side, view, verdict and Assessment(verdict), score, sha256
                )
                for source, location, status, side, view, verdict, score, sha256 in raw.images
            ),
        )


def distinct(values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, values)))


def joined_cells(rows: Iterable[dict[str, str]]) -> dict[str, str]:
    """One row for several. Where they differ, a cell lists their values."""
    values: dict[str, list[str]] = {}
    for row in rows:
        for column, cell in row.items():
            values.setdefault(column, []).append(cell)
    return {column: " | ".join(distinct(cells)) for column, cells in values.items()}


def _shared(values: Iterable[Value]) -> Value | None:
    found = set(values)
    return found.pop() if len(found) == 1 else None


def _image_scores(result: Result, location: Path) -> ImageScores:
    verdict = (result.assessment, result.malignancy)
    return ImageScores(result.source, str(location), result.status, result.side, result.view, *verdict, result.sha256)
