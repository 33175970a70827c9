"""All the work for one file, from reading it to writing its outputs. It runs in a worker or in the caller."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cad
from cad.analysis import Analysis
from cad.batch.discovery import Input
from cad.batch.slot import Options, Slot
from cad.errors import CadError, first_line
from cad.findings import DicomObject, Format, Result, Stage, Status
from cad.images.read import is_image_file
from cad.outputs.per_image import render
from cad.outputs.report.pictures import Pictures
from cad.pipeline import Pipeline
from cad.stages.regions import Regions
from cad.whole_image import WholeImageClassifier

Analyser = Pipeline | WholeImageClassifier


@dataclass(frozen=True)
class Plan:
    """What is the same for every file of a run."""

    stage: Stage
    output: Path
    formats: tuple[Format, ...]
    dicom_objects: tuple[DicomObject, ...]
    pipeline_options: dict[str, Any]
    whole_image_model: str | None = None

    def analyser(self, threads: int | None = None) -> Analyser:
        if self.whole_image_model:
            return WholeImageClassifier(self.whole_image_model, threads, self.pipeline_options.get("device", "cpu"))
        return Pipeline(**{"threads": threads, **self.pipeline_options})

    def with_absolute_paths(self) -> "Plan":
        """For workers with another current folder."""
        paths = {
            key: Path(path).absolute() for key in ("weights", "config") if (path := self.pipeline_options.get(key))
        }
        model = self.whole_image_model
        return replace(
            self,
            output=self.output.absolute(),
            pipeline_options=self.pipeline_options | paths,
            whole_image_model=str(Path(model).absolute()) if model and Path(model).is_dir() else model,
        )


class Job(NamedTuple):
    input: Input
    regions: Regions | None


class Outcome(NamedTuple):
    result: Result
    pictures: Pictures | None = None
    was_resumed: bool = False


def setup_of(analyser: Analyser) -> str:
    """Two analysers with the same setup give the same results."""
    return repr((cad.__version__, analyser.model, analyser.decisive))


def process(job: Job, plan: Plan, analyser: Analyser) -> Outcome:
    given = job.input
    if reason := _reason_to_pass_over(job, plan):
        return Outcome(Result(given.path, Status.SKIPPED, reason, model=analyser.model))
    slot, options = Slot(plan.output, given), _options(job, plan, analyser)
    if finished := slot.finished(options):
        return Outcome(replace(finished.result, source=given.path), finished.pictures, was_resumed=True)
    try:
        analysis = analyser.analyse(given.location, plan.stage, job.regions)
    except CadError:
        raise
    except Exception as error:  # whatever one file provokes must not end a night's run
        return failed(job, plan, analyser, f"unexpected {type(error).__name__}: {first_line(error)}")
    return _written(analysis, given, slot, plan, options)


def failed(job: Job, plan: Plan, analyser: Analyser, reason: str) -> Outcome:
    result = Result(job.input.path, Status.FAILED, reason, model=analyser.model)
    return _written(Analysis(result), job.input, Slot(plan.output, job.input), plan, None)


def _written(analysis: Analysis, given: Input, slot: Slot, plan: Plan, options: Options | None) -> Outcome:
    analysis = replace(analysis, result=replace(analysis.result, source=given.path))
    rendered = render(analysis, given.location, plan.stage, plan.formats, plan.dicom_objects, slot.key)
    slot.write(rendered, options)
    return Outcome(rendered.result, rendered.pictures)


def _reason_to_pass_over(job: Job, plan: Plan) -> str | None:
    """For files that get a row in the table but no outputs of their own."""
    if job.input.is_own_picture():
        return "a picture that cad wrote"
    if job.input.may_be_stray() and not is_image_file(job.input.location):
        return "not an image file"
    needs_regions = plan.stage in (Stage.SEGMENT, Stage.CLASSIFY) and not plan.whole_image_model
    if needs_regions and job.regions is None and job.input.location.exists():
        return "no region is given for this image"
    return None


def _options(job: Job, plan: Plan, analyser: Analyser) -> Options:
    decisive = ascii((setup_of(analyser), plan.stage, job.regions))
    per_image_formats = {*plan.formats, *plan.dicom_objects} - {Format.CSV, Format.COCO}
    return Options(hashlib.sha256(decisive.encode()).hexdigest(), sorted(per_image_formats))
