"""The sheet of outcomes: which of its columns mean what, and what each row says."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from cad.datasets.cases import IS_CANCER, SIDES
from cad.datasets.table import Row, column_name, read_table
from cad.errors import CadError


class Key(StrEnum):
    """What a row can be matched by."""

    EXAM = "exam"
    STUDY = "study UID"
    ACCESSION = "accession number"
    IMAGE = "image"
    PATIENT = "patient"


EXAM_KEYS: tuple[Key, ...] = (Key.EXAM, Key.STUDY, Key.ACCESSION)

_KEY_COLUMNS = {
    Key.EXAM: ("exam", "exam_id"),
    Key.STUDY: ("study_uid", "study_instance_uid", "studyinstanceuid", "studyuid", "study", "study_id"),
    Key.ACCESSION: ("accession", "accession_number", "accessionnumber", "accession_no", "accession_no."),
    Key.IMAGE: ("image", "file", "file_name", "filename", "path"),
    Key.PATIENT: ("patient", "patient_id", "patientid"),
}
_OUTCOME_COLUMNS = ("outcome", "cancer", "label", "malignant", "pathology", "truth", "diagnosis")
_SIDE_COLUMNS = ("side", "laterality", "breast")

_OUTCOMES = {**IS_CANCER, "y": True, "n": False}
_SIDES: dict[str, tuple[str, ...]] = {
    **{word: (side,) for word, side in SIDES.items()},
    **dict.fromkeys(("both", "bilateral", "b"), ("L", "R")),
    **dict.fromkeys(("", "none", "n/a", "na", "-"), ()),
}


@dataclass(frozen=True)
class Sheet:
    path: Path
    rows: Sequence[Row]  # those with an outcome
    without_outcome: int
    keys: dict[Key, str]  # the column of each key that it has
    outcome_column: str
    side_column: str | None

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0].cells)

    def is_cancer(self, row: Row) -> bool:
        return bool(row.choice(self.outcome_column, _OUTCOMES))

    def sides(self, row: Row) -> tuple[str, ...]:
        """The breasts that the row is about. None means the whole exam."""
        return row.choice(self.side_column, _SIDES) if self.side_column else ()

    def text(self, row: Row, key: Key) -> str:
        return row.text(self.keys[key]) if key in self.keys else ""


def read_sheet(path: Path, outcome_column: str | None = None) -> Sheet:
    """Every outcome and side is checked, so a typing error stops the run even in a row that matches nothing.

    Args:
        path: A CSV file or an `.xlsx` workbook.
        outcome_column: The column of the outcomes, if it has none of the usual names.
    """
    named = [column_name(outcome_column)] if outcome_column else []
    rows = read_table(path, named, [column for columns in _KEY_COLUMNS.values() for column in columns])
    if not rows:
        raise CadError(f"{path}: the table has no rows")

    def first_of(columns: Sequence[str]) -> str | None:
        return next((column for column in columns if column in rows[0].cells), None)

    if not (outcome := first_of(named or _OUTCOME_COLUMNS)):
        raise CadError(f"{path}: no column named {', '.join(_OUTCOME_COLUMNS)}; name the outcomes' column with --label")
    known = [row for row in rows if row.choice(outcome, _OUTCOMES) is not None]
    if not known:
        raise CadError(f"{path}: the column {outcome} is empty")
    keys = {key: column for key, columns in _KEY_COLUMNS.items() if (column := first_of(columns))}
    sheet = Sheet(path, known, len(rows) - len(known), keys, outcome, first_of(_SIDE_COLUMNS))
    for row in known:
        sheet.sides(row)
    return sheet
