"""Splits subjects by their value in a column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from cad.datasets.table import parse_number
from cad.errors import UsageError

_MOST_GROUPS = 50
_MOST_NUMBERS = 20  # more different numbers than this are a measure, such as age, and not the names of groups
_UNKNOWN, _MIXED = "unknown", "mixed"
# What results know without a table. A table's column of the same name wins.
_OWN_COLUMNS = ("density", "maker", "manufacturer")


def own_values(density: str | None, maker: str | None) -> dict[str, str]:
    return dict(zip(_OWN_COLUMNS, (str(density or ""), maker or "", maker or ""), strict=True))


def check_columns(by: Iterable[str], in_tables: Iterable[str]) -> None:
    known = sorted({*in_tables, *_OWN_COLUMNS})
    for column in by:
        if column not in known:
            raise UsageError(f"--by {column}: no such column; choose from {', '.join(known)}")


def common_value(values: Iterable[str]) -> str:
    """The value of an exam or a breast, from those of its rows."""
    given = set(values) - {""}
    return _MIXED if len(given) > 1 else given.pop() if given else ""


def grouped(values: Sequence[str], column: str) -> dict[str, np.ndarray]:
    """The indices of each group's members, by its name. A measure is cut at its quartiles."""
    names = _quarters(values) or {value: value for value in set(values)}
    members = defaultdict(list)
    for index, value in enumerate(values):
        members[names.get(value, value) or _UNKNOWN].append(index)
    if len(members) > _MOST_GROUPS:
        raise UsageError(f"--by {column} gives {len(members)} groups, and the limit is {_MOST_GROUPS}; merge some")
    return {name: np.array(members[name]) for name in sorted(members, key=_natural_order)}


def _quarters(values: Sequence[str]) -> dict[str, str] | None:
    """The range of numbers that each value falls in, or None if the values are no measure."""
    numbers = {value: number for value in set(values) if (number := parse_number(value)) is not None}
    words = set(values) - set(numbers) - {"", _MIXED}
    # A few words, such as "n/a", stay groups of their own.
    if len(numbers) <= max(_MOST_NUMBERS, len(words)):
        return None
    ordered = np.sort([numbers[value] for value in values if value in numbers])
    quartiles = np.quantile(ordered, [0.25, 0.5, 0.75], method="lower")
    quarter = np.searchsorted(quartiles, ordered)
    ranges = {one: f"{ordered[quarter == one][0]:g} to {ordered[quarter == one][-1]:g}" for one in np.unique(quarter)}
    return {value: ranges[np.searchsorted(quartiles, number)] for value, number in numbers.items()}


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]
