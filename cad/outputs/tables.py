"""A run's three CSV tables: its findings, its files and its breasts."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cad.files import replacing
from cad.findings import Result

FINDING_COLUMNS = (
    "image",
    "finding",
    "type",
    "x0",
    "y0",
    "x1",
    "y1",
    "confidence",
    "diameter_mm",
    "malignancy",
    "diagnosis",
)
FILE_COLUMNS = (
    "image",
    "status",
    "reason",
    "assessment",
    "malignancy",
    "findings",
    "study",
    "side",
    "view",
    "warnings",
)
BREAST_COLUMNS = ("study", "side", "assessment", "malignancy", "findings", "views", "note", "images")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def csv_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """Yields a function that adds rows. They stream to the disk, so memory does not grow with them."""
    with (
        replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda rows: writer.writerows([_as_text(cell) for cell in row] for row in rows)


def finding_rows(result: Result) -> list[tuple[Any, ...]]:
    return [
        (
            result.source,
            number,
            one.type,
            *one.box,
            one.confidence,
            one.diameter_mm,
            one.malignancy,
            one.diagnosis,
        )
        for number, one in enumerate(result.findings, 1)
    ]


def file_row(result: Result) -> tuple[Any, ...]:
    side, view = (result.image.side, result.image.view) if result.image else (None, None)
    # An empty cell, because 0 findings would read as normal.
    findings = len(result.findings) if result.assessment else None
    outcome = (result.status, result.reason, result.assessment, result.malignancy, findings)
    return (result.source, *outcome, result.study, side, view, "; ".join(result.warnings))


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a file name such as `=cmd.dcm` as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
