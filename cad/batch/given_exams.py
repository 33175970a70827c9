"""`--exams`: which exam, side and view each input is, for files whose headers do not say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cad.batch.discovery import Input, InputFinder, existing_path, path_parts
from cad.datasets.cases import SIDES
from cad.datasets.table import Row, read_table
from cad.errors import CadError, first_few
from cad.files import location_of
from cad.store.records import Assignment

_OWN_COLUMNS = ("image", "exam", "side", "view")


@dataclass(frozen=True)
class Absent:
    """A row whose image is not among the inputs, though another image of its exam is."""

    written: str
    location: str  # where it is, or else where the table says that it is
    assignment: Assignment


@dataclass(frozen=True)
class ExamTable:
    assignments: dict[Input, Assignment] = field(default_factory=dict)
    absent: list[Absent] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # the further ones
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, inputs: Sequence[Input]) -> "ExamTable":
        # It imports pydicom, which a run without a table need not wait for.
        from cad.images.dicom_header import VIEW_CODES

        finder, bases = InputFinder(path, inputs), [path.parent, Path()]
        rows = read_table(path, ("image", "exam"))
        assignments: dict[Input, Assignment] = {}
        unmatched = []
        for row in rows:
            assignment, named = _assignment(row), finder.find(row.required("image"), bases)
            for given in named:
                if assignments.setdefault(given, assignment) != assignment:
                    raise row.error(f"'{row.text('image')}' has an earlier row that says otherwise")
            if not named:
                unmatched.append((row.text("image"), assignment))
        if not assignments:
            raise CadError(f"{path}: none of its rows names one of the inputs")

        exams = {assignment.exam for assignment in assignments.values()} - {None}
        absent = [
            Absent(
                written, location_of(existing_path(written, bases) or path.parent.joinpath(*path_parts(written))), one
            )
            for written, one in unmatched
            if one.exam in exams
        ]
        names = [written for written, _ in unmatched]
        warnings = [f"{path}: {len(names)} of its rows match no input: {first_few(names)}"] if names else []
        if unknown := sorted({one.view for one in assignments.values() if one.view and one.view not in VIEW_CODES}):
            warnings.append(f"{path}: these views are none of {', '.join(VIEW_CODES)}: {first_few(unknown)}")
        return cls(assignments, absent, [name for name in rows[0].cells if name not in _OWN_COLUMNS], warnings)


def _assignment(row: Row) -> Assignment:
    side = row.choice("side", SIDES) if row.text("side") else None
    further = {column: row.text(column) for column in row.cells if column not in _OWN_COLUMNS}
    # pandas saves exam 101 as 101.0 if the column has a gap.
    exam = row.keyword("exam") if row.keyword("exam").isdigit() else row.text("exam")
    return Assignment(exam or None, side, row.text("view").upper() or None, further)
