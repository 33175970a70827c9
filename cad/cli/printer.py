"""What a run prints: a progress bar, a short table, and a line for each problem."""

from pathlib import Path
from typing import Self

from rich import box
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Column, Table

from cad.batch.summary import MOST_LISTED, Summary, rank_among
from cad.cli.text import plain_console, printable
from cad.exams import SIDES, Exam, missed_images, shows_a_breast
from cad.findings import Assessment, Result, Status

_MOST_NOTES = 20
_WIDTH_BESIDE_NAME = 62
_WIDTH_BESIDE_EXAM = 51
_NARROWEST_NAME = 16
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
            rank_among(self._most_suspicious, result)

    def finish(self, summary: Summary, output: Path) -> None:
        analysed = summary.statuses[Status.ANALYSED]
        if self._notes > _MOST_NOTES:
            self._err.print(f"{self._notes - _MOST_NOTES} more skipped files and warnings are in files.csv")
        for warning in summary.warnings[:_MOST_NOTES]:
            self._err.print(f"warning: {printable(warning)}", style="yellow")
        if analysed and not self._as_json:
            self._print_tables(summary)
        console = self._err if self._as_json else self._out
        if summary.total > 1:
            console.print(*_counts(summary), sep="\n")
        if analysed or summary.total > 1:
            report = f"; to look at them, open {printable(str(summary.report))}" if summary.report else ""
            console.print(f"Results are in {printable(str(output))}{report}")

    def _print_tables(self, summary: Summary) -> None:
        if not self._out.is_terminal:
            self._out.width = _UNLIMITED_WIDTH
        width = max(self._out.width - _WIDTH_BESIDE_NAME, _NARROWEST_NAME)
        is_whole_image = bool(self._most_suspicious[0].classification)
        count = summary.statuses[Status.ANALYSED] if is_whole_image else len(summary.exams)
        if count > MOST_LISTED:
            self._out.print(f"The {MOST_LISTED} most suspicious of {count} {'images' if is_whole_image else 'exams'}:")
        if is_whole_image:
            self._out.print(_class_table(self._most_suspicious, width), soft_wrap=False)
            return
        self._out.print(_exam_table(summary.most_suspicious, self._out.width), soft_wrap=False)
        if len(summary.exams) == 1:
            self._out.print()
            self._out.print(_findings_table(self._most_suspicious, width), soft_wrap=False)

    def _note(self, line: str) -> None:
        self._notes += 1
        if self._notes <= _MOST_NOTES:
            self._err.print(line, style="yellow")


def _empty_table(subject: str, words: tuple[str, ...], numbers: tuple[str, ...]) -> Table:
    return Table(
        Column(subject, overflow="fold"),
        *(Column(name, no_wrap=True) for name in words),
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
    )


def _short_name(path: str, width: int) -> str:
    """The end of a path tells files apart."""
    name = printable(path)
    return name if len(name) <= width else f"…{name[1 - width :]}"


def _class_table(results: list[Result], name_width: int) -> Table:
    table = _empty_table("image", ("class",), ("probability",))
    for result in results:
        if found := result.classification:
            table.add_row(
                _short_name(result.source, name_width),
                printable(found.label),
                f"{found.probabilities[found.label]:.2f}",
            )
    return table


def _findings_table(results: list[Result], name_width: int) -> Table:
    table = _empty_table("image", ("assessment", "finding"), ("confidence", "mm", "malignancy"))
    for result in results:
        image = [_short_name(result.source, name_width), str(result.assessment)]
        for finding in result.findings:
            numbers = (_number(finding.confidence, 2), _number(finding.diameter_mm, 1), _number(finding.malignancy, 2))
            table.add_row(*image, finding.type, *numbers)
            image = ["", ""]
        if not result.findings:
            table.add_row(*image, "none")
    return table


def _exam_table(exams: list[Exam], width: int) -> Table:
    table = _empty_table("exam", ("assessment",), ("malignancy", "left", "right", "images"))
    table.padding = (0, 0, 0, 1)
    # A hash says nothing to a reader, so a path helps to tell the exam.
    paths = [next(filter(shows_a_breast, exam.images)).source for exam in exams]
    has_paths = any(path != exam.key for path, exam in zip(paths, exams, strict=True))
    room = width - _WIDTH_BESIDE_EXAM
    key_width = min(max(len(exam.key) for exam in exams), max(room // 2 if has_paths else room, _NARROWEST_NAME))
    if has_paths:
        table.add_column("first image", no_wrap=True)
    for exam, path in zip(exams, paths, strict=True):
        scores = [exam.malignancy, *(breast.malignancy if breast else None for breast in map(exam.breast, SIDES))]
        read = sum(result.status == Status.ANALYSED for result in exam.images)
        table.add_row(
            _short_name(exam.key, key_width),
            exam.assessment,
            *(_number(score, 3) for score in scores),
            str(read) if exam.complete else f"{read} of {read + max(len(missed_images(exam.images)), 1)}",
            *([_short_name(path, max(room - key_width, 2))] if has_paths else []),
        )
    return table


def _number(value: float | None, decimals: int) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def _counts(summary: Summary) -> list[str]:
    statuses = ", ".join(f"{summary.statuses[status]} {status}" for status in Status)
    verb = "was" if summary.resumed == 1 else "were"
    resumed = f" {summary.resumed} {verb} done by an earlier run." if summary.resumed else ""
    lines = [f"{summary.total} files: {statuses}.{resumed}"]
    if exams := len(summary.exams):
        counted = ((kind, summary.exam_assessments[kind]) for kind in reversed(Assessment))
        verdicts = ", ".join(f"{count} {kind}" for kind, count in counted if count)
        incomplete = f" {summary.incomplete} of them could not be read in full." if summary.incomplete else ""
        lines.append(f"{exams} exam{'s' * (exams > 1)}: {verdicts}.{incomplete}")
    return lines
