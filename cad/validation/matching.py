"""Pairs the rows of a sheet with the exams or images of a results folder, and accounts for those left over."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cad.datasets.table import Row
from cad.errors import CadError, first_few
from cad.store.records import ExamScores
from cad.validation.finders import ExamFinder, find_images
from cad.validation.sheet import EXAM_KEYS, Key, Sheet

_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?[eE]\+\d+")


@dataclass
class Matching:
    sheet: Sheet
    exams: Sequence[ExamScores]
    keys: list[Key]  # those that were tried
    # By the exam's place: each of its rows, with the place of the image that the row names, if it names one.
    rows: dict[int, list[tuple[Row, int | None]]] = field(default_factory=lambda: defaultdict(list))
    alone: list[Row] = field(default_factory=list)  # rows without a partner
    ambiguous: list[Row] = field(default_factory=list)  # those of them that fit several
    as_numbers: int = 0

    @property
    def matched(self) -> int:
        return len(self.sheet.rows) - len(self.alone)

    @property
    def exams_alone(self) -> list[ExamScores]:
        return [exam for place, exam in enumerate(self.exams) if place not in self.rows]

    def add(self, row: Row, found: Sequence[tuple[int, int | None]]) -> None:
        if len(found) == 1:
            self.rows[found[0][0]].append((row, found[0][1]))
            return
        self.alone.append(row)
        if found:
            self.ambiguous.append(row)

    def as_json(self) -> dict[str, Any]:
        """Rows are named by their lines, since their keys may identify a patient."""
        return {
            "by": self.keys,
            "rows": len(self.sheet.rows) + self.sheet.without_outcome,
            "rows_matched": self.matched,
            "rows_without_outcome": self.sheet.without_outcome,
            "rows_without_partner": len(self.alone),
            "exams": len(self.exams),
            "exams_without_row": len(self.exams) - len(self.rows),
            "lines_without_partner": [row.line for row in self.alone],
        }

    def notes(self) -> Iterator[str]:
        sheet, exams_alone = self.sheet, self.exams_alone
        yield (
            f"Matched by {' or '.join(self.keys)}: {self.matched} of {len(sheet.rows)} rows, and {len(self.rows)} of "
            f"{len(self.exams)} exams. The outcome is the column {sheet.outcome_column}."
        )
        if self.as_numbers:
            yield f"Rows that match only as numbers, such as without their leading zeros: {self.as_numbers}."
        if sheet.without_outcome:
            yield f"Rows with an empty outcome are left out: {sheet.without_outcome}."
        if self.alone:
            cancers = sum(map(sheet.is_cancer, self.alone))
            yield (
                f"Rows without a partner are left out: {len(self.alone)}, {cancers} of them with cancer "
                f"({_lines(self.alone)})."
            )
        yield from self.causes()
        if exams_alone:
            examples = first_few(exam.key for exam in exams_alone)
            yield f"Exams without a row are left out: {len(exams_alone)} ({examples})."
        if self.alone and (unread := sum(not exam.complete for exam in exams_alone)):
            yield f"Of those exams, {unread} could not be read, and may be the rows' partners. `--exams` can name them."

    def named_rows(self) -> str | None:
        """The first rows without a partner, by their keys. It is for the terminal alone."""
        keys = [key for key in self.keys if key != Key.PATIENT]
        names = (next(filter(None, (self.sheet.text(row, key) for key in keys)), "(empty)") for row in self.alone)
        return first_few(names) if keys and self.alone else None

    def causes(self) -> Iterator[str]:
        if self.ambiguous:
            what = "image; give more of the path" if Key.IMAGE in self.keys else "exam"
            zeros = ", perhaps since they lost their leading zeros" if what == "exam" else ""
            yield f"Rows that fit more than one {what}{zeros}: {len(self.ambiguous)} ({_lines(self.ambiguous)})."
        cells = ((row, self.sheet.text(row, key)) for row in self.alone for key in self.keys)
        if rounded := [row for row, text in cells if _ROUNDED_NUMBER.fullmatch(text)]:
            yield (
                f"Rows whose key a spreadsheet rounded, as in 1.2E+11: {len(rounded)} ({_lines(rounded)}). "
                "Export the column again, as text."
            )
        if not self.matched and self.keys == [Key.ACCESSION] and not any(exam.accessions for exam in self.exams):
            yield "The results know no accession number. Give them in a column `accession` of `cad run --exams`."


def match(sheet: Sheet, exams: Sequence[ExamScores]) -> Matching:
    """By the keys of an exam or by the image, whichever pairs more rows. By the patient if the sheet has neither."""
    tried = []
    if keys := [key for key in EXAM_KEYS if key in sheet.keys]:
        tried.append(_by_exam(sheet, exams, keys))
    if Key.IMAGE in sheet.keys:
        # Where an exam has several rows, their images tell them apart.
        has_repeats = not tried or tried[0].matched > len(tried[0].rows)
        tried.insert(0 if has_repeats else 1, _by_image(sheet, exams))
    if not tried:
        tried.append(_by_exam(sheet, exams, [Key.PATIENT]))
    best = max(tried, key=lambda matching: matching.matched)
    if not best.matched:
        examples = f"the rows have {best.named_rows()}; " if best.named_rows() else ""
        held = first_few(exam.images[0].source if Key.IMAGE in best.keys else exam.key for exam in exams)
        problem = f"no row matches the results by {' or '.join(best.keys)}: {examples}the results have {held}."
        raise CadError(" ".join([f"{sheet.path}: {problem}", *best.causes()]))
    return best


def _by_exam(sheet: Sheet, exams: Sequence[ExamScores], keys: list[Key]) -> Matching:
    matching, finder = Matching(sheet, exams, keys), ExamFinder(exams)
    exact = []
    for row in sheet.rows:
        fits = [finder.exactly(key, text) for key in keys if (text := sheet.text(row, key))]
        exact.append(min(filter(None, fits), key=len, default=[]))
    taken = {found[0] for found in exact if len(found) == 1}
    for row, found in zip(sheet.rows, exact, strict=True):
        if not found:
            fits = [finder.as_number(key, text) for key in keys if (text := sheet.text(row, key))]
            # An exam that another row names in full is not this row's.
            found = [place for place in next(filter(None, fits), []) if place not in taken]
            matching.as_numbers += len(found) == 1
        matching.add(row, [(place, None) for place in found[:2]])
    return matching


def _by_image(sheet: Sheet, exams: Sequence[ExamScores]) -> Matching:
    matching, names = Matching(sheet, exams, [Key.IMAGE]), [sheet.text(row, Key.IMAGE) for row in sheet.rows]
    found = find_images(filter(None, names), exams, sheet.path.parent)
    for row, name in zip(sheet.rows, names, strict=True):
        matching.add(row, found.get(name, ()))
    return matching


def _lines(rows: Sequence[Row]) -> str:
    return f"line{'s' if len(rows) > 1 else ''} {first_few(str(row.line) for row in rows)}"
