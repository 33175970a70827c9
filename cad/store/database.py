"""Opens the store's SQLite file. Its tables are those of the .sql files beside this one."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cad.errors import CadError
from cad.files import STATE_FOLDER, make_folder

# A change to the tables raises this, and adds a step to `Writer` that converts the format before it.
FORMAT = 1

_WAIT_SECONDS = 30


def store_path(folder: Path) -> Path:
    return folder / STATE_FOLDER / "store.sqlite"


def connect(folder: Path) -> sqlite3.Connection:
    """A connection to a results folder's store. Readers and the writer never wait for each other."""
    path = store_path(folder).absolute()
    # Reading a write-ahead log takes a further file, which a folder that is read-only cannot get.
    is_frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    with explained(folder):
        address = path.as_uri() + ("?immutable=1" if is_frozen else "")
        connection = sqlite3.connect(address, _WAIT_SECONDS, uri=True, check_same_thread=False)
        connection.execute("PRAGMA synchronous = NORMAL")
        if format_of(connection) > FORMAT:
            connection.close()
            raise CadError(f"{folder}: these results need a newer release of cad")
    return connection


def format_of(connection: sqlite3.Connection) -> int:
    """0 until the tables are made and filled."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def create_tables(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    script = "".join(path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.sql")))
    connection.executescript(f"BEGIN; {script} COMMIT;")


def take_lock(folder: Path) -> sqlite3.Connection:
    """Makes this the folder's one writer, until the lock is closed or the process ends, however it ends."""
    make_folder(folder / STATE_FOLDER)
    with explained(folder):
        # SQLite's lock works on every system, which no call of the standard library does.
        lock = sqlite3.connect(folder / STATE_FOLDER / "lock", timeout=0, check_same_thread=False)
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            lock.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise CadError(f"{folder}: another run is writing to this folder; wait for it, or use another") from error
    return lock


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turns a full disk or a damaged store into one line."""
    try:
        yield
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise
    except sqlite3.DatabaseError as error:
        raise CadError(f"{store_path(folder)}: cannot use the store of results: {error}") from error
