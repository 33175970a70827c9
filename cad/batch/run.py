"""Runs a stage over files and folders, and writes every output."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cad.batch.breasts import Breasts, study_and_side
from cad.batch.cluster import process_on_cluster
from cad.batch.discovery import discover
from cad.batch.given_regions import regions_by_input
from cad.batch.job import Analyser, Job, Outcome, Plan, process
from cad.batch.slot import Slot
from cad.batch.workers import process_in_workers
from cad.config.load import choice_of
from cad.errors import CadError, UsageError
from cad.files import csv_table
from cad.findings import DEFAULT_FORMATS, Assessment, DicomObject, Format, OperatingPoint, Preset, Result, Stage, Status
from cad.outputs import tables
from cad.outputs.coco import coco_file
from cad.outputs.report.page import entry, report_page
from cad.pipeline import Pipeline
from cad.stages.regions import Regions, parse_box
from cad.threads import available_cores, useful_cores

PathLike = str | os.PathLike[str]

_PIPELINE_DEFAULTS = (Preset.DEFAULT, OperatingPoint.BALANCED)


@dataclass
class Summary:
    total: int
    statuses: Counter[Status] = field(default_factory=Counter)
    assessments: Counter[Assessment] = field(default_factory=Counter)
    resumed: int = 0  # analysed by an earlier run, and not again
    breasts: Breasts = field(default_factory=Breasts)
    report: Path | None = None

    @property
    def succeeded(self) -> bool:
        return self.statuses[Status.ANALYSED] > 0 and self.statuses[Status.FAILED] == 0

    def add(self, outcome: Outcome, study: str | None, side: str | None) -> None:
        self.statuses[outcome.result.status] += 1
        if outcome.result.assessment:
            self.assessments[outcome.result.assessment] += 1
        self.resumed += outcome.was_resumed
        self.breasts.add(outcome.result, study, side)


def run_batch(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    stage: str = Stage.RUN,
    regions: PathLike | None = None,
    box: str | Sequence[float] | None = None,
    crop: bool = False,
    model: PathLike | None = None,
    formats: Sequence[str] | None = None,
    dicom_objects: Sequence[str] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    on_result: Callable[[Result, Summary], None] | None = None,
    **pipeline_options: Any,
) -> Summary:
    """What the commands do. `on_result` gets each result in the files' order; other options are `Pipeline`'s."""
    chosen = tuple(choice_of(Format, one) for one in formats or DEFAULT_FORMATS)
    objects = dicom_objects or (DicomObject if Format.DICOM in chosen else ())
    kinds = tuple(choice_of(DicomObject, one) for one in objects)
    plan = Plan(
        choice_of(Stage, stage),
        Path(output),
        chosen,
        kinds,
        pipeline_options,
        None if model is None else os.fspath(model),
    )
    if model is not None:
        _check_whole_image_call(plan, has_regions=crop or (regions, box) != (None, None))
    same_regions = _regions_for_all(plan.stage, regions, box, crop) if model is None else None
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1; got {jobs}")
    if jobs and cluster:
        raise UsageError("--jobs counts local workers; with --cluster, the cluster's workers do the work")
    analyser = plan.analyser()
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    files = discover(paths, plan.output)
    if not files:
        raise CadError(f"{paths[0]}: the folder holds no files")
    own_regions = regions_by_input(Path(regions), files) if regions else {}

    summary = Summary(len(files))
    with ExitStack() as stack:
        work = (Job(file, own_regions.get(file, same_regions)) for file in files)
        outcomes = stack.enter_context(closing(_outcomes(work, len(files), plan, analyser, jobs, cluster)))
        # A single file never replaces the tables or the report of a whole archive, unless it is asked to.
        is_single = len(files) == 1 and files[0].was_named
        writers = []
        if Format.CSV in plan.formats and (formats or not is_single):
            writers.append(stack.enter_context(_tables(plan.output, summary.breasts)))
        if Format.COCO in plan.formats:
            writers.append(stack.enter_context(coco_file(plan.output / "coco.json")))
        page = plan.output / (f"{Slot(plan.output, files[0]).name}.report.html" if is_single else "report.html")
        if Format.HTML in plan.formats:
            summary.report = page
            add_entry = stack.enter_context(report_page(page, f"cad {plan.stage}", analyser))
        for outcome in outcomes:
            result = outcome.result
            study, side = study_and_side(result)
            summary.add(outcome, study, side)
            for write in writers:
                write(result)
            if summary.report:
                add_entry(entry(result, outcome.pictures, study, side))
            if on_result:
                on_result(result, summary)
    if is_single and not summary.report and not Slot(plan.output, files[0]).has_pictures:
        # It showed an earlier analysis, whose other outputs were cleared.
        page.unlink(missing_ok=True)
    return summary


@contextmanager
def _tables(output: Path, breasts: Breasts) -> Iterator[Callable[[Result], None]]:
    with (
        csv_table(output / "findings.csv", tables.FINDING_COLUMNS) as add_findings,
        csv_table(output / "files.csv", tables.FILE_COLUMNS) as add_files,
        csv_table(output / "breasts.csv", tables.BREAST_COLUMNS) as add_breasts,
    ):

        def add(result: Result) -> None:
            add_findings(tables.finding_rows(result))
            add_files([tables.file_row(result)])

        yield add
        add_breasts(breast.row() for breast in breasts)


def _check_whole_image_call(plan: Plan, has_regions: bool) -> None:
    if plan.stage != Stage.CLASSIFY:
        raise UsageError('a whole-image model only classifies: give stage="classify"')
    given = [value for name, value in plan.pipeline_options.items() if name not in ("device", "threads")]
    if has_regions or any(value not in (None, *_PIPELINE_DEFAULTS) for value in given):
        raise UsageError("--model classifies whole images: regions and the mammogram pipeline's options do not apply")
    if plan.dicom_objects or Format.COCO in plan.formats:
        raise UsageError("--model marks no lesions, so there is nothing to write as DICOM or COCO")


def _regions_for_all(
    stage: Stage, regions: PathLike | None, box: str | Sequence[float] | None, crop: bool
) -> Regions | None:
    given = (regions is not None) + (box is not None) + crop
    if stage in (Stage.RUN, Stage.DETECT):
        if given:
            raise UsageError(f"{stage} finds its own regions; give them to segment or classify")
    elif given != 1:
        raise UsageError(
            f"`cad {stage}` needs one of --regions, --box or --crop; to find the lesions too, use `cad run`"
        )
    if box is not None:
        return Regions.parse([parse_box(box)], crop=False)
    return Regions(is_crop=True) if crop else None


def _outcomes(
    work: Iterator[Job], total: int, plan: Plan, analyser: Analyser, jobs: int | None, cluster: str | None
) -> Generator[Outcome, None, None]:
    if cluster:
        yield from process_on_cluster(work, plan, analyser, cluster)
    elif total == 1:
        # There is no other file to protect from a crash, and a worker would double the start-up time.
        with ThreadPoolExecutor(1) as beside:
            # Opening the models takes as long as importing pydicom and reading the file. An error comes again on use.
            if isinstance(analyser, Pipeline):
                beside.submit(analyser.models.open, plan.stage)
            outcome = process(next(work), plan, analyser)
        yield outcome
    else:
        count = min(jobs or useful_cores(), total)
        yield from process_in_workers(work, plan, analyser, count, max(1, available_cores() // count))
