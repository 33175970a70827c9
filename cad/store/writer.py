"""Changes the store. A folder has one writer at a time."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import cad
from cad.files import stamp_of
from cad.findings import Result, Status
from cad.store.database import FORMAT, connect, create_tables, explained, format_of, take_lock
from cad.store.identity import Identity
from cad.store.moves import Moves, stage
from cad.store.records import JSON_ENDING, Assignment, Entry, ExamObjects, ExamRecord, ExamScores, StoredFile
from cad.store.release_0_3 import files_of_release_0_3, summaries_of_release_0_3
from cad.store.results import Results

# Gives an exam's part of each table and of the page, by kind. Files such as reports come without a record.
Render = Callable[[Sequence[StoredFile], ExamRecord | None], Mapping[str, str]]

# File systems allow 255 bytes in a name and about 4,000 in a path, and the outputs add their endings.
_LONGEST_NAME, _LONGEST_PATH = 220, 1000
_TAKEN_NAMES = ("coco",)


class Writer(Results):
    """Takes the folder's lock, or raises `CadError` at once. Change the store only inside `transaction`.

    Args:
        folder: The output folder. It is made, or taken over from release 0.3, if need be.
        in_memory: Leaves the folder as it is. It is how a folder of release 0.3 is read without the right to write.
    """

    def __init__(self, folder: Path, in_memory: bool = False) -> None:
        with ExitStack() as stack, explained(folder):
            if not in_memory:
                stack.enter_context(closing(take_lock(folder)))
            connection = sqlite3.connect(":memory:", check_same_thread=False) if in_memory else connect(folder)
            super().__init__(folder, stack.enter_context(closing(connection)))
            create_tables(connection)
            self.moves = Moves(folder, connection)
            if not in_memory:
                self.moves.start()
                stack.callback(self.moves.finish)
            if not format_of(connection):
                self._take_over()
            self._closing = stack.pop_all()

    def close(self) -> None:
        with explained(self.folder):
            self._closing.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All changes inside it happen or none, and the output folder's files follow."""
        with explained(self.folder):
            with self._connection:
                self._execute("BEGIN IMMEDIATE")
                self.set_fact("revision", self.revision + 1)
                yield
            self.moves.make()

    def set_fact(self, name: str, value: Any) -> None:
        self._execute("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    # Files

    def file(self, number: int) -> StoredFile:
        return next(self._files("WHERE id = ?", number))

    def file_at(self, location: Path) -> StoredFile | None:
        return next(self._files("WHERE location = ?", os.fsencode(location)), None)

    def untouched_at(self, location: str, source: str) -> Entry | None:
        """The file there, if it has kept its stamp and is stored under `source`. Its record is not parsed."""
        query = "SELECT id, exam, json_extract(record, '$.stamp', '$.result.source') FROM files WHERE location = ?"
        for number, exam, stored in self._rows(query, os.fsencode(location)):
            stamp = stamp_of(location)
            if stamp and json.loads(stored) == [stamp, source]:
                return Entry(number, exam)
        return None

    def files_with(self, fingerprint: str | None, sha256: str | None, up_to_id: int) -> list[StoredFile]:
        """Those that were stored with both of these values."""
        return list(self._files("WHERE fingerprint IS ? AND sha256 IS ? AND id <= ?", fingerprint, sha256, up_to_id))

    def has_hashed_file(self, fingerprint: str | None) -> bool:
        return bool(self._value("SELECT 1 FROM files WHERE fingerprint IS ? AND sha256 NOT NULL", fingerprint))

    def is_exam_of_another(self, key: str, number: int) -> bool:
        return bool(self._value("SELECT 1 FROM files WHERE exam = ? AND id != ?", key, number))

    def new_id(self) -> int:
        """Never one that was used before, since it also names a file's pictures."""
        self.set_fact("last id", number := self.fact("last id", 0) + 1)
        return int(number)

    def free_name(self, wanted: str, number: int) -> str:
        """`wanted`, or with the file's id added if it is too long or names the outputs of another file."""
        path = PurePath(wanted)
        is_short = len(os.fsencode(wanted)) <= _LONGEST_PATH
        fits = is_short and len(os.fsencode(path.name)) <= _LONGEST_NAME and wanted.lower() not in _TAKEN_NAMES
        name = wanted if fits else str((path.parent if is_short else PurePath()) / f"{path.name[:50]}~{number}")
        while self._value("SELECT id FROM files WHERE folded_name = ?", _folded(name)) not in (None, number):
            name += f"~{number}"
        return name

    def put(self, earlier: StoredFile | None, file: StoredFile, staged: Mapping[str, str] | None = None) -> None:
        """Stores a file, and brings its outputs in line: the JSON is written, and those no longer listed go.

        Args:
            earlier: What is stored under its id now.
            file: What is to be stored.
            staged: New outputs: their names in `moves.incoming`, by their entry in `file.outputs`.
        """
        staged = dict(staged or {})
        if JSON_ENDING in file.outputs and not (earlier and self._has_json_of(earlier, file.result)):
            staged[JSON_ENDING] = stage(self.moves.incoming, f"{file.result.to_json()}\n".encode())
        if earlier:
            self._carry_outputs(earlier, file)
        for output, name in staged.items():
            self.moves.bring_in(name, file.output_path(output))
        if file != earlier:
            self._store(file)
            if earlier and earlier.exam != file.exam:
                self._outdate(earlier.exam)

    def forget(self, file: StoredFile) -> None:
        """Removes a file's result and outputs."""
        for output in file.outputs:
            self.moves.delete(file.output_path(output))
        self._execute("DELETE FROM files WHERE id = ?", file.id)
        self._outdate(file.exam)

    def add_results(
        self,
        results: Iterable[Result],
        identities: Mapping[str, Identity] | None = None,
        columns: Mapping[str, dict[str, str]] | None = None,
    ) -> None:
        """Stores results that no batch made, without outputs. It is a transaction of its own.

        Args:
            results: Each `source` must be new to the store.
            identities: Whose each is, by `source`.
            columns: Further cells for the tables, by `source`.
        """
        with self.transaction():
            for result in results:
                number, source = self.new_id(), result.source
                identity = (identities or {}).get(source, Identity())
                assignment = Assignment(columns=(columns or {}).get(source, {}))
                name = self.free_name(PurePath(source).name, number)
                file = StoredFile(number, Path(source).absolute(), name, result)
                self._store(replace(file, identity=identity, assignment=assignment))
            for key in self.stale_exams():
                self.settle(key, None)

    # Exams

    def stale_exams(self) -> list[str]:
        return [key for (key,) in self._rows("SELECT key FROM exams WHERE is_stale ORDER BY position")]

    def render_as(self, layout: Any) -> None:
        """Drops what was rendered by another release, or for another `layout` of the tables."""
        if [self.fact("rendered by"), self.fact("layout")] != [cad.__version__, layout]:
            self._execute("DELETE FROM rendered")
            self._execute("UPDATE exams SET is_stale = 1")
            self._withdraw()
            self.set_fact("rendered by", cad.__version__)
            self.set_fact("layout", layout)

    def settle(self, key: str, render: Render | None) -> ExamRecord | None:
        """Derives an exam from its files, and keeps what was derived if they have changed."""
        files = self.files_of(key)
        record = ExamRecord.of(key, files)
        position = self._value("SELECT position FROM exams WHERE key = ? AND is_stale", key)
        if position is None:
            return record
        scores = ExamScores.of(record).to_json() if record else None
        self._execute("UPDATE exams SET is_stale = 0, scores = ? WHERE position = ?", scores, position)
        if render is None:
            self.set_fact("rendered by", None)  # so the next run renders all
            return record
        for kind, text in render([file for file in files if not file.is_awaited], record).items():
            self._execute("INSERT INTO rendered VALUES (?, ?, ?)", position, kind, text)
        return record

    def drop_if_empty(self, key: str) -> None:
        self._execute("DELETE FROM exams WHERE key = ?1 AND NOT EXISTS (SELECT 1 FROM files WHERE exam = ?1)", key)

    def objects_of(self, key: str) -> ExamObjects | None:
        text = self._value("SELECT objects FROM exams WHERE key = ?", key)
        return ExamObjects(*json.loads(text)) if text else None

    def set_objects(self, key: str, objects: ExamObjects | None) -> None:
        self._execute("UPDATE exams SET objects = ? WHERE key = ?", objects and json.dumps(objects), key)

    def _has_json_of(self, file: StoredFile, result: Result) -> bool:
        is_same = (file.result, file.result.made) == (result, result.made)
        return is_same and JSON_ENDING in file.outputs and (self.folder / file.output_path(JSON_ENDING)).exists()

    def _carry_outputs(self, earlier: StoredFile, file: StoredFile) -> None:
        for output in earlier.outputs:
            if output not in file.outputs:
                self.moves.delete(earlier.output_path(output))
            elif earlier.output_path(output) != file.output_path(output):
                self.moves.move(earlier.output_path(output), file.output_path(output))

    def _store(self, file: StoredFile) -> None:
        keys = (os.fsencode(file.location), _folded(file.name), file.exam, file.fingerprint, file.result.sha256)
        self._execute("DELETE FROM files WHERE id = ?", file.id)
        is_analysed = file.result.status == Status.ANALYSED
        self._execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", file.id, *keys, is_analysed, file.to_json())
        self._outdate(file.exam)

    def _outdate(self, key: str) -> None:
        upsert = "INSERT INTO exams (key, is_stale) VALUES (?, 1) ON CONFLICT DO UPDATE SET is_stale = 1, scores = NULL"
        self._execute(upsert, key)
        removal = "DELETE FROM rendered WHERE position = (SELECT position FROM exams WHERE key = ?)"
        if self._execute(removal, key).rowcount:
            self._withdraw()

    def _withdraw(self) -> None:
        """The tables and the page go until they are written again, so that a kill never leaves them wrong."""
        if published := self.fact("published"):
            for name in published:
                self.moves.delete(name)
            self.set_fact("published", [])

    def _take_over(self) -> None:
        with self.transaction():
            for file in files_of_release_0_3(self.folder):
                self._adopt(file)
            self.set_fact("published", summaries_of_release_0_3(self.folder) if self.fact("last id") else [])
            for key in self.stale_exams():
                self.settle(key, None)
            self._execute(f"PRAGMA user_version = {FORMAT}")

    def _adopt(self, file: StoredFile) -> None:
        earlier = self.file_at(file.location)
        if earlier and not (file.outputs or file.result.sha256):
            return
        if earlier:
            # The outputs under its other name stay its own, to go when the result changes.
            file = replace(file, outputs=(*file.outputs, *(f"./{earlier.output_path(one)}" for one in earlier.outputs)))
            self._outdate(earlier.exam)
        number = earlier.id if earlier else self.new_id()
        if not file.result.study and self.is_exam_of_another(file.exam, number):
            file = replace(file, result=Assignment().applied_to(replace(file.result, source=str(file.location))))
        self._store(replace(file, id=number, name=self.free_name(file.name, number)))

    def _execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)


def _folded(name: str) -> bytes:
    return os.fsencode(name.lower())
