"""One titled group of figures, as the terminal, the page and metrics.json show it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cad.evaluation.curves import Curve
from cad.evaluation.intervals import Figure, with_intervals


class Confusion(NamedTuple):
    counts: np.ndarray
    truths: Sequence[str]  # the rows
    calls: Sequence[str]  # the columns


@dataclass(frozen=True)
class Section:
    name: str
    counts: dict[str, int]
    figures: dict[str, Figure]
    curves: Sequence[Curve] = ()
    confusion: Confusion | None = None
    family: str = ""  # on the page, sections of different families never share a table


def sections_as_json(sections: Sequence[Section]) -> dict[str, Any]:
    return {section.name: {"counts": section.counts, "figures": section.figures} for section in sections}


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items())


def means(name: str, unit: str, rows: Sequence[tuple], *figure_names: str) -> Iterator[Section]:
    """A section of means, or none without rows. Each row is a patient, then a value for each figure."""
    if rows:
        values = np.array([row[1:] for row in rows], np.float64)
        figures = with_intervals(
            lambda weights: dict(zip(figure_names, weights @ values / weights.sum(), strict=True)),
            [row[0] for row in rows],
        )
        yield Section(name, {unit: len(rows)}, figures)
