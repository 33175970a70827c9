"""Figures and their notes in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cad.cli.text import plain_console, printable


def print_figures(report: dict[str, Any]) -> None:
    """A table for each data set in what metrics.json holds."""
    for name, dataset in report["datasets"].items():
        split = f", {report['split']} split" if "split" in report else ""
        print_sections(
            f"{name}{split}: {dataset['images']} images, {dataset['patients']} patients", dataset["sections"]
        )


def print_sections(title: str, sections: Mapping[str, Any]) -> None:
    from cad.evaluation.intervals import interval_text, value_text
    from cad.evaluation.section import counts_text

    table = _table(title, ("", "value", "95% interval"))
    table.columns[1].justify = "right"
    for name, section in sections.items():
        table.add_row(printable(f"{name} ({counts_text(section['counts'])})"), style="bold")
        defined = {what: figure for what, figure in section["figures"].items() if figure["value"] is not None}
        for figure_name, figure in (defined or section["figures"]).items():
            table.add_row(f"  {printable(figure_name)}", value_text(figure), interval_text(figure))
    plain_console().print(table, soft_wrap=False)


def print_rows(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = _table(title, columns)
    for row in rows:
        table.add_row(*map(printable, row))
    plain_console().print(table, soft_wrap=False)


def print_notes(notes: Iterable[str], style: str | None = None) -> None:
    """On stderr, so that they are seen beside `--json` too."""
    console = plain_console(stderr=True)
    for note in notes:
        console.print(printable(note), style=style)


def _table(title: str, columns: Sequence[str]) -> Any:
    from rich import box
    from rich.table import Column, Table

    folding = (Column(column, overflow="fold") for column in columns)
    return Table(*folding, title=printable(title), box=box.SIMPLE_HEAD, min_width=70)
