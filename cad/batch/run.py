"""Runs a stage over files and folders, and writes every output."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cad.batch.breasts import Breasts
from cad.batch.discovery import Input, discover
from cad.batch.given_regions import regions_by_input
from cad.batch.job import Job, Outcome, Plan, process
from cad.batch.workers import process_in_workers
from cad.config import choice_of
from cad.errors import CadError, UsageError
from cad.files import csv_table
from cad.findings import Assessment, Format, Result, Stage, Status
from cad.outputs import tables
from cad.pipeline import Pipeline
from cad.stages.regions import Regions, parse_box
from cad.threads import available_cores, useful_cores

PathLike = str | os.PathLike[str]


@dataclass
class Summary:
    total: int
    statuses: Counter[Status] = field(default_factory=Counter)
    assessments: Counter[Assessment] = field(default_factory=Counter)
    resumed: int = 0  # analysed by an earlier run, and not again
    breasts: Breasts = field(default_factory=Breasts)

    @property
    def succeeded(self) -> bool:
        return self.statuses[Status.ANALYSED] > 0 and self.statuses[Status.FAILED] == 0

    def add(self, outcome: Outcome) -> None:
        self.statuses[outcome.result.status] += 1
        if outcome.result.assessment:
            self.assessments[outcome.result.assessment] += 1
        self.resumed += outcome.was_resumed
        self.breasts.add(outcome.result)


def run_batch(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    stage: str = Stage.RUN,
    regions: PathLike | None = None,
    box: str | Sequence[float] | None = None,
    crop: bool = False,
    formats: Sequence[str] | None = None,
    jobs: int | None = None,
    on_result: Callable[[Result, Summary], None] | None = None,
    **pipeline_options: Any,
) -> Summary:
    """What the commands do. `on_result` gets each result in the files' order; other options are `Pipeline`'s."""
    plan = Plan(
        choice_of(Stage, stage),
        Path(output),
        tuple(choice_of(Format, one) for one in formats or Format),
        pipeline_options,
    )
    same_regions = _regions_for_all(plan.stage, regions, box, crop)
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1; got {jobs}")
    pipeline = Pipeline(**pipeline_options)
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    files = discover(paths, plan.output)
    if not files:
        raise CadError(f"{paths[0]}: the folder holds no files")
    own_regions = regions_by_input(Path(regions), files) if regions else {}

    summary = Summary(len(files))
    with ExitStack() as stack:
        outcomes = stack.enter_context(closing(_outcomes(files, own_regions, same_regions, plan, pipeline, jobs)))
        # A single file gets tables only on request, so that it never replaces those of a whole archive.
        has_tables = Format.CSV in plan.formats and (len(files) > 1 or not files[0].was_named or bool(formats))
        if has_tables:
            add_findings = stack.enter_context(csv_table(plan.output / "findings.csv", tables.FINDING_COLUMNS))
            add_files = stack.enter_context(csv_table(plan.output / "files.csv", tables.FILE_COLUMNS))
            add_breasts = stack.enter_context(csv_table(plan.output / "breasts.csv", tables.BREAST_COLUMNS))
        for outcome in outcomes:
            summary.add(outcome)
            if has_tables:
                add_findings(tables.finding_rows(outcome.result))
                add_files([tables.file_row(outcome.result)])
            if on_result:
                on_result(outcome.result, summary)
        if has_tables:
            add_breasts(breast.row() for breast in summary.breasts)
    return summary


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
    files: Sequence[Input],
    own_regions: dict[Input, Regions],
    same_regions: Regions | None,
    plan: Plan,
    pipeline: Pipeline,
    jobs: int | None,
) -> Generator[Outcome, None, None]:
    work = (Job(file, own_regions.get(file, same_regions)) for file in files)
    if len(files) == 1:
        # There is no other file to protect from a crash, and a worker would double the start-up time.
        yield process(next(work), plan, pipeline)
    else:
        count = min(jobs or useful_cores(), len(files))
        yield from process_in_workers(work, plan, pipeline, count, max(1, available_cores() // count))
