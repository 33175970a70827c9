"""Reads a results folder, also while a run writes to it."""

import json
import os
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import cad
from cad.errors import CadError
from cad.exams import Exam
from cad.files import STATE_FOLDER
from cad.findings import Result
from cad.store.database import FORMAT, connect, explained, format_of, store_path
from cad.store.records import ExamRecord, ExamScores, StoredFile

_RECENT_RECORDS = 128


class Results:
    """What all runs into one folder found. Iterating gives each `Exam`, in the order of arrival."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._connection = folder, connection
        # A file's record is read again for its exam, soon after it was read for itself.
        self._parsed = lru_cache(_RECENT_RECORDS)(StoredFile.from_json)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def __iter__(self) -> Iterator[Exam]:
        return (record.exam for record in self.records())

    def __len__(self) -> int:
        settled = self._value("SELECT count(*) FROM exams WHERE NOT is_stale AND scores NOT NULL")
        return int(settled) + sum(1 for _ in self._records("WHERE is_stale"))

    def exam(self, key: str) -> Exam | None:
        """The exam with this value in the tables' `exam` column, if there is one."""
        record = self.record(key)
        return record.exam if record else None

    def images(self) -> Iterator[Result]:
        """The result of every file, also of those that belong to no exam."""
        return (file.result for file in self.files())

    def files(self) -> Iterator[StoredFile]:
        return (file for file in self._files("ORDER BY id") if not file.is_awaited)

    def analysed_hashes(self) -> Iterator[tuple[str, str]]:
        """The exam's key and the `sha256` of each analysed image."""
        return self._rows("SELECT exam, sha256 FROM files WHERE is_analysed AND sha256 NOT NULL")

    def record(self, key: str) -> ExamRecord | None:
        """An exam, with all that is stored of its files."""
        return ExamRecord.of(key, self.files_of(key))

    def records(self) -> Iterator[ExamRecord]:
        return self._records("")

    def files_of(self, key: str) -> list[StoredFile]:
        """Also those that no run has reached yet."""
        return list(self._files("WHERE exam = ? ORDER BY id", key))

    def scores(self) -> Iterator[ExamScores]:
        """Every exam's verdicts and scores, without the time that reading its findings would take."""
        for key, is_stale, text in self._rows("SELECT key, is_stale, scores FROM exams ORDER BY position"):
            if is_stale and (record := self.record(key)):
                yield ExamScores.of(record)
            elif text:
                yield ExamScores.from_json(text)

    def rendered(self, kind: str) -> Iterator[str]:
        """Each exam's part of a table or of the page, except for the exams of `unrendered`."""
        if self.fact("rendered by") == cad.__version__:
            for (text,) in self._rows("SELECT text FROM rendered WHERE kind = ? ORDER BY position", kind):
                yield text

    def unrendered(self) -> Iterator[ExamRecord]:
        """The exams that a run is still at or was killed at, or all of them after an upgrade."""
        return self._records("WHERE is_stale" if self.fact("rendered by") == cad.__version__ else "")

    @property
    def revision(self) -> int:
        """It changes with every write."""
        return int(self.fact("revision", 0))

    @property
    def about(self) -> dict[str, Any]:
        """The latest run's command, release, weights and settings."""
        return dict(self.fact("about", {}))

    def fact(self, name: str, default: Any = None) -> Any:
        text = self._value("SELECT value FROM facts WHERE name = ?", name)
        return default if text is None else json.loads(text)

    def _records(self, condition: str) -> Iterator[ExamRecord]:
        keys = self._rows(f"SELECT key FROM exams {condition} ORDER BY position")
        return filter(None, (self.record(key) for (key,) in keys))

    def _files(self, condition: str, *values: Any) -> Iterator[StoredFile]:
        return (self._parsed(text) for (text,) in self._rows(f"SELECT record FROM files {condition}", *values))

    def _rows(self, query: str, *values: Any) -> Iterator[Any]:
        with explained(self.folder):
            cursor = self._connection.execute(query, values)
            # Not `yield from`, which would close the cursor when the connection may be closed already.
            while row := cursor.fetchone():
                yield row

    def _value(self, query: str, *values: Any) -> Any:
        return next(self._rows(query, *values), (None,))[0]


def holds_results(folder: Path) -> bool:
    return (folder / STATE_FOLDER).is_dir()


def read_results(folder: str | os.PathLike[str]) -> Results:
    """Opens the output folder of `cad run` or `run_batch`.

    Args:
        folder: It may be in use by a run, and may have been written by an earlier release.

    Example:
        >>> with cad.read_results("cad-results") as results:
        ...     recalled = [exam.key for exam in results if exam.assessment == "malignant"]
    """
    folder = Path(folder)
    if not holds_results(folder):
        raise CadError(f"{folder}: not a folder of results: it has no {STATE_FOLDER} folder, which `cad run` writes")
    if store_path(folder).exists():
        connection = connect(folder)
        if format_of(connection) == FORMAT:
            return Results(folder, connection)
        connection.close()
    from cad.store.writer import Writer

    if not os.access(folder / STATE_FOLDER, os.W_OK):
        return Writer(folder, in_memory=True)
    Writer(folder).close()
    return Results(folder, connect(folder))
