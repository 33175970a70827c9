"""Draws the curves with their bands and the confusion tables, and writes each curve's points."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cad.evaluation.curves import Curve, Plot
from cad.evaluation.section import Confusion, Section
from cad.files import csv_table, replacing

_CONFUSION = "confusion"
_POINT_COLUMNS = ("dataset", "curve", "x", "y", "low", "high", "threshold")
# Okabe and Ito's colours, which colour-blind readers tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names of data sets and classes are the user's text, not formulas
    "svg.fonttype": "none",  # text stays text, so that it can be edited for a paper
    "svg.hashsalt": "cad",  # the same figures give the same file
}
_PANEL_INCHES = 5.2
_PANELS_IN_A_ROW = 3


def write_plots(by_dataset: Mapping[str, Sequence[Section]], folder: Path) -> list[str]:
    """Writes NAME.png, NAME.svg and NAME.csv for each kind of curve, and returns the names.

    Each data set gets a panel. Plots of an earlier evaluation that this one lacks are removed.
    """
    drawn = []
    with rc_context(_STYLE):
        for plot in Plot:
            curves = {
                dataset: found
                for dataset, sections in by_dataset.items()
                if (found := [curve for section in sections for curve in section.curves if curve.plot == plot])
            }
            if curves:
                _save(_curve_figure(plot, curves), folder / plot.value.file)
                _write_points(curves, folder / f"{plot.value.file}.csv")
                drawn.append(plot.value.file)
        confusions = {
            f"{dataset}\n{section.name}": section.confusion
            for dataset, sections in by_dataset.items()
            for section in sections
            if section.confusion
        }
        if confusions:
            _save(_confusion_figure(confusions), folder / _CONFUSION)
            drawn.append(_CONFUSION)
    for name in {_CONFUSION, *(plot.value.file for plot in Plot)} - set(drawn):
        for ending in ("png", "svg", "csv"):
            (folder / f"{name}.{ending}").unlink(missing_ok=True)
    return drawn


def _save(figure: Figure, stem: Path) -> None:
    with replacing(stem.with_suffix(".png")) as file:
        figure.savefig(file, format="png", dpi=150)
    # The layout is settled by now, and takes as long as the drawing.
    figure.set_layout_engine("none")
    with replacing(stem.with_suffix(".svg")) as file:
        figure.savefig(file, format="svg", metadata={"Date": None})


def _write_points(by_dataset: Mapping[str, Sequence[Curve]], path: Path) -> None:
    with csv_table(path, _POINT_COLUMNS) as add_rows:
        for dataset, curves in by_dataset.items():
            for curve in curves:
                add_rows((dataset, curve.name, *point) for point in _points(curve))


def _points(curve: Curve) -> Iterator[list[Any]]:
    if not len(curve.x):
        return
    low, high = (np.interp(curve.x, curve.band.x, limit, right=np.nan) for limit in (curve.band.low, curve.band.high))
    thresholds = np.full(len(curve.x), np.nan) if curve.thresholds is None else curve.thresholds
    for point in np.column_stack([curve.x, curve.y, low, high, thresholds]).round(8).tolist():
        yield [value if np.isfinite(value) else None for value in point]


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, _PANELS_IN_A_ROW)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number) for number in range(1, count + 1)]


def _curve_figure(plot: Plot, by_dataset: Mapping[str, Sequence[Curve]]) -> Figure:
    labels = plot.value
    figure, panels = _panels(len(by_dataset), _PANEL_INCHES, _PANEL_INCHES + 0.5)
    for axes, (dataset, curves) in zip(panels, by_dataset.items(), strict=True):
        lines = []
        for index, curve in enumerate(curves):
            colour = _COLOURS[index % len(_COLOURS)]
            axes.fill_between(*curve.band, color=colour, alpha=0.15, linewidth=0)
            lines += axes.plot(*_as_drawn(curve), color=colour, marker="o" if plot == Plot.CALIBRATION else "")
        if plot in (Plot.ROC, Plot.CALIBRATION):
            axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
        axes.set(title=f"{labels.title}: {dataset}", xlabel=labels.x, ylabel=labels.y)
        axes.set(xlim=(-0.01 * labels.x_limit, 1.01 * labels.x_limit), ylim=(-0.01, 1.01))
        axes.grid(alpha=0.3)
        names = [f"{curve.name}: {curve.summary}" if curve.summary else curve.name for curve in curves]
        axes.legend(lines, names, loc="upper center", bbox_to_anchor=(0.5, -0.12), fontsize="small", frameon=False)
    return figure


def _as_drawn(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    if curve.plot != Plot.PRECISION_RECALL:
        return curve.x, curve.y
    # Steps, whose area is the average precision. A slanted line would show more.
    return np.r_[0, np.repeat(curve.x, 2)[:-1]], np.repeat(curve.y, 2)


def _confusion_figure(confusions: Mapping[str, Confusion]) -> Figure:
    most_rows = max(len(confusion.truths) for confusion in confusions.values())
    figure, panels = _panels(len(confusions), 3.7 + 0.4 * most_rows, 2.4 + 0.5 * most_rows)
    for axes, (name, (counts, truths, calls)) in zip(panels, confusions.items(), strict=True):
        # Each row is shaded by its own shares, since cancers are rare.
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, f"{count:.0f}", ha="center", va="center", color=colour)
        axes.set_xticks(range(len(calls)), calls, rotation=30, ha="right")
        axes.set_yticks(range(len(truths)), truths)
        axes.set(xlabel="called", ylabel="truth")
        axes.set_title(name, fontsize="small")
    return figure
