"""Runs the per-image function on an existing Dask cluster whose workers see the same storage."""

import logging
import threading
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from importlib.util import find_spec
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple

from cad.batch.discovery import STATE_FOLDER
from cad.batch.job import Analyser, Job, Outcome, Plan, failed, process, setup_of
from cad.errors import CadError, first_line
from cad.files import write_atomically
from cad.threads import in_order

_JOBS_AHEAD = 8  # per thread of the cluster
_RECOUNT_EVERY = 50  # jobs: workers come and go
_CONNECT_SECONDS = 10

# In a worker: the analyser of the latest runs, by their marker.
_opened: dict[Path, Analyser] = {}
_MOST_OPENED = 2
_opening = threading.Lock()


class Expected(NamedTuple):
    """What a worker must find too, or its results would not be those of a local run."""

    marker: Path  # a file that this run made in the output folder
    setup: str


def process_on_cluster(jobs: Iterable[Job], plan: Plan, analyser: Analyser, address: str) -> Iterator[Outcome]:
    """Outcomes in the order of the jobs. Dask itself repeats the work of a worker that dies."""
    if not find_spec("distributed"):
        raise CadError("--cluster needs more packages: in the project's folder, run `pip install '.[cluster]'`")
    from distributed import Client, KilledWorker

    plan = plan.with_absolute_paths()
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CadError(f"cannot reach a Dask scheduler at {address}: {first_line(error)}") from error
    expected = Expected(plan.output / STATE_FOLDER / f"cluster-{uuid.uuid4().hex}", setup_of(analyser))
    to_submit, to_collect = tee(jobs)
    threads = 0

    def submitted() -> Iterator[Any]:
        nonlocal threads
        for number, job in enumerate(to_submit):
            if number % _RECOUNT_EVERY == 0:
                threads = sum(client.nthreads().values())
                if not threads and not number:
                    logging.getLogger("cad").warning("The cluster has no worker yet; waiting for one.")
            yield client.submit(_process, job, plan, expected, pure=False)

    def outcome_of(future: Any, job: Job) -> Outcome:
        try:
            return future.result()
        except KilledWorker:
            return failed(job, plan, analyser, "every worker that took this file died")
        except CancelledError as error:
            raise CadError("the scheduler was lost; the same command carries on from here") from error
        except ImportError as error:
            raise CadError(f"a worker lacks this release of cad: {first_line(error)}") from error

    try:
        write_atomically(expected.marker, "")
        yield from map(outcome_of, in_order(submitted(), lambda: _JOBS_AHEAD * max(threads, 1)), to_collect)
    finally:
        client.close()
        expected.marker.unlink(missing_ok=True)


def _process(job: Job, plan: Plan, expected: Expected) -> Outcome:
    with _opening:
        if expected.marker not in _opened:
            if not expected.marker.exists():
                raise CadError(f"a worker cannot see {plan.output}: inputs and outputs must be on shared storage")
            analyser = plan.analyser(threads=1)
            if setup_of(analyser) != expected.setup:
                raise CadError("a worker has another release of cad, or other weights or settings")
            _opened[expected.marker] = analyser
            if len(_opened) > _MOST_OPENED:
                del _opened[next(iter(_opened))]
        analyser = _opened[expected.marker]
    return process(job, plan, analyser)
