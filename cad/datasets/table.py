"""Reads a CSV table as people and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from cad.errors import CadError
from cad.files import FORMULA_STARTS
from cad.findings import Box

BOX_COLUMNS = ("x0", "y0", "x1", "y1")

_SEPARATORS = ",;\t|"
_MAX_ROWS_ABOVE_HEADER = 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]

    def __str__(self) -> str:
        return f"{self.table}, line {self.line}"

    def error(self, problem: str) -> CadError:
        return CadError(f"{self}: {problem}")

    def text(self, column: str) -> str:
        cell = self.cells.get(column, "")
        # Our own tables put an apostrophe before what a spreadsheet would take for a formula.
        return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell

    def required(self, column: str) -> str:
        if not self.text(column):
            raise self.error(f"{column} is empty")
        return self.text(column)

    def path(self, column: str) -> Path:
        return self.table.parent / self.required(column).replace("\\", "/")

    def number(self, column: str) -> float:
        text = self.required(column)
        if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise self.error(f"{column} is '{text}', not a number")
        if re.fullmatch(r"[1-9]\d?,\d{3}", text):
            raise self.error(f"{column} is '{text}', which may be thousands or decimals; write it without the comma")
        return value

    def choice(self, column: str, choices: Mapping[str, Choice], word: str | None = None) -> Choice:
        word = self.text(column) if word is None else word
        if word.lower() not in choices:
            raise self.error(f"{column} is '{word}'; expected one of {', '.join(filter(None, choices))}")
        return choices[word.lower()]

    def box(self) -> Box:
        box = Box(*(self.number(column) for column in BOX_COLUMNS))
        if box.width <= 0 or box.height <= 0:
            raise self.error(f"the box {box} is empty: x0 must be below x1, and y0 below y1")
        return box


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        separator, header_line, columns = _find_header(path, text, required)
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        records = [(reader.line_num, [cell.strip() for cell in record]) for record in reader]
    except OSError as error:
        raise CadError(f"{path}: cannot read the table: {error.strerror}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise CadError(f"{path}: not UTF-8 text; save the table as 'CSV UTF-8'") from error
    rows = []
    for line, cells in records:
        if line <= header_line or not any(cells):
            continue
        row = Row(path, line, dict(zip(columns, cells, strict=False)))
        if any(cells[len(columns) :]):
            raise row.error(f"{len(cells)} cells under {len(columns)} columns; quote cells that hold '{separator}'")
        rows.append(row)
    return rows


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, the header's line number and its column names."""
    candidates = [
        (separator, number, [_column_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])])
        for number, line in enumerate(text.split("\n", _MAX_ROWS_ABOVE_HEADER)[:_MAX_ROWS_ABOVE_HEADER], 1)
        for separator in _SEPARATORS
    ]
    separator, number, columns = max(candidates, key=lambda candidate: len(set(required) & set(candidate[2])))
    if missing := [column for column in required if column not in columns]:
        raise CadError(f"{path}: no column named {', '.join(missing)}; the table needs {', '.join(required)}")
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise CadError(f"{path}: two columns are named {repeated[0]}")
    return separator, number, columns


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').lower())
