"""Runs the per-image function on an existing Dask cluster whose workers see the same storage."""

import logging
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib.util import find_spec
from itertools import tee
from pathlib import Path
from typing import Any

from cad.batch import workers
from cad.batch.job import Desk, Job, Outcome, failed
from cad.errors import CadError, MissingExtra, first_line
from cad.threads import in_order

_JOBS_AHEAD = 8  # per thread of the cluster
_RECOUNT_EVERY = 50  # jobs: workers come and go
_CONNECT_SECONDS = 10

# In a Dask worker: its idle child processes, by their run's `Desk.incoming`.
_idle: dict[Path, list[workers.Worker]] = {}
_idle_lock = threading.Lock()


class Cluster:
    """Dask itself repeats the work of a worker that dies."""

    def __init__(self, desk: Desk, address: str) -> None:
        if not find_spec("distributed"):
            raise MissingExtra("--cluster", "cluster")
        from distributed import Client

        self._desk, self._threads = desk, 0
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CadError(f"cannot reach a Dask scheduler at {address}: {first_line(error)}") from error
        logging.getLogger("distributed.client").addFilter(self._is_worth_logging)

    def outcomes(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """In the order of the jobs."""
        to_submit, to_collect = tee(jobs)
        futures = in_order(self._submitted(to_submit), lambda: _JOBS_AHEAD * max(self._threads, 1))
        try:
            yield from map(self._outcome_of, futures, to_collect)
        except CadError:
            raise
        except ImportError as error:
            raise CadError(f"a worker lacks this release of cad: {first_line(error)}") from error
        except Exception as error:  # Dask has no one error for it, and raises a bare Exception too
            if self._is_lost(error):
                raise CadError("the scheduler was lost; the same command carries on from here") from error
            raise

    def close(self) -> None:
        # A worker that cannot be reached now ends its children when the next run comes.
        with suppress(Exception):
            if self._client.status == "running":
                run = self._desk.incoming
                self._client.run(_end_children, run, on_error="ignore", callback_timeout=_CONNECT_SECONDS)
        with suppress(OSError):
            self._client.close()
        logging.getLogger("distributed.client").removeFilter(self._is_worth_logging)

    def _is_lost(self, error: Exception) -> bool:
        from distributed.comm import CommClosedError

        losses = (CancelledError, CommClosedError, ConnectionError)
        return self._client.status != "running" or isinstance(error, losses) or isinstance(error.__cause__, losses)

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        """On losing its scheduler, the client logs tracebacks of what one line of ours then says."""
        return not record.exc_info and self._client.status == "running"

    def _submitted(self, jobs: Iterable[Job]) -> Iterator[Any]:
        for number, job in enumerate(jobs):
            if number % _RECOUNT_EVERY == 0:
                self._threads = sum(self._client.nthreads().values())
                if not self._threads and not number:
                    logging.getLogger("cad").warning("The cluster has no worker yet; waiting for one.")
            # Wrapped, since Dask would search a named tuple's fields for tasks.
            yield self._client.submit(_Task(job, self._desk, workers.SECONDS_PER_FILE), pure=False)

    def _outcome_of(self, future: Any, job: Job) -> Outcome:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            return failed(job, self._desk, "every worker that took this file died")


class _Task:
    """Runs in a Dask worker, which hands the file to a child process: only that can be stopped at the time limit."""

    def __init__(self, job: Job, desk: Desk, seconds: float) -> None:
        self._job, self._desk, self._seconds = job, desk, seconds

    def __call__(self) -> Outcome:
        run = self._desk.incoming
        with _idle_lock:
            child = _idle[run].pop() if _idle.get(run) else None
            ended = [] if child else [other for other in _idle if other != run and not other.is_dir()]
        for other in ended:
            _end_children(other)
        child = child or workers.Worker(self._desk, 1, self._seconds)
        try:
            return child.process(self._job)
        finally:
            with _idle_lock:
                _idle.setdefault(run, []).append(child)


def _end_children(run: Path) -> None:
    with _idle_lock:
        children = _idle.pop(run, [])
    for child in children:
        child.reap()
