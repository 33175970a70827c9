"""predictions.csv: every subject that an evaluation counted, so that its figures can be checked and compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from cad.datasets.cases import IS_CANCER
from cad.datasets.table import read_table
from cad.evaluation.subjects import Call, Level, Subject, Subjects
from cad.files import csv_table

PREDICTIONS_FILE = "predictions.csv"

_COLUMNS = ("dataset", "level", "name", "side", "patient_number", "outcome", "malignancy", "call")
_LEVELS = {level.value: level for level in Level}
_CALLS = {call.value: call for call in Call}


def write_predictions(by_dataset: Mapping[str, Subjects], by: Sequence[str], folder: Path) -> None:
    # A number stands for each patient, so that the table holds no id.
    numbers: dict[str, int] = {}
    with csv_table(folder / PREDICTIONS_FILE, (*_COLUMNS, *(f"by_{column}" for column in by))) as add_rows:
        for dataset, subjects in by_dataset.items():
            add_rows(
                (
                    *(dataset, level.value, one.name, one.side, numbers.setdefault(one.patient, len(numbers) + 1)),
                    *(int(one.is_cancer), one.malignancy, one.call.value, *map(one.groups.get, by)),
                )
                for level, members in subjects.items()
                for one in members
            )


def read_predictions(folder: Path) -> Subjects:
    """Those of all its data sets together. Where there are several, a name starts with its data set's."""
    rows = read_table(folder / PREDICTIONS_FILE, _COLUMNS)
    has_several = len({row.text("dataset") for row in rows}) > 1
    subjects: Subjects = defaultdict(list)
    for row in rows:
        subject = Subject(
            f"{row.text('dataset')}: {row.text('name')}" if has_several else row.text("name"),
            row.text("side") or None,
            row.text("patient_number"),
            bool(row.choice("outcome", IS_CANCER)),
            row.number("malignancy") if row.text("malignancy") else None,
            row.choice("call", _CALLS),
        )
        subjects[row.choice("level", _LEVELS)].append(subject)
    return subjects
