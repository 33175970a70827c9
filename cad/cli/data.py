"""`cad data import` and `cad data check`."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cad.cli import options
from cad.cli.text import plain_console, printable, progress_bar
from cad.errors import UsageError
from cad.findings import Layout, Split

app = typer.Typer(help="Import, export and check labelled data.", no_args_is_help=True, rich_markup_mode=None)

Classes = Annotated[
    list[str] | None, typer.Option("--class", metavar="NAME=TYPE", help="What a YOLO or COCO class is; repeatable.")
]
PatientPattern = Annotated[
    str | None, typer.Option(metavar="REGEX", help="Finds the patient in a YOLO or COCO image's path.")
]

_MOST_LOG_LINES = 40


@app.command("import")
def import_(
    layout: Annotated[
        Layout, typer.Argument(metavar="LAYOUT", case_sensitive=False, help="How the source is laid out.")
    ],
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The download, unpacked.")],
    output: options.Output,
    classes: Classes = None,
    patient_pattern: PatientPattern = None,
) -> None:
    """Turn a download into images.csv and lesions.csv."""
    from cad.datasets.importers.convert import import_dataset
    from cad.datasets.importers.records import Download

    if malformed := [given for given in classes or () if "=" not in given]:
        raise UsageError(f"--class takes NAME=TYPE; got {malformed[0]!r}")
    try:
        re.compile(patient_pattern or "")
    except re.error as error:
        raise UsageError(f"--patient-pattern is no regular expression: {error}") from error
    meanings = dict(given.lower().rsplit("=", 1) for given in classes or ())
    imported = import_dataset(layout, Download(source, meanings, patient_pattern), output, progress_bar("importing"))
    for case, action, what in imported.log[:_MOST_LOG_LINES]:
        print(printable(f"{action}: {case}: {what}"))
    patients = sum(imported.patients.values())
    print(f"Imported {imported.images} images of {patients} patients, with {imported.lesions} lesions.")
    print(f"Patients by split: {', '.join(f'{count} {split}' for split, count in imported.patients.items())}.")
    if not imported.patients[Split.VAL]:
        print(printable(f"Training needs val patients: add more, or set the split of some in {output / 'images.csv'}"))
    if imported.log:
        print(printable(f"The {len(imported.log)} repairs and drops are listed in {output / 'import-log.csv'}"))
    if layout in (Layout.YOLO, Layout.COCO) and not patient_pattern:
        print("Patients that no label or header names are guessed from file names; a wrong guess spoils the splits.")
        print(printable(f"Check that column of {output / 'images.csv'}, or import with --patient-pattern."))


@app.command()
def check(data: options.Data, as_json: options.Json = False) -> None:
    """Count the data, and find leaks, duplicates and labels that do not fit."""
    from rich import box
    from rich.table import Column, Table

    from cad.datasets.check import check_data

    checked = check_data(data, progress_bar("checking"))
    if as_json:
        print(json.dumps(asdict(checked)))
    else:
        table = Table("", *(Column(split, justify="right") for split in checked.counts), box=box.SIMPLE_HEAD)
        for name in dict.fromkeys(name for counts in checked.counts.values() for name in counts):
            table.add_row(name, *(str(counts.get(name, 0)) for counts in checked.counts.values()))
        plain_console().print(table, soft_wrap=False)
        for kind, lines in (("note", checked.notes), ("problem", checked.problems)):
            for line in lines:
                print(f"{kind}: {printable(line)}")
        print(f"Problems: {len(checked.problems) or 'none'}.")
    raise typer.Exit(1 if checked.problems else 0)
