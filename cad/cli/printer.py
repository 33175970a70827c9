"""What a run prints: a progress bar, a short table, and a line for each problem."""

import heapq
from pathlib import Path
from typing import Self

from rich import box
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Column, Table

from cad.batch.run import Summary
from cad.cli.text import plain_console, printable
from cad.findings import Assessment, Result, Status

_MOST_IMAGES = 12
_MOST_NOTES = 20
_WIDTH_BESIDE_NAME = 62
_UNLIMITED_WIDTH = 5000


class Printer:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._out, self._err = plain_console(), plain_console(stderr=True)
        columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        self._bar = Progress(*columns, console=self._err, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("")
        self._notes = 0
        self._most_suspicious: list[Result] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        if kind is KeyboardInterrupt:
            self._err.print("Interrupted. The same command carries on from here.")

    def add(self, result: Result, summary: Summary) -> None:
        if summary.total > 1 and self._err.is_terminal:
            self._bar.update(self._task, total=summary.total, advance=1)
            self._bar.start()
        if self._as_json:
            print(result.to_json(), flush=True)
        source = printable(result.source)
        if result.status == Status.FAILED:
            self._err.print(f"{source}: failed: {printable(str(result.reason))}", style="red")
        elif result.status == Status.SKIPPED:
            self._note(f"{source}: skipped: {printable(str(result.reason))}")
        else:
            for warning in result.warnings:
                self._note(f"{source}: warning: {warning}")
            self._most_suspicious = heapq.nlargest(_MOST_IMAGES, [*self._most_suspicious, result], key=_suspicion)

    def finish(self, summary: Summary, output: Path) -> None:
        analysed = summary.statuses[Status.ANALYSED]
        if self._notes > _MOST_NOTES:
            self._err.print(f"{self._notes - _MOST_NOTES} more skipped files and warnings are in files.csv")
        if analysed and not self._as_json:
            if analysed > _MOST_IMAGES:
                self._out.print(f"The {_MOST_IMAGES} most suspicious of {analysed} images:")
            self._print_table()
        console = self._err if self._as_json else self._out
        if summary.total > 1:
            console.print(_counts(summary))
        if analysed or summary.total > 1:
            report = f"; to look at them, open {printable(str(summary.report))}" if summary.report else ""
            console.print(f"Results are in {printable(str(output))}{report}")

    def _print_table(self) -> None:
        if not self._out.is_terminal:
            self._out.width = _UNLIMITED_WIDTH
        name_width = max(self._out.width - _WIDTH_BESIDE_NAME, 16)
        table = _class_table if self._most_suspicious[0].classification else _table
        self._out.print(table(self._most_suspicious, name_width), soft_wrap=False)

    def _note(self, line: str) -> None:
        self._notes += 1
        if self._notes <= _MOST_NOTES:
            self._err.print(line, style="yellow")


def _suspicion(result: Result) -> float:
    if result.malignancy is not None:
        return result.malignancy
    return max((finding.confidence or 0 for finding in result.findings), default=0)


def _empty_table(words: tuple[str, ...], numbers: tuple[str, ...]) -> Table:
    return Table(
        Column("image", overflow="fold"),
        *(Column(name, no_wrap=True) for name in words),
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
    )


def _short_name(result: Result, width: int) -> str:
    """The end of a path tells files apart."""
    name = printable(result.source)
    return name if len(name) <= width else f"…{name[1 - width :]}"


def _class_table(results: list[Result], name_width: int) -> Table:
    table = _empty_table(("class",), ("probability",))
    for result in results:
        if found := result.classification:
            table.add_row(
                _short_name(result, name_width), printable(found.label), f"{found.probabilities[found.label]:.2f}"
            )
    return table


def _table(results: list[Result], name_width: int) -> Table:
    table = _empty_table(("assessment", "finding"), ("confidence", "mm", "malignancy"))
    for result in results:
        image = [_short_name(result, name_width), str(result.assessment)]
        for finding in result.findings:
            size = "" if finding.diameter_mm is None else f"{finding.diameter_mm:.1f}"
            confidence, malignancy = (
                "" if value is None else f"{value:.2f}" for value in (finding.confidence, finding.malignancy)
            )
            table.add_row(*image, finding.type, confidence, size, malignancy)
            image = ["", ""]
        if not result.findings:
            table.add_row(*image, "none")
    return table


def _counts(summary: Summary) -> str:
    statuses = ", ".join(f"{summary.statuses[status]} {status}" for status in Status)
    line = f"{summary.total} files: {statuses}."
    if summary.assessments:
        line += (
            " Images: "
            + ", ".join(f"{count} {kind}" for kind in reversed(Assessment) if (count := summary.assessments[kind]))
            + "."
        )
    return line + (f" {summary.resumed} were done by an earlier run." if summary.resumed else "")
