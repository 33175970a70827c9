"""Uses the cores that this process may use. Decoders and OpenCV release the interpreter lock, so threads do."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

# More than this rarely pays, and each holds a full-size image.
_MOST_CORES = 8
# Each waiting item costs memory, and an archive may have a million.
_MOST_AHEAD = 256
_CONTROL_GROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # versions 2 and 1

Item = TypeVar("Item")
Done = TypeVar("Done")
# Wraps the steps, given their number, to show how far they are.
Progress = Callable[[Iterable[Any], int], Iterable[Any]]


def available_cores() -> int:
    """A container's quota counts too: more threads than it allows would only wait for each other."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CONTROL_GROUP / name).read_text() for name in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def useful_cores() -> int:
    return min(available_cores(), _MOST_CORES)


def in_order(futures: Iterable[Any], most_ahead: Callable[[], int]) -> Iterator[Any]:
    """Each future when it is time to wait for it. `futures` starts them as it is read, so few are under way at once."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        while pending and (pending[0].done() or len(pending) >= most_ahead()):
            yield pending.popleft()
    yield from pending


def map_in_threads(
    work: Callable[[Item], Done], items: Sequence[Item], progress: Progress | None = None
) -> Iterator[Done]:
    pool = ThreadPoolExecutor(useful_cores())
    try:
        futures = in_order((pool.submit(work, item) for item in items), lambda: _MOST_AHEAD)
        steps = (future.result() for future in futures)
        yield from progress(steps, len(items)) if progress else steps
    finally:
        # After an error or Ctrl-C, do not work through the rest first.
        pool.shutdown(cancel_futures=True)
