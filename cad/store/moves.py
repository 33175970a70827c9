"""Keeps the output folder's files in step with the store, wherever a kill or a full disk stops a run.

A new output is first written to a folder of its own. The transaction that stores its result also notes the moves and
deletions that bring it into place. They are made after the commit, and the next writer makes those that are left.
"""

import os
import shutil
import sqlite3
import uuid
from contextlib import suppress
from pathlib import Path

from cad.files import STATE_FOLDER, make_folder

_INCOMING = f"{STATE_FOLDER}/incoming"


def stage(incoming: Path, content: bytes) -> str:
    """Writes an output that is not yet in its place, and returns its name in the folder `incoming`."""
    name = uuid.uuid4().hex
    (incoming / name).write_bytes(content)
    return name


class Moves:
    """Paths are below the output folder."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self._folder, self._connection = folder, connection
        # One for each writer, so that the workers of a killed run cannot add to the next one's.
        self._incoming = f"{_INCOMING}/{uuid.uuid4().hex}"
        self.incoming = folder / self._incoming

    def start(self) -> None:
        self.finish()
        make_folder(self.incoming)

    def finish(self) -> None:
        self.make()
        shutil.rmtree(self._folder / _INCOMING, ignore_errors=True)

    def bring_in(self, staged: str, target: str) -> None:
        self.move(f"{self._incoming}/{staged}", target)

    def delete(self, path: str) -> None:
        self.move(path, None)

    def move(self, source: str, target: str | None) -> None:
        paths = (os.fsencode(source), target and os.fsencode(target))
        self._connection.execute("INSERT INTO moves (source, target) VALUES (?, ?)", paths)

    def make(self) -> None:
        """Each is struck off at once, since only the latest can safely be made twice."""
        for number, source, target in self._connection.execute("SELECT * FROM moves ORDER BY id").fetchall():
            path = self._folder / os.fsdecode(source)
            if os.path.lexists(path):
                self._make(path, target and self._folder / os.fsdecode(target))
            with self._connection:
                self._connection.execute("DELETE FROM moves WHERE id = ?", (number,))

    def _make(self, source: Path, target: Path | None) -> None:
        if target:
            make_folder(target.parent)
            source.replace(target)
        else:
            source.unlink()
        emptied = source.parent
        with suppress(OSError):
            while emptied not in (self._folder, self.incoming):
                emptied.rmdir()
                emptied = emptied.parent
