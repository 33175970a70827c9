"""The four CSV tables: exams, breasts, files and findings."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cad.exams import SIDES, shows_a_breast
from cad.files import as_text
from cad.findings import Mark, Result
from cad.images.belonging import IDENTIFIERS
from cad.store.records import ExamRecord, StoredFile, distinct, joined_cells

EXAMS, BREASTS, FILES, FINDINGS = "exams.csv", "breasts.csv", "files.csv", "findings.csv"

# New columns go last, for the programs that count them.
COLUMNS = {
    EXAMS: (
        *("exam", "assessment", "malignancy", "left_malignancy", "right_malignancy"),
        *("density", "complete", "note", "images"),
    ),
    BREASTS: ("study", "side", "assessment", "malignancy", "findings", "views", "note", "images", "exam", "complete"),
    FILES: (
        *("image", "status", "reason", "assessment", "malignancy", "findings", "study", "side", "view", "warnings"),
        *("class", "probability", "exam", "density", "sha256"),
    ),
    FINDINGS: (
        *("image", "finding", "type", "x0", "y0", "x1", "y1", "confidence", "diameter_mm", "malignancy", "diagnosis"),
        *("exam", "side", "view", "cancer_probability", "shape", "margin", "birads"),
        *("nipple_distance_mm", "lesion", "quadrant", "pattern", "specks"),
    ),
}

Cells = tuple[Any, ...]
# A row's own cells, and the files whose identifiers and further cells it takes.
Row = tuple[Cells, Sequence[StoredFile]]


@dataclass(frozen=True)
class Tables:
    further: Sequence[str] = ()  # columns of the `--exams` table
    has_identifiers: bool = False

    def header(self, table: str) -> str:
        own = (*COLUMNS[table], *(IDENTIFIERS if self.has_identifiers else ()))
        return _csv([(*own, *(f"given_{name}" if name in own else name for name in self._further_in(table)))])

    def parts(self, files: Sequence[StoredFile], record: ExamRecord | None) -> dict[str, str]:
        """One exam's lines in each table. Without a record, the files belong to no exam and are only listed."""
        rows: dict[str, Iterable[Row]] = {FILES: ((_file_cells(file.result, record), [file]) for file in files)}
        if record:
            rows |= {EXAMS: [_exam_row(record)], BREASTS: _breast_rows(record), FINDINGS: _finding_rows(record)}
        return {table: _csv(cells + self._added(table, of) for cells, of in own) for table, own in rows.items()}

    def _further_in(self, table: str) -> Sequence[str]:
        # findings.csv is read again as regions, and a column such as `label` or `type` is not about one finding.
        return () if table == FINDINGS else self.further

    def _added(self, table: str, files: Sequence[StoredFile]) -> Cells:
        identifiers = joined_cells(file.identity.clear for file in files)
        further = joined_cells(file.columns for file in files)
        shown = IDENTIFIERS if self.has_identifiers else ()
        return (*map(identifiers.get, shown), *map(further.get, self._further_in(table)))


def _csv(rows: Iterable[Cells]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace").decode()


def _exam_row(record: ExamRecord) -> Row:
    exam = record.exam
    scores = [breast.malignancy if (breast := exam.breast(side)) else None for side in SIDES]
    images = " | ".join(result.source for result in exam.images if shows_a_breast(result))
    cells = (exam.key, exam.assessment, exam.malignancy, *scores, exam.density, _word(exam.complete), exam.note, images)
    return cells, record.files


def _breast_rows(record: ExamRecord) -> Iterator[Row]:
    for breast in record.exam.breasts:
        files = [file for file in record.files if file.result.side == breast.side] or record.files
        study = " | ".join(distinct(file.result.study for file in files))
        verdict = (breast.assessment, breast.malignancy, breast.findings)
        shown = (" ".join(breast.views), breast.note, " | ".join(breast.images))
        yield (study, breast.side, *verdict, *shown, record.exam.key, _word(breast.complete)), files


def _file_cells(result: Result, record: ExamRecord | None) -> Cells:
    # An empty cell, because 0 findings would read as normal.
    findings = len(result.findings) if result.assessment and not result.classification else None
    outcome = (result.status, result.reason, result.assessment, result.malignancy, findings)
    header = (result.study, result.side, result.view, "; ".join(result.warnings))
    found = result.classification
    verdict = (found.label, found.probabilities[found.label]) if found else (None, None)
    return (result.source, *outcome, *header, *verdict, record and record.exam.key, result.density, result.sha256)


def _finding_rows(record: ExamRecord) -> Iterator[Row]:
    links = enumerate(record.exam.links, 1)
    lesions = {mark: (number, link.quadrant) for number, link in links for mark in (link.cc, link.mlo)}
    for image, file in enumerate(record.files):
        result = file.result
        for place, one in enumerate(result.findings):
            found = (one.type, *one.box, one.confidence, one.diameter_mm, one.malignancy, one.diagnosis)
            described = (one.cancer_probability, one.shape, one.margin, one.birads, one.nipple_distance_mm)
            lesion = lesions.get(Mark(image, place), (None, None))
            seen_in = (record.exam.key, result.side, result.view)
            yield (result.source, place + 1, *found, *seen_in, *described, *lesion, one.pattern, one.specks), [file]


def _word(is_so: bool) -> str:
    """pandas, R and spreadsheets all read these as truth values."""
    return "true" if is_so else "false"
