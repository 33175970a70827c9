"""Where the shipped files are, and how every output reaches the disk."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds the two folders inside the package; a checkout holds them beside it.
_DATA_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent
SHIPPED_CONFIGS = _DATA_ROOT / "configs"
SHIPPED_WEIGHTS = _DATA_ROOT / "weights"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write that then becomes `path`. A kill or a full disk leaves the old file, never half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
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
