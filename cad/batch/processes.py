"""Starts the workers' processes. It imports no library, so that they can load theirs while the command does."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Ctrl-C is the parent's to handle, even while a worker is still importing.
_START = """
import gc, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.set_threshold(50_000)
sys.path[:] = sys.argv[1:]
from cad.batch.workers import serve
serve()
"""
# Each image streams through tens of megabytes. So on Linux they are kept for the next one.
# Huge pages add nothing to that, and a virtual machine can take a second to supply them.
_KEPT_BYTES = 2**27
_ALLOCATOR = {"mmap_threshold": _KEPT_BYTES, "trim_threshold": _KEPT_BYTES}
_ENVIRONMENT = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _ALLOCATOR.items())}

_waiting: list[subprocess.Popen[bytes]] = []


@contextmanager
def started_early(count: int) -> Iterator[None]:
    """Starts `count` processes for `worker_process` to hand out, and ends those that nobody took."""
    _waiting.extend(_new_process() for _ in range(count))
    try:
        yield
    finally:
        while _waiting:
            with _waiting.pop() as process:
                process.kill()


def worker_process() -> subprocess.Popen[bytes]:
    """A process that waits for a worker's first request on its standard input."""
    return _waiting.pop() if _waiting else _new_process()


def _new_process() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", _START, *sys.path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_ENVIRONMENT | os.environ)
