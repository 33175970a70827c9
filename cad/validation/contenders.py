"""What the two arguments of `cad compare` name: a results folder, an evaluation, or a column of the sheet."""

from pathlib import Path
from typing import NamedTuple

from cad.datasets.table import column_name
from cad.errors import UsageError
from cad.evaluation.predictions import PREDICTIONS_FILE, read_predictions
from cad.evaluation.subjects import Subjects
from cad.store.results import holds_results
from cad.validation.columns import BIRADS_NOTE, is_birads, scored_by, sheet_subjects
from cad.validation.matching import match
from cad.validation.outcomes import subjects_of
from cad.validation.scores import read_scores
from cad.validation.sheet import Sheet


class Contender(NamedTuple):
    name: str
    subjects: Subjects
    notes: list[str]
    has_calls: bool  # it clears and recalls, besides scoring
    from_sheet: bool  # its subjects know their lines in the sheet


def read_contenders(a: str, b: str, sheet: Sheet | None) -> tuple[Contender, Contender]:
    """A column is read for the subjects of the other argument, if that is a results folder."""
    folders = {name: found for name in (a, b) if (found := _from_folder(name, sheet))}
    matched = next((one.subjects for one in folders.values() if one.from_sheet), None)
    first, second = (folders.get(name) or _from_column(name, sheet, matched) for name in (a, b))
    return first, second


def _from_folder(name: str, sheet: Sheet | None) -> Contender | None:
    folder = Path(name)
    if holds_results(folder):
        if sheet is None:
            raise UsageError(f"{name} holds results, which know no outcomes; give them with --outcomes TABLE")
        matching = match(sheet, read_scores(folder)[0])
        subjects, notes = subjects_of(matching)
        notes = [f"{name}: {note}" for note in (*matching.notes(), *notes)]
        return Contender(name, subjects, notes, has_calls=True, from_sheet=True)
    if (folder / PREDICTIONS_FILE).is_file():
        notes = [f"{name} is an evaluation, and keeps the outcomes that it was made with."] if sheet else []
        return Contender(name, read_predictions(folder), notes, has_calls=True, from_sheet=False)
    return None


def _from_column(name: str, sheet: Sheet | None, subjects: Subjects | None) -> Contender:
    column = column_name(name)
    if sheet is None or column not in sheet.columns:
        columns = f"no column of {sheet.path}: {', '.join(sheet.columns)}" if sheet else "a column needs --outcomes"
        raise UsageError(f"{name} is no results folder, no evaluation with a {PREDICTIONS_FILE}, and {columns}")
    scored = scored_by(column, sheet, subjects or sheet_subjects(sheet))
    return Contender(name, scored, [BIRADS_NOTE] if is_birads(column) else [], has_calls=False, from_sheet=True)
