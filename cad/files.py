"""Where the shipped files are, and how every output reaches the disk."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds the two folders inside the package; a checkout holds them beside it.
_DATA_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent
SHIPPED_CONFIGS = _DATA_ROOT / "configs"
SHIPPED_WEIGHTS = _DATA_ROOT / "weights"


def write_atomically(path: Path, content: bytes | str) -> None:
    """An interruption or a full disk leaves the old file or the new one, never half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
