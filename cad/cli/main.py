"""The `cad` command."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import cad
from cad.cli import analyse, data, evaluate, inspect, review, serve, train
from cad.cli.text import printable
from cad.errors import CadError, UsageError

app = typer.Typer(
    help="Finds, outlines and scores lesions in mammograms. For research; not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    analyse.run,
    analyse.detect,
    analyse.segment,
    analyse.classify,
    inspect.inspect,
    analyse.demo,
    analyse.schema,
):
    app.command()(command)
for commands in (evaluate.app, review.app, serve.app):
    app.add_typer(commands)
app.add_typer(train.app, name="train")
app.add_typer(data.app, name="data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cad {cad.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    # OpenCV's own log would repeat, in its words, what our errors say.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    # Our matrices are tiny, and OpenBLAS's idle threads would spin on the cores that the models need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def command_line() -> None:
    """`main`, in a process of its own. The collector would search the libraries' objects again and again."""
    gc.set_threshold(50_000)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="cad")
    except (CadError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        print(f"error: {printable(cause)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
