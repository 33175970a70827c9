"""What the accuracy benchmarks share: their command line, and their tables."""

import argparse
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from cad.cli.text import plain_console
from cad.datasets.cases import Case
from cad.evaluation.intervals import with_intervals
from cad.training.run import Run

Table = Callable[[Path], Iterable[Sequence[str]]]


def print_tables(description: str | None, tables: Mapping[str, Table]) -> None:
    """Each table is a function that yields its header and then its rows."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=list(tables), action="append", help="one table; repeatable")
    parser.add_argument("-o", type=Path, default=Path("runs/benchmarks"), help="for checkpoints, to resume from")
    arguments = parser.parse_args()
    for name in arguments.only or tables:
        for index, row in enumerate(tables[name](arguments.o)):
            print(f"| {' | '.join(row)} |" + ("" if index else f"\n{'|---' * len(row)}|"), flush=True)
        print()


def run_in(folder: Path, cases: Sequence[Case] = ()) -> Run:
    return Run(cases, folder, plain_console(stderr=True))


def with_interval(figure: Callable[[np.ndarray], float], patients: Sequence[str | int]) -> str:
    found = with_intervals(lambda weights: {"": figure(weights)}, patients)[""]
    return f"{found['value']:.3f} ({found['low']:.2f} to {found['high']:.2f})"
