"""Compares two scores on the same subjects. Both see each resample, so the interval is that of the difference."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cad.errors import CadError
from cad.evaluation.intervals import with_intervals
from cad.evaluation.page import MOST_LISTED, listing, write_page
from cad.evaluation.plots import write_plots
from cad.evaluation.screening import HOW_IT_IS_COUNTED, Screening
from cad.evaluation.section import Section, sections_as_json
from cad.evaluation.subjects import SCREENING_LEVELS, Call, Level, Subject
from cad.files import csv_table, write_atomically
from cad.findings import SCHEMA
from cad.validation.contenders import Contender

_CHANGES_FILE = "changes.csv"

Pair = tuple[Subject, Subject]


class Change(NamedTuple):
    """The scores need not share a scale, so a change is one of rank: the percentage of subjects that score lower."""

    name: str
    side: str | None
    outcome: int
    score_a: float | None
    score_b: float | None
    percentile_a: float
    percentile_b: float
    favours: str  # A or B; empty if the rank is the same

    def cells(self) -> list[str]:
        scores = ((self.score_a, self.percentile_a), (self.score_b, self.percentile_b))
        return [
            f"{self.name} {self.side or ''}".strip(),
            "cancer" if self.outcome else "cancer-free",
            *("not read" if score is None else f"{score:.4g} ({rank:.0f}%)" for score, rank in scores),
            self.favours,
        ]


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    sections: dict[Level, list[Section]]
    level: Level  # of the changes
    changes: list[Change]  # the largest first
    notes: list[str]

    @property
    def title(self) -> str:
        return f"cad compare: A is {self.a}, B is {self.b}"

    @property
    def change_columns(self) -> list[str]:
        return [self.level, "outcome", "A (percentile)", "B (percentile)", "favours"]

    def write(self, folder: Path) -> dict[str, Any]:
        """Writes comparison.json, changes.csv, the plots and the page, and returns what the first holds."""
        report = {
            "schema": SCHEMA,
            "a": self.a,
            "b": self.b,
            "notes": self.notes,
            "sections": sections_as_json([one for own in self.sections.values() for one in own]),
            "changed_most": [change._asdict() for change in self.changes[:MOST_LISTED]],
        }
        write_atomically(folder / "comparison.json", json.dumps(report, indent=1) + "\n")
        with csv_table(folder / _CHANGES_FILE, Change._fields) as add_rows:
            add_rows(self.changes)
        by_level = {f"per {level}": sections for level, sections in self.sections.items()}
        rows = [change.cells() for change in self.changes[:MOST_LISTED]]
        title = f"The {self.level.plural} that changed most"
        changes = listing(title, self.change_columns, rows, len(self.changes), _CHANGES_FILE)
        write_page(folder, self.title, by_level, write_plots(by_level, folder), self.notes, changes)
        return report


def compare(a: Contender, b: Contender) -> Comparison:
    """B's figures minus A's, at each level that both have."""
    pairs = {level: found for level in SCREENING_LEVELS if (found := _pairs(a, b, level))}
    if not pairs:
        hint = "" if a.has_calls == b.has_calls else "; beside a column, give the results folder and not its evaluation"
        raise CadError(f"{a.name} and {b.name} have no exam, breast or image in common{hint}")
    notes = list(dict.fromkeys([*a.notes, *b.notes]))
    for level, found in pairs.items():
        only_a, only_b = (len(one.subjects[level]) - len(found) for one in (a, b))
        if only_a or only_b:
            notes.append(f"Left out, since only one has them: {only_a} {level.plural} of A, and {only_b} of B.")
    with_calls = a.has_calls and b.has_calls
    notes += [HOW_IT_IS_COUNTED] if a.has_calls or b.has_calls else []
    sections = {level: paired_sections(level, found, (a.name, b.name), with_calls) for level, found in pairs.items()}
    widest = next(iter(pairs))
    return Comparison(a.name, b.name, sections, widest, _changes(pairs[widest]), notes)


def paired_sections(level: Level, pairs: Sequence[Pair], names: tuple[str, str], with_calls: bool) -> list[Section]:
    """A's figures, B's, and their difference. Without calls, only the figures of the ranking."""
    first, second = (Screening(subjects) for subjects in zip(*pairs, strict=True))
    # One evaluation may know the patients where the other knows only exams.
    first.patients = second.patients = min(first.patients, second.patients, key=lambda patients: len(set(patients)))
    parts = ("A", "B", "B minus A")

    def figures(weights: np.ndarray) -> dict[str, float]:
        a, b = (one.figures(weights) if with_calls else one.ranking.sweep(weights).figures() for one in (first, second))
        each = (a, b, {name: b[name] - a[name] for name in a})
        return {f"{part}/{name}": value for part, own in zip(parts, each, strict=True) for name, value in own.items()}

    measured = with_intervals(figures, first.patients)
    of_a, of_b, difference = (
        {name.removeprefix(f"{part}/"): figure for name, figure in measured.items() if name.startswith(f"{part}/")}
        for part in parts
    )
    return [
        Section(f"per {level}: A", first.counts(level), of_a, first.curves(f"A, {Path(names[0]).name}", of_a)),
        Section(f"per {level}: B", second.counts(level), of_b, second.curves(f"B, {Path(names[1]).name}", of_b)),
        Section(f"per {level}: B minus A", {level.plural: len(pairs)}, difference),
    ]


def _pairs(a: Contender, b: Contender, level: Level) -> list[Pair]:
    """By the rows of the sheet where both were matched to it, since two runs may name an exam differently."""

    def key(subject: Subject) -> tuple:
        return (subject.lines if a.from_sheet and b.from_sheet else subject.name, subject.side)

    others = {key(subject): subject for subject in b.subjects.get(level, ())}
    pairs = [(subject, others[key(subject)]) for subject in a.subjects.get(level, ()) if key(subject) in others]
    if differing := [one.title for one, other in pairs if one.is_cancer != other.is_cancer]:
        raise CadError(
            f"{a.name} and {b.name} disagree on the outcome of {len(differing)} {level.plural}, such as "
            f"{differing[0]}; evaluate both with the same outcomes"
        )
    return pairs


def _changes(pairs: Sequence[Pair]) -> list[Change]:
    ranks_a, ranks_b = (_percentiles([one.score for one in subjects]) for subjects in zip(*pairs, strict=True))
    changes = []
    for (a, b), rank_a, rank_b in zip(pairs, ranks_a, ranks_b, strict=True):
        favours = "" if rank_a == rank_b else "B" if (rank_b > rank_a) == a.is_cancer else "A"
        scores = (None if one.call == Call.NOT_READ else one.malignancy for one in (a, b))
        changes.append(Change(a.name, a.side, int(a.is_cancer), next(scores), next(scores), rank_a, rank_b, favours))
    return sorted(changes, key=lambda change: -abs(change.percentile_b - change.percentile_a))


def _percentiles(scores: Sequence[float]) -> list[float]:
    """Tied scores share the middle of their ranks."""
    ordered = np.sort(scores)
    places = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return (50 * places / len(ordered)).round(3).tolist()
