"""FROC, ROC, calibration and confusion plots."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from cad.evaluation.classification import Scores
from cad.evaluation.detection import Marks
from cad.evaluation.sections import Section
from cad.files import replacing

_CLASSES = ("benign", "malignant")


def write_plots(by_dataset: Mapping[str, Sequence[Section]], folder: Path) -> None:
    curves = {f"{dataset}: {section.name}": section.curve for dataset, found in by_dataset.items() for section in found}
    marks = {name: curve for name, curve in curves.items() if isinstance(curve, Marks) and curve.lesions.sum()}
    scores = {name: curve for name, curve in curves.items() if isinstance(curve, Scores)}
    confusions = {name: curve.confusion() for name, curve in scores.items()}
    _write(_figures(marks, scores, confusions, _CLASSES), folder)


def write_class_plots(scores: dict[str, Scores], confusion: np.ndarray, classes: Sequence[str], folder: Path) -> None:
    """`scores` sets each class against the rest."""
    _write(_figures({}, scores, {"": confusion}, classes), folder)


def _write(drawn: Iterator[tuple[str, Figure]], folder: Path) -> None:
    # Names of data sets and classes are the user's text, not formulas.
    with rc_context({"text.parse_math": False}):
        figures = dict(drawn)
        for name in ("froc", "roc", "calibration", "confusion"):
            if name in figures:
                with replacing(folder / f"{name}.png") as file:
                    figures[name].savefig(file, format="png", dpi=110)
            else:
                (folder / f"{name}.png").unlink(missing_ok=True)


def _figures(
    marks: dict[str, Marks], scores: dict[str, Scores], confusions: dict[str, np.ndarray], classes: Sequence[str]
) -> Iterator[tuple[str, Figure]]:
    if marks:
        froc = {name: curve.froc() for name, curve in marks.items()}
        yield "froc", _lines("FROC", "false marks per image", "sensitivity", froc, x_limit=4)
    if scores:
        roc = {f"{name} (AUC {curve.auc():.2f})": curve.roc() for name, curve in scores.items()}
        yield "roc", _lines("ROC", "1 - specificity", "sensitivity", roc)
        reliability = {name: curve.calibration()[:2] for name, curve in scores.items()}
        yield "calibration", _lines("Calibration", "mean score", "true share", reliability, marker="o")
        yield "confusion", _confusion(confusions, classes)


def _lines(
    title: str,
    x_name: str,
    y_name: str,
    lines: Mapping[str, tuple[np.ndarray, ...]],
    x_limit: float = 1,
    marker: str = "",
) -> Figure:
    figure = Figure(figsize=(7, 6.5), layout="constrained")
    axes = figure.subplots()
    drawn = [axes.plot(x, y, marker=marker)[0] for x, y in lines.values()]
    if x_limit == 1:
        axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    axes.set(title=title, xlabel=x_name, ylabel=y_name, xlim=(0, x_limit), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    figure.legend(drawn, list(lines), loc="outside lower center", fontsize="small", frameon=False)
    return figure


def _confusion(confusions: dict[str, np.ndarray], classes: Sequence[str]) -> Figure:
    columns, rows, side = min(len(confusions), 2), (len(confusions) + 1) // 2, 3.5 + 0.4 * len(classes)
    figure = Figure(figsize=(side * columns, side * rows), layout="constrained")
    for index, (name, counts) in enumerate(confusions.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.imshow(counts, cmap="Blues", vmin=0)
        for (row, column), count in np.ndenumerate(counts):
            axes.text(column, row, f"{count:.0f}", ha="center", color="white" if count > counts.max() / 2 else "black")
        axes.set_xticks(range(len(classes)), classes, rotation=30, ha="right")
        axes.set_yticks(range(len(classes)), classes)
        axes.set(xlabel="called", ylabel="truth")
        axes.set_title(name, fontsize="small")
    return figure
