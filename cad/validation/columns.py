"""A column of the sheet as a score, such as a radiologist's BI-RADS category or another product's number."""

import re
from collections import defaultdict
from dataclasses import replace

from cad.datasets.cases import IS_CANCER
from cad.datasets.table import Row, parse_number
from cad.evaluation.subjects import Call, Level, Subject, Subjects
from cad.store.identity import id_hash
from cad.validation.finders import plain_id
from cad.validation.sheet import Key, Sheet

BIRADS_NOTE = "BI-RADS 0 asks for more imaging, so it ranks between 3 and 4. A plain 4 ranks as 4b."

_BIRADS_COLUMN = re.compile(r"bi_?rads")
_SUBCATEGORIES = {"4a": 3.75, "4b": 4.0, "4c": 4.25}
_INCOMPLETE = 3.5
_WORDS = {
    **{word: float(is_cancer) for word, is_cancer in IS_CANCER.items() if is_cancer is not None},
    **{"indeterminate": 0.5, "y": 1.0, "n": 0.0},
    **_SUBCATEGORIES,
}
_MISSING = ("", "na", "n/a", "nan", "#n/a", "-")


def is_birads(column: str) -> bool:
    return bool(_BIRADS_COLUMN.search(column))


def scored_by(column: str, sheet: Sheet, subjects: Subjects) -> Subjects:
    """The same subjects, each with the highest score in its rows. Those without a score are dropped."""
    by_line = {row.line: score for row in sheet.rows if (score := _score(row, column)) is not None}
    scored: Subjects = defaultdict(list)
    for level, members in subjects.items():
        for subject in members:
            if scores := [by_line[line] for line in subject.lines if line in by_line]:
                # A column has no thresholds, so it neither clears nor calls anything.
                scored[level].append(replace(subject, malignancy=max(scores), call=Call.INDETERMINATE))
    return scored


def sheet_subjects(sheet: Sheet) -> Subjects:
    """What the sheet alone tells of exams and breasts, or of images, under the names that results would give them."""
    key = next(iter(sheet.keys))
    rows: dict[tuple[Level, str, str | None], list[Row]] = defaultdict(list)
    for row in sheet.rows:
        if not (name := plain_id(sheet.text(row, key))):
            continue
        name = name if key in (Key.EXAM, Key.IMAGE) else id_hash(name)
        rows[Level.IMAGE if key == Key.IMAGE else Level.EXAM, name, None].append(row)
        for side in sheet.sides(row) if key != Key.IMAGE else ():
            rows[Level.BREAST, name, side].append(row)
    subjects: Subjects = defaultdict(list)
    for (level, name, side_or_none), own in rows.items():
        patient, is_cancer = sheet.text(own[0], Key.PATIENT) or name, any(map(sheet.is_cancer, own))
        lines = tuple(row.line for row in own)
        subjects[level].append(Subject(name, side_or_none, patient, is_cancer, None, Call.NOT_READ, lines=lines))
    return subjects


def _score(row: Row, column: str) -> float | None:
    word = row.keyword(column)
    if word in _MISSING:
        return None
    if word == "0" and is_birads(column):
        return _INCOMPLETE
    if word in _WORDS:
        return _WORDS[word]
    if word.endswith("%") and (percent := parse_number(word[:-1].strip())) is not None:
        return percent / 100
    if (number := parse_number(word)) is None:
        raise row.error(f"{column} is '{row.text(column)}'; expected a number, a BI-RADS category, or yes or no")
    return number
