"""Where the shipped files are, how folders are walked, and how every output reaches the disk."""

import csv
import hashlib
import os
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, TextIO

_PACKAGE = Path(__file__).parent
# A wheel holds the two folders inside the package; a checkout holds them beside it.
_DATA_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent
SHIPPED_CONFIGS = _DATA_ROOT / "configs"
SHIPPED_WEIGHTS = _DATA_ROOT / "weights"

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

# Inside an output folder: the store, and what else is not for the user to open.
STATE_FOLDER = ".cad"

_SAMPLE_BYTES = 16_384
# File systems keep times this coarsely, so a file that is younger could change again and keep its times.
SETTLING_SECONDS = 2


def walk(folder: Path, skip_names: Collection[str] = (), skip_folders: Collection[Path] = ()) -> Iterator[Path]:
    """Every file below a folder, in the order of the names, at any depth.

    Links are followed, and each folder is entered once. A folder that cannot be listed comes out as if it were a
    file, so that reading it fails in plain sight.

    Args:
        folder: Where to start.
        skip_names: Folders of these names are not entered.
        skip_folders: Nor are these, by whichever path they are reached.
    """
    entered = {_folder_identity(path) for path in (folder, *skip_folders) if path.is_dir()}
    waiting = [(folder, True)]
    while waiting:
        path, is_folder = waiting.pop()
        if not is_folder:
            yield path
            continue
        try:
            with os.scandir(path) as listing:
                entries = sorted((entry.name, _is_folder(entry)) for entry in listing)
        except OSError:
            yield path
            continue
        kept = []
        for name, is_folder in entries:
            if is_folder:
                identity = _folder_identity(path / name)
                if name in skip_names or identity in entered:
                    continue
                entered.add(identity)
            kept.append((path / name, is_folder))
        waiting += reversed(kept)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _folder_identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return path
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def file_sha256(path: Path) -> str | None:
    """The hash of a file's bytes, as in `Result.sha256`, or None if it cannot be read."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def stamp_of(path: Path | str) -> str | None:
    """What any writing to a file changes, even if its date is set back. None where that is not certain."""
    # On Windows, st_ctime is the time of the file's creation, and not of its last change.
    if os.name != "posix":
        return None
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path takes longer than the call)
    except OSError:
        return None
    if time.time() - status.st_ctime < SETTLING_SECONDS:
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def fingerprint_of(path: Path) -> str | None:
    """A hash of the size, the start, the middle and the end. Files that share it are only likely to be the same."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # Empty files have nothing but their names to tell them apart.
            digest = hashlib.sha256(str(size).encode() if size else os.fsencode(path.name))
            for start in (0, size // 2, max(size - _SAMPLE_BYTES, 0)):
                file.seek(start)
                digest.update(file.read(_SAMPLE_BYTES))
    except OSError:
        return None
    return digest.hexdigest()[:32]


def location_of(path: Path) -> str:
    """Absolute, and the same by whichever link its folder is reached."""
    return str(Path(os.path.realpath(path.parent), path.name))


def make_folder(path: Path) -> None:
    """With its parents. `Path.mkdir` would call itself once for each, which ends at about a thousand."""
    missing = list(takewhile(lambda folder: not folder.is_dir(), chain([path], path.parents)))
    for folder in reversed(missing):
        folder.mkdir(exist_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write that then becomes `path`. A kill or a full disk leaves the old file, never half of one."""
    make_folder(path.parent)
    # The name depends on the target alone, so the next attempt clears what a kill left behind.
    partial = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def text_file(path: Path) -> Iterator[TextIO]:
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        yield file


@contextmanager
def csv_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """Yields a function that adds rows. They stream to the disk, so memory does not grow with them."""
    with text_file(path) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda rows: writer.writerows([as_text(cell) for cell in row] for row in rows)


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a file name such as `=cmd.dcm` as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
