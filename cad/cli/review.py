"""`cad review` and `cad data export`."""

import getpass
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from cad.cli import data, options
from cad.cli.text import printable, progress_bar
from cad.errors import MissingExtra
from cad.findings import Preset, Split, Stage

app = typer.Typer()

Results = Annotated[Path, typer.Argument(metavar="RESULTS", help="The output folder of `cad run`.")]


@app.command()
def review(
    results: Results,
    reader: Annotated[
        str | None, typer.Option("--reader", metavar="NAME", help="Who is reading. [default: your login name]")
    ] = None,
    blind: Annotated[bool, typer.Option("--blind", help="Hide the tool's results until an exam is read.")] = False,
    host: Annotated[str, typer.Option("--host", metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 0,
    opens: Annotated[bool, typer.Option("--open", help="Open the page in your browser.")] = False,
    weights: options.Weights = None,
    preset: options.PresetOption = Preset.DEFAULT,
    device: options.Device = "cpu",
) -> None:
    """Read exams in a browser, and correct their marks."""
    try:
        from cad.review.app import review_app
        from cad.review.server import WebServer
    except ModuleNotFoundError as error:
        raise MissingExtra("cad review", "serve") from error
    from cad.pipeline import Pipeline
    from cad.store.edits import Edits
    from cad.store.results import read_results

    # A folder that cannot be used is refused now, and not in the browser.
    read_results(results).close()
    Edits(results).newest_number()
    pipeline = Pipeline(preset, weights, device=device)
    # The first box that is drawn should not wait for them.
    pipeline.models.open(Stage.RUN)
    server = WebServer(review_app(results, pipeline, reader or _login_name(), blind), host, port)
    if not server.is_local:
        print("Other machines can reach this address, and nothing on the way is encrypted.", file=sys.stderr)
    print(f"Open this address, and stop with Ctrl-C:\n{server.address}", flush=True)
    if opens:
        typer.launch(server.address)
    with suppress(KeyboardInterrupt):
        server.run()


@data.app.command()
def export(results: Results, output: options.Output) -> None:
    """Turn the exams that were read in `cad review` into a data set."""
    from cad.review.export import export_dataset

    exported = export_dataset(results, output, progress_bar("exporting"))
    for name, why in exported.left_out:
        print(printable(f"left out: {name}: {why}"), file=sys.stderr)
    images = exported.images
    patients = Counter({image.patient: image.split for image in images}.values())
    exams, lesions = len({image.exam for image in images}), sum(len(image.lesions) for image in images)
    print(printable(f"Exported {len(images)} images of {exams} exams, with {lesions} lesions, to {output}"))
    print(f"Patients: {', '.join(f'{patients[split]} in {split}' for split in Split)}.")
    if exported.exams_without_patient:
        print(f"{exported.exams_without_patient} exams name no patient, so each counts as a patient of its own.")
        print("If a woman has several, add a patient column to the table of `cad run --exams`, or the splits leak.")
    raise typer.Exit(1 if exported.left_out else 0)


def _login_name() -> str:
    """A container's user may have none. The page then asks."""
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return ""
