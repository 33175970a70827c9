"""Worker processes, each on one file at a time, so that a crash is known to be that file's and costs no other.

They are plain child processes: multiprocessing would run the caller's script again, and its workers outlive a kill.
"""

import os
import pickle
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from typing import Any

import cv2

from cad.batch.job import Desk, Job, Outcome, failed, process, resumed
from cad.batch.plan import Analyser, setup_of
from cad.batch.processes import worker_process
from cad.errors import CadError
from cad.pipeline import Pipeline
from cad.threads import in_order

SECONDS_PER_FILE = 600
_JOBS_AHEAD = 8  # per worker: enough to work past a slow file while the results stay in order


class WorkerDied(Exception):
    pass


class Worker:
    """Its process starts at once, and again after a crash."""

    def __init__(self, desk: Desk, threads: int, seconds_per_file: float) -> None:
        self._desk, self._threads, self._seconds_per_file = desk, threads, seconds_per_file
        self._is_closed = self._is_ready = False
        self._start()

    def get_ready(self, opens_models: bool = False) -> None:
        # One that died while it was idle is not the next file's doing.
        if self._child.poll() is not None and not self._is_closed:
            self.reap()
            self._start()
        if not self._is_ready:
            try:
                self._ask((self._desk, self._threads, opens_models), SECONDS_PER_FILE)
            except WorkerDied as death:
                raise CadError(f"a worker process could not start: it {death}") from death
            self._is_ready = True

    def process(self, job: Job) -> Outcome:
        self.get_ready()
        try:
            return self._ask(job, self._seconds_per_file)
        except WorkerDied as death:
            return failed(job, self._desk, f"the process that read this file {death}")

    def close(self) -> None:
        """Any thread may call it. `reap` must follow when no other thread uses the worker."""
        self._is_closed = True
        self._child.kill()

    def reap(self) -> None:
        self._child.kill()
        with suppress(OSError, ValueError):
            self._child.communicate()

    def _start(self) -> None:
        self._child = worker_process()
        self._is_ready = False

    def _ask(self, request: Any, seconds: float) -> Any:
        child = self._child
        if self._is_closed or not (child.stdin and child.stdout):
            raise CadError("the run was stopped")
        watchdog = threading.Timer(seconds, child.kill)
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
            self.reap()
            raise answer
        return answer


class Workers:
    """A pool that stays warm until it is closed."""

    def __init__(self, desk: Desk, count: int, threads: int) -> None:
        self._workers = [Worker(desk, threads, SECONDS_PER_FILE) for _ in range(count)]
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count)

    def warm_up(self) -> None:
        """Comes before the first job. Otherwise a model is opened when a file first needs it."""
        list(self._threads.map(lambda worker: worker.get_ready(opens_models=True), self._workers))

    def outcomes(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """In the order of the jobs."""
        for future in in_order(map(self._started, jobs), lambda: _JOBS_AHEAD * len(self._workers)):
            yield future.result()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.reap()

    def _started(self, job: Job) -> Future[Outcome]:
        if not job.is_settled:
            return self._threads.submit(self._in_a_worker, job)
        done: Future[Outcome] = Future()
        done.set_result(resumed(job))
        return done

    def _in_a_worker(self, job: Job) -> Outcome:
        worker = self._idle.get()
        try:
            return worker.process(job)
        finally:
            self._idle.put(worker)


class NoWorkers:
    """For a single file: there is no other to protect from a crash, and a worker would double the start-up time."""

    def __init__(self, desk: Desk, analyser: Analyser) -> None:
        self._desk, self._analyser = desk, analyser
        self._opening = _opening_models(analyser, desk)

    def outcomes(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        return (process(job, self._desk, self._analyser) for job in jobs)

    def close(self) -> None:
        self._opening.shutdown()


def serve() -> None:
    """A worker's life. It ends when the pipe from its parent closes."""
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    # Whatever a codec prints must not mix with the answers.
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        try:
            desk, threads, opens_models = pickle.load(sys.stdin.buffer)
            cv2.setNumThreads(threads)
            analyser = _analyser_for(desk, threads)
            if opens_models and isinstance(analyser, Pipeline):
                analyser.models.open(desk.plan.stage)
            elif threads > 1:
                _opening_models(analyser, desk)
            if opens_models and desk.plan.dicom_objects:
                import_module("cad.outputs.dicom.objects")  # highdicom takes most of a second
            pickle.dump(None, answers)
            while True:
                pickle.dump(process(pickle.load(sys.stdin.buffer), desk, analyser), answers)
        except (CadError, OSError) as error:
            pickle.dump(error, answers)


def _opening_models(analyser: Analyser, desk: Desk) -> ThreadPoolExecutor:
    """It takes as long as importing pydicom and reading a file, so it runs beside them. An error comes again on use."""
    beside = ThreadPoolExecutor(1)
    if isinstance(analyser, Pipeline):
        beside.submit(analyser.models.open, desk.plan.stage)
    return beside


def _analyser_for(desk: Desk, threads: int) -> Analyser:
    if not desk.incoming.is_dir():
        raise CadError(f"a worker cannot see {desk.plan.output}: inputs and outputs must be on shared storage")
    analyser = desk.plan.analyser(threads)
    if setup_of(analyser) != desk.setup:
        raise CadError("a worker has another release of cad, or other weights or settings")
    return analyser
