"""What readers made of each image. It belongs to the image's content, so it outlives new weights and new names.

Nothing is ever changed or deleted: each edit adds the image's whole reading as a new revision.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from pydantic import TypeAdapter

from cad.errors import CadError
from cad.files import STATE_FOLDER
from cad.findings import Box, Diagnosis, LesionType, Point, Split

# A change to the tables raises this, and adds a step that converts the format before it.
_FORMAT = 1
_WAIT_SECONDS = 30
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS edits (
    revision INTEGER PRIMARY KEY,
    image TEXT NOT NULL, -- the SHA-256 of its file
    reader TEXT NOT NULL,
    time TEXT NOT NULL,
    action TEXT NOT NULL,
    is_read INTEGER NOT NULL,
    reading TEXT NOT NULL -- JSON: Reading
);
CREATE INDEX IF NOT EXISTS edits_by_image ON edits (image, revision, is_read);
CREATE TABLE IF NOT EXISTS splits (patient TEXT PRIMARY KEY, split TEXT NOT NULL);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


class Conflict(CadError):
    """An edit that was made without seeing a later one."""


class Decision(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"


@dataclass(frozen=True)
class Signature:
    reader: str
    time: str  # ISO 8601, in UTC

    @classmethod
    def now(cls, reader: str) -> "Signature":
        return cls(reader, datetime.now(UTC).isoformat(timespec="seconds"))


@dataclass(frozen=True)
class ReaderMark:
    """A mark that a reader drew or judged. It is whole by itself, since a rerun may replace the tool's finding."""

    id: str
    type: LesionType
    box: Box
    signed: Signature
    decision: Decision = Decision.ACCEPTED
    tool_box: Box | None = None  # of the finding that it began as; None if it was drawn
    pathology: Diagnosis | None = None
    birads: str | None = None
    # These four are a model's, never the reader's.
    outline: tuple[Point, ...] | None = None
    diameter_mm: float | None = None
    malignancy: float | None = None
    weights: str | None = None  # that model's `sha256`


@dataclass(frozen=True)
class Reading:
    marks: tuple[ReaderMark, ...] = ()
    read: Signature | None = None  # None until its exam is marked as read
    was_blind: bool = False  # the tool's marks were hidden until then


@dataclass(frozen=True)
class Revision:
    number: int = 0  # 0 before the first edit
    reading: Reading = Reading()
    signed: Signature | None = None


_READING = TypeAdapter(Reading)


class Edits:
    """The readers' edits in a results folder. Any number of threads and processes may use it at once.

    It has a file of its own, so that a reader never waits for a run, and so that the edits are easy to back up.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / STATE_FOLDER / "edits.sqlite"

    def latest(self, image: str) -> Revision:
        """The present reading of the image with this SHA-256."""
        with self._opened() as connection:
            return _revision(connection, image)

    def earlier(self, image: str, number: int) -> Reading:
        """The image's reading as it stood at a revision."""
        with self._opened() as connection:
            return _revision(connection, image, number).reading

    def read_images(self) -> set[str]:
        """The SHA-256 of every image that is marked as read."""
        with self._opened() as connection:
            # Beside max(), SQLite gives the other columns of that very row.
            rows = connection.execute("SELECT image, is_read, max(revision) FROM edits GROUP BY image")
            return {image for image, is_read, _ in rows if is_read}

    def newest_number(self) -> int:
        """It changes with every edit."""
        with self._opened() as connection:
            return int(connection.execute("SELECT coalesce(max(revision), 0) FROM edits").fetchone()[0])

    def save(self, readings: Mapping[str, Reading], seen: Mapping[str, int], signed: Signature, action: str) -> None:
        """Adds all the readings or none, and returns once they are on the disk.

        Args:
            readings: The new ones, by their image's SHA-256.
            seen: The revision that the reader saw of each of those images. If one is no longer the latest,
                this raises `Conflict`.
            signed: Who made the edit, and when.
            action: What it was, for the record.
        """
        with self._opened(to_write=True) as connection:
            for image, reading in readings.items():
                check_is_latest(_revision(connection, image), seen.get(image))
                row = (
                    image,
                    signed.reader,
                    signed.time,
                    action,
                    bool(reading.read),
                    _READING.dump_json(reading).decode(),
                )
                connection.execute("INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)

    def splits(self) -> dict[str, Split]:
        """The split of every patient who was ever exported."""
        with self._opened() as connection:
            return {patient: Split(split) for patient, split in connection.execute("SELECT * FROM splits")}

    def keep_splits(self, splits: Mapping[str, Split]) -> None:
        with self._opened(to_write=True) as connection:
            connection.executemany("INSERT OR REPLACE INTO splits VALUES (?, ?)", splits.items())

    @contextmanager
    def _opened(self, to_write: bool = False) -> Iterator[sqlite3.Connection]:
        """Only a write makes the file, so that a folder which is read-only can be looked at."""
        try:
            place = self.path if to_write or self.path.exists() else ":memory:"
            with closing(sqlite3.connect(place, _WAIT_SECONDS)) as connection, connection:
                (found,) = connection.execute("PRAGMA user_version").fetchone()
                if found > _FORMAT:
                    raise CadError(f"{self.path}: these edits need a newer release of cad")
                if not found:
                    connection.executescript(_TABLES)
                if to_write:
                    connection.execute("BEGIN IMMEDIATE")
                yield connection
        except sqlite3.DatabaseError as error:
            raise CadError(f"{self.path}: cannot use the readers' edits: {error}") from error


def check_is_latest(latest: Revision, seen: int | None) -> None:
    """Raises `Conflict` unless the reader saw the latest revision."""
    if seen != latest.number:
        who = f" by {latest.signed.reader}" if latest.signed else ""
        raise Conflict(f"this exam was changed elsewhere{who}")


def _revision(connection: sqlite3.Connection, image: str, at_most: int | None = None) -> Revision:
    row = connection.execute(
        "SELECT revision, reading, reader, time FROM edits"
        " WHERE image = ? AND revision <= coalesce(?, revision) ORDER BY revision DESC LIMIT 1",
        (image, at_most),
    ).fetchone()
    return Revision(row[0], _READING.validate_json(row[1]), Signature(*row[2:])) if row else Revision()
