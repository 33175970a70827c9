"""Worker processes, each on one file at a time, so that a crash is known to be that file's and costs no other.

They are plain child processes: multiprocessing would run the caller's script again, and its workers outlive a kill.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import cv2

from cad.batch.job import Analyser, Job, Outcome, Plan, failed, process
from cad.errors import CadError
from cad.threads import in_order

_SECONDS_PER_FILE = 600
_JOBS_AHEAD = 8  # per worker: enough to work past a slow file while the results stay in order
# Ctrl-C is the parent's to handle, even while a worker is still importing.
_START = """
import gc, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.set_threshold(50_000)
sys.path[:] = sys.argv[1:]
from cad.batch.workers import serve
serve()
"""
# Huge pages, where Linux gives them on request: the detector's first layers stream through tens of megabytes.
_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class WorkerDied(Exception):
    pass


class Worker:
    def __init__(self, plan: Plan, threads: int) -> None:
        self._plan, self._threads = plan, threads
        self._child: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def process(self, job: Job) -> Outcome:
        if self._child is None and not self._is_closed:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_ENVIRONMENT | os.environ,
            )
            try:
                self._ask((self._plan, self._threads))
            except WorkerDied as death:
                raise CadError(f"a worker process could not start: it {death}") from death
        return self._ask(job)

    def close(self) -> None:
        self._is_closed = True
        if child := self._child:
            child.kill()

    def reap(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            with suppress(OSError, ValueError):
                child.communicate()

    def _ask(self, request: Any) -> Any:
        child = self._child
        if self._is_closed or not (child and child.stdin and child.stdout):
            raise CadError("the run was stopped")
        watchdog = threading.Timer(_SECONDS_PER_FILE, child.kill)
        watchdog.start()
        try:
            pickle.dump(request, child.stdin)
            child.stdin.flush()
            answer = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self.reap()
            if self._is_closed:
                raise CadError("the run was stopped") from error
            raise WorkerDied(f"crashed, hung or ran out of memory (exit status {child.returncode})") from error
        finally:
            watchdog.cancel()
        if isinstance(answer, Exception):
            raise answer
        return answer


def process_in_workers(
    jobs: Iterable[Job], plan: Plan, analyser: Analyser, count: int, threads: int
) -> Iterator[Outcome]:
    """Outcomes in the order of the jobs."""
    workers = [Worker(plan, threads) for _ in range(count)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def in_a_worker(job: Job) -> Outcome:
        worker = idle.get()
        try:
            return worker.process(job)
        except WorkerDied as death:
            return failed(job, plan, analyser, f"the process that read this file {death}")
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(count)
    try:
        for future in in_order((pool.submit(in_a_worker, job) for job in jobs), lambda: _JOBS_AHEAD * count):
            yield future.result()
    finally:
        for worker in workers:
            worker.close()
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.reap()


def serve() -> None:
    """A worker's life. It ends when the pipe from its parent closes."""
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    # Whatever a codec prints must not mix with the answers.
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        try:
            plan, threads = pickle.load(sys.stdin.buffer)
            cv2.setNumThreads(threads)
            analyser = plan.analyser(threads)
            pickle.dump(None, answers)
            while True:
                pickle.dump(process(pickle.load(sys.stdin.buffer), plan, analyser), answers)
        except (CadError, OSError) as error:
            pickle.dump(error, answers)
