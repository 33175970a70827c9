"""Uses the cores that this process may use. Decoders and OpenCV release the interpreter lock, so threads do."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

# More than this rarely pays, and each holds a full-size image.
_MOST_CORES = 8

Item = TypeVar("Item")
Done = TypeVar("Done")
# Wraps the steps, given their number, to show how far they are.
Progress = Callable[[Iterable[Any], int], Iterable[Any]]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def useful_cores() -> int:
    return min(available_cores(), _MOST_CORES)


def map_in_threads(
    work: Callable[[Item], Done], items: Sequence[Item], progress: Progress | None = None
) -> Iterator[Done]:
    pool = ThreadPoolExecutor(useful_cores())
    try:
        steps = pool.map(work, items)
        yield from progress(steps, len(items)) if progress else steps
    finally:
        # After an error or Ctrl-C, do not work through the rest first.
        pool.shutdown(cancel_futures=True)
