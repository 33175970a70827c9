"""Reads a CSV or Excel table as people and spreadsheets save it."""

import codecs
import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from cad.datasets.workbook import Record, is_workbook, read_sheets
from cad.errors import CadError
from cad.files import FORMULA_STARTS
from cad.findings import Box

BOX_COLUMNS = ("x0", "y0", "x1", "y1")

_SEPARATORS = ",;\t|"
_MAX_ROWS_ABOVE_HEADER = 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_WHOLE_NUMBER_WITH_DECIMALS = re.compile(r"(\d+)[.,]0+")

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

    def keyword(self, column: str) -> str:
        """In lower case. pandas saves a column of whole numbers with gaps as `5.0`, which is `5` here."""
        text = self.text(column).lower()
        return whole[1] if (whole := _WHOLE_NUMBER_WITH_DECIMALS.fullmatch(text)) else text

    def required(self, column: str) -> str:
        if not self.text(column):
            raise self.error(f"{column} is empty")
        return self.text(column)

    def path(self, column: str) -> Path:
        return self.table.parent / self.required(column).replace("\\", "/")

    def number(self, column: str) -> float:
        text = self.required(column)
        if (value := parse_number(text)) is None:
            raise self.error(f"{column} is '{text}', not a number")
        if re.fullmatch(r"[1-9]\d?,\d{3}", text):
            raise self.error(f"{column} is '{text}', which may be thousands or decimals; write it without the comma")
        return value

    def choice(self, column: str, choices: Mapping[str, Choice], word: str | None = None) -> Choice:
        key = self.keyword(column) if word is None else word.lower()
        if key not in choices:
            expected = ", ".join(filter(None, choices))
            raise self.error(f"{column} is '{word or self.text(column)}'; expected one of {expected}")
        return choices[key]

    def box(self) -> Box:
        box = Box(*(self.number(column) for column in BOX_COLUMNS))
        if box.width <= 0 or box.height <= 0:
            raise self.error(f"the box {box} is empty: x0 must be below x1, and y0 below y1")
        return box


def read_table(path: Path, required: Sequence[str], one_of: Sequence[str] = ()) -> list[Row]:
    """The rows below the header, without the blank ones. Each row has a cell for every named column.

    Args:
        path: A CSV file or an `.xlsx` workbook, of which the first sheet with these columns is read.
        required: The columns that the table must have, as `column_name` spells them.
        one_of: Columns of which it must have at least one. `name in row.cells` tells which it has.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CadError(f"{path}: cannot read the table: {error.strerror}") from error
    if is_workbook(content):
        sheets = read_sheets(path, content)
        tops = {number: sheet[:_MAX_ROWS_ABOVE_HEADER] for number, sheet in enumerate(sheets)}
        chosen, header = _find_header(path, tops, required, one_of)
        return _rows(path, header, sheets[chosen])
    lines = io.StringIO(_decoded(path, content), newline=None).readlines()
    separator, header = _find_header(path, {one: _top(lines, one) for one in _SEPARATORS}, required, one_of)
    return _rows(path, header, _records(path, lines, separator, header), separator)


def parse_number(text: str) -> float | None:
    """A finite number, with a decimal point or comma."""
    if _NUMBER.fullmatch(text) and math.isfinite(value := float(text.replace(",", "."))):
        return value
    return None


def column_name(cell: str) -> str:
    """A header cell as the rows know it: `Accession Number` is `accession_number`."""
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').lower())


def _decoded(path: Path, content: bytes) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Excel's plain "CSV" is in the Windows code page.
    for encoding in ("utf-16",) if is_utf16 else ("utf-8-sig", "cp1252"):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise CadError(f"{path}: not UTF-8 text; save the table as 'CSV UTF-8' or as .xlsx")


def _top(lines: Sequence[str], separator: str) -> list[Record]:
    """The lines where the header may be. Each is parsed alone, so that a quote in a title does no harm."""
    return [
        (number, next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), []))
        for number, line in enumerate(lines[:_MAX_ROWS_ABOVE_HEADER], 1)
    ]


def _find_header(
    path: Path, tops: Mapping[Choice, Sequence[Record]], required: Sequence[str], one_of: Sequence[str]
) -> tuple[Choice, Record]:
    """The sheet or separator that gives the best header, and that header's line and column names."""
    candidates = [(key, (line, list(map(column_name, cells)))) for key, top in tops.items() for line, cells in top]
    if not candidates:
        raise CadError(f"{path}: the table is empty")

    def fit(columns: Sequence[str]) -> tuple[int, int]:
        found = len(set(required).intersection(columns)) + any(column in columns for column in one_of)
        # A title may be one of the names, but the header is wider.
        return found, sum(map(bool, columns)) if found else 0

    key, (line, columns) = max(candidates, key=lambda candidate: fit(candidate[1][1]))
    if missing := [column for column in required if column not in columns]:
        raise CadError(f"{path}: no column named {', '.join(missing)}; the table needs {', '.join(required)}")
    if one_of and not set(one_of).intersection(columns):
        raise CadError(f"{path}: the table needs one of the columns {', '.join(one_of)}")
    if repeated := [column for column, count in Counter(columns).items() if column and count > 1]:
        raise CadError(f"{path}: two columns are named {repeated[0]}")
    return key, (line, columns)


def _records(path: Path, lines: Sequence[str], separator: str, header: Record) -> Iterator[Record]:
    header_line, columns = header
    reader = csv.reader(islice(lines, header_line, None), delimiter=separator, skipinitialspace=True)
    done = header_line
    try:
        for cells in reader:
            spanned = lines[done : header_line + reader.line_num]
            if len(spanned) > 1 or done + 1 == len(lines):
                _check_quotes(spanned, separator, len(columns))
            yield done + 1, cells
            done += len(spanned)
    except csv.Error as error:
        raise CadError(f"{path}, line {done + 1}: a quote is not closed, or a cell is too long") from error


def _check_quotes(lines: Sequence[str], separator: str, width: int) -> None:
    """A cell may hold line breaks. But after a stray quote, it holds the rows that follow."""
    if len(lines) > 1 and all(line.count(separator) == width - 1 for line in lines):
        raise csv.Error("whole rows inside a cell")
    without_padding = [re.sub(r'" +', '"', line) for line in lines]
    list(csv.reader(without_padding, delimiter=separator, skipinitialspace=True, strict=True))


def _rows(path: Path, header: Record, records: Iterable[Record], separator: str | None = None) -> list[Row]:
    header_line, columns = header
    rows = []
    for line, cells in records:
        cells = [cell.strip() for cell in cells]
        if line <= header_line or not any(cells):
            continue
        cells += [""] * (len(columns) - len(cells))
        row = Row(path, line, dict(zip(columns, cells, strict=False)))
        row.cells.pop("", None)
        # In a workbook, a note beside the table cannot have shifted the row.
        if separator and any(cells[len(columns) :]):
            raise row.error(f"{len(cells)} cells under {len(columns)} columns; quote cells that hold '{separator}'")
        rows.append(row)
    return rows
