"""`cad evaluate`, `cad compare` and `cad calibrate`."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer
from typer import Argument, Option

from cad.cli import options
from cad.cli.figures import print_figures, print_notes, print_rows, print_sections
from cad.cli.text import progress_bar
from cad.errors import UsageError
from cad.findings import OperatingPoint, Preset, Split

app = typer.Typer()

Outcomes = Annotated[
    Path | None, Option("--outcomes", metavar="TABLE", help="CSV or .xlsx: which exams, breasts or images had cancer.")
]
OutcomeColumn = Annotated[
    str | None, Option("--label", metavar="COLUMN", help="The column of the outcomes, if it has no usual name.")
]

_PIPELINE_OPTIONS = ("weights", "preset", "operating_point", "min_confidence", "config")
_CHANGES_PRINTED = 10


@app.command()
def evaluate(
    context: typer.Context,
    data: Annotated[
        list[Path], Argument(metavar="DATA", help="Folders with images.csv; with --outcomes, one folder of results.")
    ],
    outcomes: Outcomes = None,
    by: Annotated[
        list[str] | None,
        Option("--by", metavar="COLUMN", help="Also by subgroup: a column, `density` or `maker`; repeatable."),
    ] = None,
    split: Annotated[Split | None, Option("--split", help="[default: test, or all if the data name none]")] = None,
    output: options.Output = Path("cad-evaluation"),
    as_json: options.Json = False,
    weights: options.Weights = None,
    preset: options.PresetOption = Preset.DEFAULT,
    operating_point: options.Point = OperatingPoint.BALANCED,
    min_confidence: options.MinConfidence = None,
    config: options.Config = None,
    model: options.WholeImageModel = None,
    label: Annotated[
        str | None,
        Option("--label", metavar="COLUMN", help="With --outcomes or --model: the column of the outcome or class."),
    ] = None,
    device: options.Device = "cpu",
) -> None:
    """Measure accuracy, on outcomes or labelled data."""
    from cad.datasets.table import column_name

    columns = list(dict.fromkeys(map(column_name, by or ())))
    if outcomes:
        _refuse(context, (*_PIPELINE_OPTIONS, "model", "split", "device"), "with --outcomes, which analyses nothing")
    elif model:
        _refuse(context, (*_PIPELINE_OPTIONS, "by"), "with --model")
    else:
        _refuse(context, ("label",), "without --outcomes or --model")
    _refuse_results_folder(output)

    last_notes: list[str] = []
    if outcomes:
        report, last_notes = _evaluate_results(data, outcomes, label, columns, output)
    elif model:
        report = _evaluate_whole_images(data, model, label or "label", split or Split.TEST, device, output)
    else:
        from cad.datasets.cases import load_cases
        from cad.evaluation.evaluate import evaluate
        from cad.outputs.report.truth import TruthReport
        from cad.pipeline import Pipeline

        _ask_for_outcomes(data)
        pipeline = Pipeline(preset, weights, operating_point, min_confidence, config, 1, device)
        viewer = TruthReport(output)
        evaluation = evaluate(pipeline, load_cases(data), split, progress_bar("evaluating"), viewer.add, columns)
        viewer.write(evaluation.title, pipeline)
        report = evaluation.write(output, "images.html")

    if as_json:
        print(json.dumps(report))
    else:
        print_figures(report)
    print_notes([*report.get("notes", ()), *last_notes])
    if report.get("left_out_patients"):
        print_notes([f"Left out: {report['left_out_patients']} patients that these weights saw in training."])
    problems = report.get("not_analysed", ())
    print_notes((f"{one['image']}: {one['status']}, counted as wrong: {one['reason']}" for one in problems), "red")
    print_notes([f"The figures{'' if model else ', report.html'}, the predictions and the plots are in {output}"])
    raise typer.Exit(int(any(problem["status"] == "failed" for problem in problems)))


@app.command()
def compare(
    a: Annotated[str, Argument(metavar="A", help="A results folder, an evaluation, or a column of the outcomes.")],
    b: Annotated[str, Argument(metavar="B", help="Another. Differences are B minus A.")],
    outcomes: Outcomes = None,
    label: OutcomeColumn = None,
    output: options.Output = Path("cad-comparison"),
    as_json: options.Json = False,
) -> None:
    """Compare two scores on the same exams."""
    from cad.evaluation.predictions import PREDICTIONS_FILE
    from cad.validation.compare import compare
    from cad.validation.contenders import read_contenders
    from cad.validation.sheet import read_sheet

    _refuse_results_folder(output)
    if (output / PREDICTIONS_FILE).exists():
        raise UsageError(f"{output} holds an evaluation, whose page and plots would be replaced; choose another -o")
    comparison = compare(*read_contenders(a, b, read_sheet(outcomes, label) if outcomes else None))
    report = comparison.write(output)
    if as_json:
        print(json.dumps(report))
    else:
        print_sections(comparison.title, report["sections"])
        rows = (change.cells() for change in comparison.changes[:_CHANGES_PRINTED])
        print_rows(f"The {comparison.level.plural} that changed most", comparison.change_columns, rows)
    print_notes([*comparison.notes, f"The figures, report.html, the changes and the plots are in {output}"])


@app.command()
def calibrate(
    context: typer.Context,
    results: Annotated[Path, Argument(metavar="RESULTS", help="What `cad run` wrote for a sample of your exams.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to give to --weights later.")],
    recall_rate: Annotated[
        float | None, Option("--recall-rate", metavar="X", help="The share of exams not to clear, such as 0.1.")
    ] = None,
    outcomes: Outcomes = None,
    sensitivity: Annotated[
        float, Option("--sensitivity", metavar="X", help="With --outcomes: the share of cancers not to clear.")
    ] = 0.9,
    specificity: Annotated[
        float,
        Option("--specificity", metavar="X", help="With --outcomes: the share of the rest not to call malignant."),
    ] = 0.95,
    label: OutcomeColumn = None,
    weights: Annotated[
        Path | None, Option("--weights", metavar="DIR", help="Your own models, if they made the results.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Set the thresholds for your site, without training."""
    from cad.evaluation.section import sections_as_json
    from cad.validation.calibrate import Targets, calibrate
    from cad.validation.sheet import read_sheet

    for name, value in (("recall-rate", recall_rate), ("sensitivity", sensitivity), ("specificity", specificity)):
        if value is not None and not 0 < value < 1:
            raise UsageError(f"--{name} is a share between 0 and 1, such as 0.1 for 10%; got {value:g}")
    if recall_rate is not None:
        _refuse(context, ("outcomes", "sensitivity", "specificity", "label"), "with --recall-rate")
        calibration = calibrate(results, recall_rate, output, weights)
    elif outcomes:
        calibration = calibrate(
            results, Targets(read_sheet(outcomes, label), sensitivity, specificity), output, weights
        )
    else:
        raise UsageError("give --recall-rate X or --outcomes TABLE")
    site, sections = calibration.site, sections_as_json(calibration.sections)
    if as_json:
        print(json.dumps({**site.model_dump(), "sections": sections, "notes": calibration.notes}))
    else:
        print_sections(f"Cleared below {site.cleared_below:.4g}, malignant from {site.malignant_from:.4g}", sections)
    print_notes(calibration.notes)


def _evaluate_results(
    folders: list[Path], outcomes: Path, label: str | None, by: list[str], output: Path
) -> tuple[dict[str, Any], list[str]]:
    """The report, and what only the terminal may show."""
    from cad.evaluation.page import PAGE_FILE
    from cad.validation.outcomes import evaluate_results
    from cad.validation.sheet import read_sheet

    if len(folders) > 1:
        raise UsageError("--outcomes takes one folder of results; runs into the same folder add up")
    evaluation, matching = evaluate_results(folders[0], read_sheet(outcomes, label), by)
    page = folders[0] / PAGE_FILE
    viewer = quote(os.fsencode(Path(os.path.relpath(page, output)).as_posix())) if page.is_file() else None
    named = matching.named_rows()
    return evaluation.write(output, viewer), [f"The rows without a partner: {named}"] if named else []


def _evaluate_whole_images(
    data: list[Path], model: str, label: str, split: Split, device: str, output: Path
) -> dict[str, Any]:
    from cad.whole_image.classifier import WholeImageClassifier
    from cad.whole_image.evaluation import evaluate_whole_images
    from cad.whole_image.labelled import load_labelled

    images = load_labelled(data, label)
    classifier = WholeImageClassifier(model, 1, device)
    report = evaluate_whole_images(classifier, images, split, output, progress_bar("evaluating"))
    if not all(one.split for one in images):
        print_notes(["The data name no split, so all images count. That is fair only if the model saw none."])
    return report


def _refuse(context: typer.Context, names: Iterable[str], when: str) -> None:
    """An option that would be ignored is a wrong call, even if it is given its default value."""
    for name in names:
        source = context.get_parameter_source(name)
        if source is not None and source.name == "COMMANDLINE":
            raise UsageError(f"--{name.replace('_', '-')} has no meaning {when}")


def _refuse_results_folder(output: Path) -> None:
    from cad.store.results import holds_results

    if holds_results(output):
        raise UsageError(f"{output} holds results, whose report.html would be replaced; choose another -o")


def _ask_for_outcomes(data: Iterable[Path]) -> None:
    from cad.store.results import holds_results

    for folder in data:
        if holds_results(folder) and not (folder / "images.csv").exists():
            raise UsageError(f"{folder} holds results, which know no outcomes; give them with --outcomes TABLE")
