"""A writer's time in an output folder: it takes files in, has them analysed, stores the results and shows them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from itertools import tee
from pathlib import Path
from typing import Self

import cad
from cad.batch.cluster import Cluster
from cad.batch.discovery import Input, discover
from cad.batch.given_exams import ExamTable
from cad.batch.given_regions import RegionSource
from cad.batch.intake import Intake
from cad.batch.job import Desk, Job, Outcome, has_its_outputs, job_for, lone_job
from cad.batch.plan import PathLike, Plan, setup_of
from cad.batch.summary import Summary
from cad.batch.workers import NoWorkers, Workers
from cad.errors import CadError, UsageError
from cad.findings import Format, Result, Status
from cad.outputs.publisher import Publisher
from cad.runtime import check_device_name
from cad.stages.regions import Regions
from cad.store.identity import Identity
from cad.store.records import JSON_ENDING, StoredFile
from cad.store.writer import Writer
from cad.threads import available_cores, useful_cores

OnResult = Callable[[Result, Summary], None]


class Session:
    """Holds the output folder's lock from its first `analyse` until it is closed. Use it from one thread at a time.

    Leaving its `with` block writes the tables and the page, after an error or Ctrl-C too.

    Args:
        plan: What to do with each file.
        jobs: How many worker processes; by default the cores, up to 8.
        cluster: A Dask scheduler's address, to use in their place.
        keep_warm: For many calls of `analyse`: takes the lock and has all workers open their models at once.
    """

    def __init__(
        self, plan: Plan, jobs: int | None = None, cluster: str | None = None, keep_warm: bool = False
    ) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError(f"jobs must be at least 1; got {jobs}")
        if jobs and cluster:
            raise UsageError("--jobs counts local workers; with --cluster, the cluster's workers do the work")
        check_device_name(plan.device)
        self._plan, self._jobs, self._cluster = plan, jobs, cluster
        # The machine that calls a cluster needs no GPU: it only reads the weights' hashes and thresholds.
        self._analyser = plan.analyser(device="cpu" if cluster else None)
        self._closing = ExitStack()
        self._is_open = False
        self._pool: Workers | NoWorkers | Cluster | None = None
        if keep_warm:
            with ExitStack() as on_error:
                on_error.push(self)
                self._open()
                if isinstance(pool := self._start_pool(None), Workers):
                    pool.warm_up()
                on_error.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._closing:
            if self._pool:
                self._pool.close()
            if self._is_open:
                # The first error names the cause.
                with suppress(CadError, OSError) if kind else ExitStack():
                    self.publish()

    def analyse(
        self,
        inputs: Sequence[PathLike],
        on_result: OnResult | None = None,
        regions: RegionSource | None = None,
        exams: PathLike | None = None,
        root: Path | None = None,
    ) -> Summary:
        """Stores each file's result, and writes its own outputs and its exam's DICOM objects.

        Args:
            inputs: Files, and folders to walk.
            on_result: Called with each result and the summary so far, in the files' order.
            regions: For the stages that need them.
            exams: A table of `image, exam, side, view`.
            root: A folder above all inputs, whose tree the outputs mirror; by default the deepest.
        """
        self._open()
        files = discover([Path(path) for path in inputs], self._plan.output, root)
        own_regions, warnings = (regions or RegionSource()).matched_to(files)
        table = ExamTable() if exams is None else ExamTable.read(Path(exams), files)
        summary = Summary(len(files), warnings=warnings + table.warnings, report=self._publisher.report)
        pool = self._start_pool(len(files))

        self._publisher.prepare(table.columns, self._about())
        entered = list(Intake(self._writer, table, self._plan.identifiers).enter(files))
        # For each exam, how many of its files are still to come.
        open_files = Counter(entry.exam for entry in entered)
        pairs = zip(files, entered, strict=True)
        jobs = (self._job(given, entry.id, own_regions.get(given)) for given, entry in pairs)
        to_do, to_store = tee(jobs)
        for outcome, job in zip(pool.outcomes(to_do), to_store, strict=True):
            file = self._stored(job, outcome)
            summary.add(outcome.result, outcome.was_resumed)
            open_files.setdefault(file.exam, 0)
            open_files[job.file.exam] -= 1
            if not open_files[job.file.exam]:
                self._finish(job.file.exam, summary)
                del open_files[job.file.exam]
            if on_result:
                on_result(outcome.result, summary)
        for exam in open_files:  # one that a file joined because it was replaced during the run
            self._finish(exam, summary)
        return summary

    def examine(self, path: Path) -> Result:
        """Analyses one file, and neither draws nor stores anything. With `keep_warm`, any thread may call it."""
        self._open()
        (outcome,) = self._start_pool(1).outcomes([lone_job(path)])
        return outcome.result

    def publish(self) -> None:
        """Writes the tables and the page, which show all that the store holds."""
        self._publisher.publish()

    def exam_files(self, key: str) -> list[Path]:
        """The DICOM objects that an exam and its images have now."""
        objects = self._writer.objects_of(key)
        paths = [file.output_path(output) for file in self._writer.files_of(key) for output in file.outputs]
        return [
            self._plan.output / path for path in (objects.paths if objects else []) + paths if path.endswith(".dcm")
        ]

    def _open(self) -> None:
        if self._is_open:
            return
        self._writer = self._closing.enter_context(closing(Writer(self._plan.output)))
        self._publisher = Publisher(self._writer, self._plan.formats, self._plan.dicom_objects, self._plan.identifiers)
        # A page that is there shows every result, and so needs the pictures of the new ones too.
        plan = replace(self._plan, formats=(*self._plan.formats, *self._publisher.formats)).with_absolute_paths()
        incoming = self._writer.moves.incoming.absolute()
        self._desk = Desk(plan, incoming, setup_of(self._analyser), self._analyser.model)
        self._is_open = True

    def _start_pool(self, files: int | None) -> Workers | NoWorkers | Cluster:
        if self._pool is None:
            if self._cluster:
                self._pool = Cluster(self._desk, self._cluster)
            elif files == 1:
                self._pool = NoWorkers(self._desk, self._analyser)
            else:
                count = self._jobs or useful_cores()
                count = min(count, files or count)
                self._pool = Workers(self._desk, count, max(1, available_cores() // count))
        return self._pool

    def _about(self) -> dict[str, object]:
        model = asdict(self._analyser.model)
        return {
            "title": f"cad {self._plan.stage}",
            "version": cad.__version__,
            "model": model,
            **self._analyser.decisive,
        }

    def _job(self, given: Input, number: int, regions: Regions | None) -> Job:
        return job_for(given, self._writer.file(number), regions, self._desk)

    def _stored(self, job: Job, outcome: Outcome) -> StoredFile:
        if outcome.was_resumed:
            file = replace(job.file, stamp=job.stamp)
        else:
            file = job.file if outcome.keeps_stored else _with_outcome(job, outcome, self._desk.plan)
        if file != job.file or not outcome.keeps_stored:
            with self._writer.transaction():
                self._writer.put(job.file, file, outcome.staged)
        return file

    def _finish(self, key: str, summary: Summary) -> None:
        exam, warnings = self._publisher.finish_exam(key)
        summary.warnings += warnings
        if exam:
            summary.add_exam(exam)


def _with_outcome(job: Job, outcome: Outcome, plan: Plan) -> StoredFile:
    """Earlier outputs in other formats stay if they show the same analysis. Otherwise they would mislead."""
    earlier, result = job.file, outcome.result
    outputs, formats, pictures = list(outcome.staged or ()), plan.image_formats, outcome.pictures
    if outcome.staged is not None and (Format.JSON in plan.formats or JSON_ENDING in earlier.outputs):
        outputs.append(JSON_ENDING)
    # A format that an input cannot give adds a warning to the same analysis.
    if earlier.setup == job.setup and replace(earlier.result, warnings=result.warnings) == result:
        result = replace(result, made=earlier.result.made)
        outputs += [output for output in earlier.outputs if (plan.output / earlier.output_path(output)).is_file()]
        formats |= set(earlier.formats) if has_its_outputs(earlier, plan.output) else set()
        pictures = pictures or earlier.pictures
    return replace(
        earlier,
        result=result,
        is_awaited=False,
        stamp=job.stamp if result.status == Status.ANALYSED else None,
        setup=job.setup,
        stage=plan.stage,
        formats=tuple(sorted(formats)),
        outputs=tuple(sorted(set(outputs))),
        pictures=pictures,
        # It was replaced after its header was read.
        identity=earlier.identity if result.study == earlier.result.study else Identity(),
    )
