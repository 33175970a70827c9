"""All the work for one file, from reading it to drawing its pictures. It runs in a worker or in the caller."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cad.analysis import Analysis
from cad.batch.discovery import Input
from cad.batch.plan import Analyser, Plan
from cad.errors import CadError, ImageError
from cad.files import file_sha256, stamp_of
from cad.findings import Bearing, ModelInfo, Result, Status, Unread
from cad.images.belonging import read_belonging
from cad.images.read import Source, is_image_file, read_scan
from cad.outputs.per_image import render
from cad.outputs.report.pictures import Pictures
from cad.stages.regions import Regions
from cad.store.moves import stage
from cad.store.records import StoredFile

NO_SUCH_FILE = "no such file"


class Desk(NamedTuple):
    """What every job of a session is done with."""

    plan: Plan
    incoming: Path  # where new outputs wait for the store
    setup: str  # what a worker's analyser must have too
    model: ModelInfo


class Job(NamedTuple):
    input: Input
    path: Path  # absolute, since a cluster's workers have another current folder
    file: StoredFile
    regions: Regions | None
    setup: str  # as in `StoredFile`
    is_done: bool  # unless the file's content has changed
    has_outputs: bool = True
    stamp: str | None = None  # the file's, from before anything reads it

    @property
    def is_settled(self) -> bool:
        """Whether the stored result holds, without a look into the file."""
        return self.is_done and self.stamp is not None and self.stamp == self.file.stamp


class Outcome(NamedTuple):
    result: Result
    staged: dict[str, str] | None = None  # its new outputs, as `Writer.put` takes them; None if it gets none at all
    pictures: Pictures | None = None
    keeps_stored: bool = False  # what the store holds of the file stays as it is
    was_resumed: bool = False


def job_for(given: Input, file: StoredFile, regions: Regions | None, desk: Desk) -> Job:
    decisive = regions
    if regions and regions.earlier:
        decisive = replace(regions, earlier=replace(regions.earlier, source="", exam=None, made=None))
    setup = hashlib.sha256(ascii((desk.setup, desk.plan.stage, decisive)).encode()).hexdigest()
    # Skipping is quick and a failure may pass, so only an analysis counts as done.
    is_done = (
        file.result.status == Status.ANALYSED
        and file.setup == setup
        and desk.plan.image_formats <= set(file.formats)
        and has_its_outputs(file, desk.plan.output)
    )
    path = Path(given.path).absolute()
    return Job(given, path, file, regions, setup, is_done, stamp=stamp_of(path))


def lone_job(path: Path) -> Job:
    """For a file that is only to be analysed: it gets no outputs and no place in the store."""
    stand_in = Result(str(path), Status.SKIPPED, maker=read_belonging(path).maker)
    file = StoredFile(0, path.absolute(), path.name, stand_in, is_awaited=True)
    given = Input(str(path), path.name, True, str(file.location))
    return Job(given, file.location, file, None, setup="", is_done=False, has_outputs=False)


def has_its_outputs(file: StoredFile, folder: Path) -> bool:
    # Making a Path takes longer than the look, and a resumed run does little else.
    return all(os.path.isfile(f"{folder}/{file.output_path(output)}") for output in file.outputs)  # noqa: PTH113


def process(job: Job, desk: Desk, analyser: Analyser) -> Outcome:
    stored = job.file.result
    if job.input.is_own_picture():
        return Outcome(_unread(job, desk, Status.SKIPPED, "a picture that cad wrote", Bearing.UNRELATED))
    # A view that has turned into litter, such as an empty file, is a loss to its exam.
    is_known_view = bool(stored.study or job.file.assignment.exam)
    if job.input.may_be_stray() and not is_known_view and not is_image_file(job.path):
        return Outcome(_unread(job, desk, Status.SKIPPED, "not an image file", Bearing.UNRELATED))
    if not os.path.lexists(job.path) and not job.file.is_awaited:
        return Outcome(_unread(job, desk, Status.FAILED, NO_SUCH_FILE), keeps_stored=True)
    if desk.plan.needs_regions and job.regions is None and job.path.exists():
        result = _unread(job, desk, Status.SKIPPED, "no region is given for this image")
        return Outcome(result, keeps_stored=stored.status == Status.ANALYSED and _has_stored_content(job))
    if job.is_settled or (job.is_done and _has_stored_content(job)):
        return resumed(job)
    try:
        analysis = analyser.analyse(_source(job, desk.plan), desk.plan.stage, job.regions)
    except CadError:
        raise
    except Exception as error:  # whatever one file provokes must not end a night's run
        # Its message may quote the header.
        return failed(job, desk, f"unexpected {type(error).__name__}")
    return _drawn(replace(analysis, result=_in_its_exam(analysis.result, job)), job, desk)


def resumed(job: Job) -> Outcome:
    return Outcome(job.file.result, keeps_stored=True, was_resumed=True)


def failed(job: Job, desk: Desk, reason: str) -> Outcome:
    return _drawn(Analysis(_unread(job, desk, Status.FAILED, reason)), job, desk)


def _has_stored_content(job: Job) -> bool:
    return job.file.result.sha256 is not None and file_sha256(job.path) == job.file.result.sha256


def _source(job: Job, plan: Plan) -> Source:
    """The analysis must know a side and a view that only the `--exams` table gives."""
    given = job.file.assignment
    if (given.side or given.view) and plan.whole_image_model is None:
        with suppress(ImageError):  # the analyser will meet it again, and make a result of it
            scan = read_scan(job.path)
            return replace(scan, side=given.side or scan.side, view=given.view or scan.view)
    return job.path


def _unread(job: Job, desk: Desk, status: Status, reason: str, bearing: Bearing = Bearing.MISSED) -> Result:
    return _in_its_exam(Result("", status, reason, model=desk.model, unread=Unread(bearing)), job)


def _in_its_exam(result: Result, job: Job) -> Result:
    """With its name and time, and with what the store knows of a file that could not say it itself."""
    known = job.file.result
    if result.unread and not result.study:
        unread = replace(result.unread, side=result.side or known.side, view=result.view or known.view)
        result = replace(result, study=known.study, unread=unread)
    made = datetime.now(UTC).isoformat(timespec="seconds")
    return job.file.assignment.applied_to(replace(result, source=known.source, maker=known.maker, made=made))


def _drawn(analysis: Analysis, job: Job, desk: Desk) -> Outcome:
    if not job.has_outputs:
        return Outcome(analysis.result)
    plan = desk.plan
    key = hashlib.sha256(f"file {job.file.id}".encode()).hexdigest()[:32]
    rendered = render(analysis, job.path, plan.stage, plan.formats, plan.dicom_objects, key)
    staged = {output: stage(desk.incoming, content) for output, content in rendered.files.items()}
    return Outcome(rendered.result, staged, rendered.pictures)
