"""`cad run`, `detect`, `segment`, `classify` and `demo`."""

import inspect
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from cad.batch.processes import started_early
from cad.cli import options
from cad.findings import OperatingPoint, Preset, Stage
from cad.threads import useful_cores

_DEFAULT_OUTPUT = Path("cad-results")
_REGION_OPTIONS = ("regions", "box", "crop", "model")


def _analyse(
    stage: Stage,
    inputs: options.Inputs,
    regions: options.RegionsFile = None,
    box: options.OneBox = None,
    crop: options.Crop = False,
    model: options.WholeImageModel = None,
    output: options.Output = _DEFAULT_OUTPUT,
    exams: options.ExamTable = None,
    identifiers: options.Identifiers = False,
    as_json: options.Json = False,
    formats: options.Formats = None,
    dicom_objects: options.DicomObjects = None,
    weights: options.Weights = None,
    preset: options.PresetOption = Preset.DEFAULT,
    operating_point: options.Point = OperatingPoint.BALANCED,
    min_confidence: options.MinConfidence = None,
    config: options.Config = None,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    cluster: options.Cluster = None,
) -> None:
    from cad.batch.run import run_batch
    from cad.cli.printer import Printer

    with Printer(as_json) as printer:
        summary = run_batch(
            inputs,
            output,
            stage=stage,
            regions=regions,
            box=box,
            crop=crop,
            model=model,
            exams=exams,
            identifiers=identifiers,
            formats=formats,
            dicom_objects=dicom_objects,
            jobs=jobs,
            device=device,
            cluster=cluster,
            on_result=printer.add,
            weights=weights,
            preset=preset,
            operating_point=operating_point,
            min_confidence=min_confidence,
            config=config,
        )
    printer.finish(summary, output)
    raise typer.Exit(0 if summary.succeeded else 1)


def _workers_needed(inputs: list[Path], jobs: int | None, cluster: str | None) -> int:
    """As far as can be told before the folders are walked. A single file needs none."""
    most = min(jobs or useful_cores(), useful_cores())
    # Path.is_dir raises where access is denied.
    has_folder = any(map(os.path.isdir, inputs))
    if cluster or not (has_folder or len(inputs) > 1):
        return 0
    return most if has_folder else min(most, len(inputs))


def _command(stage: Stage, help_text: str, without: tuple[str, ...] = ()) -> Callable[..., None]:
    """`_analyse` for one stage. Typer builds the command from the signature."""

    def command(**arguments: Any) -> None:
        with started_early(_workers_needed(arguments["inputs"], arguments["jobs"], arguments["cluster"])):
            _analyse(stage, **arguments)

    parameters = inspect.signature(partial(_analyse, stage)).parameters.values()
    command.__signature__ = inspect.Signature([one for one in parameters if one.name not in without])  # type: ignore[attr-defined]
    command.__name__, command.__doc__ = stage.value, help_text
    return command


run = _command(Stage.RUN, "Detect, outline and score lesions.", without=_REGION_OPTIONS)
detect = _command(Stage.DETECT, "Find lesions: boxes only.", without=_REGION_OPTIONS)
segment = _command(Stage.SEGMENT, "Outline given regions.", without=("model",))
classify = _command(Stage.CLASSIFY, "Score given regions, or whole images with --model.")


def schema() -> None:
    """Print the JSON Schema of a result."""
    from cad.outputs.result_schema import result_schema

    print(json.dumps(result_schema(), indent=1))


def demo(output: options.Output = _DEFAULT_OUTPUT, as_json: options.Json = False) -> None:
    """Run on a generated, synthetic phantom."""
    from cad.files import replacing
    from cad.images.phantom import make_phantom

    path = output / "synthetic-phantom.dcm"
    with replacing(path) as file:
        make_phantom().to_dicom().save_as(file, enforce_file_format=True)
    _analyse(Stage.RUN, [path], output=output, as_json=as_json)
