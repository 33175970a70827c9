"""Reads an Excel workbook's cells as the text that people see in them."""

import io
import re
import zipfile
from datetime import datetime, time
from pathlib import Path
from typing import Any

from cad.errors import CadError, first_line

# A row's number, counted from 1, and its cells.
Record = tuple[int, list[str]]

_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MAX_UNPACKED_MB = 500
_ZEROS = re.compile(r"0+")


def is_workbook(content: bytes) -> bool:
    return content.startswith((_XLSX, _XLS))


def read_sheets(path: Path, content: bytes) -> list[list[Record]]:
    """The rows that are not blank, of each sheet that is not hidden. `path` is for messages."""
    if content.startswith(_XLS):
        raise CadError(f"{path}: an old .xls workbook, or one with a password; save the table as .xlsx or CSV")
    import openpyxl

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > _MAX_UNPACKED_MB * 1e6:
            raise ValueError(f"it unpacks to more than {_MAX_UNPACKED_MB} MB")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        return [_records(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    except Exception as error:  # a damaged file can make the parser raise anything
        raise CadError(f"{path}: cannot read it as an .xlsx workbook: {first_line(error)}") from error


def _records(sheet: Any) -> list[Record]:
    # Some programs state a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    rows = ([_shown(cell) for cell in row] for row in sheet.iter_rows())
    return [(number, cells) for number, cells in enumerate(rows, 1) if any(cells)]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        # A format such as 00000000 is how a sheet keeps the leading zeros of an accession number.
        digits = len(cell.number_format) if _ZEROS.fullmatch(cell.number_format or "") else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)
