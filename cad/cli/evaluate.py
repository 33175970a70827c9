"""`cad evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from cad.cli import options
from cad.cli.text import plain_console, printable, progress_bar
from cad.findings import OperatingPoint, Preset, Split

app = typer.Typer()


@app.command()
def evaluate(
    data: options.Data,
    split: Annotated[Split, typer.Option("--split")] = Split.TEST,
    output: options.Output = Path("cad-evaluation"),
    as_json: options.Json = False,
    weights: options.Weights = None,
    preset: options.PresetOption = Preset.DEFAULT,
    operating_point: options.Point = OperatingPoint.BALANCED,
    min_confidence: options.MinConfidence = None,
    config: options.Config = None,
    model: options.WholeImageModel = None,
    label: options.Label = "label",
    device: options.Device = "cpu",
) -> None:
    """Measure the models on labelled data."""
    console, progress = plain_console(stderr=True), progress_bar("evaluating")
    if model:
        from cad.datasets.labelled import load_labelled
        from cad.evaluation.classes import evaluate_whole_images
        from cad.whole_image import WholeImageClassifier

        images = load_labelled(data, label)
        report = evaluate_whole_images(WholeImageClassifier(model, 1, device), images, split, output, progress)
        if not all(one.split for one in images):
            console.print("The data name no split, so all images count. That is fair only if the model saw none.")
    else:
        from cad.datasets.cases import load_cases
        from cad.evaluation.evaluate import evaluate
        from cad.outputs.report.truth import TruthReport
        from cad.pipeline import Pipeline

        pipeline = Pipeline(preset, weights, operating_point, min_confidence, config, 1, device)
        page = TruthReport(output)
        report = evaluate(pipeline, load_cases(data), split, progress, page.add).write(output)
        page.write(f"cad evaluate, {split} split", pipeline)
    if as_json:
        print(json.dumps(report))
    else:
        print_figures(report)
    if report["left_out_patients"]:
        console.print(f"Left out: {report['left_out_patients']} patients that these weights saw in training.")
    for problem in report["not_analysed"]:
        console.print(
            printable(f"{problem['image']}: {problem['status']}, counted as a miss: {problem['reason']}"), style="red"
        )
    console.print(f"The figures{'' if model else ', report.html'} and the plots are in {printable(str(output))}")
    raise typer.Exit(int(any(problem["status"] == "failed" for problem in report["not_analysed"])))


def print_figures(report: dict[str, Any]) -> None:
    from rich import box
    from rich.table import Column, Table

    for name, dataset in report["datasets"].items():
        title = printable(
            f"{name}, {report['split']} split: {dataset['images']} images, {dataset['patients']} patients"
        )
        table = Table(
            "", Column("value", justify="right"), "95% interval", title=title, box=box.SIMPLE_HEAD, min_width=70
        )
        for section_name, section in dataset["sections"].items():
            counts = ", ".join(f"{count} {what}" for what, count in section["counts"].items())
            table.add_row(printable(f"{section_name} ({counts})"), style="bold")
            for figure_name, figure in section["figures"].items():
                interval = f"{figure['low']:.3f} to {figure['high']:.3f}" if figure["low"] is not None else ""
                table.add_row(
                    f"  {printable(figure_name)}",
                    "undefined" if figure["value"] is None else f"{figure['value']:.3f}",
                    interval,
                )
        plain_console().print(table, soft_wrap=False)
