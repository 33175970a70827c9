"""The figures of a screening study, for exams, breasts or images, and for their subgroups."""

from collections.abc import Iterator, Sequence

import numpy as np

from cad.evaluation.curves import Curve, precision_recall_curve, roc_curve
from cad.evaluation.intervals import Figure, figure_text, share, with_intervals
from cad.evaluation.ranking import Ranking
from cad.evaluation.section import Confusion, Section
from cad.evaluation.subgroups import grouped
from cad.evaluation.subjects import SCREENING_LEVELS, Call, Level, Subject, Subjects

HOW_IT_IS_COUNTED = (
    "A recall is whatever is not cleared as normal or benign: indeterminate counts as recalled, but not as called "
    "malignant. What was not read in full counts as wrong: a missed cancer, or else a false alarm."
)

_CALLS = tuple(Call)
_CLEARED, _INDETERMINATE, _MALIGNANT, _NOT_READ = range(len(_CALLS))


class Screening:
    """Subjects of one level, as arrays. `weights` counts each subject for the bootstrap."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self.patients = [subject.patient for subject in subjects]
        self.truth = np.array([subject.is_cancer for subject in subjects], bool)
        self.score = np.array([subject.score for subject in subjects], np.float64)
        self.ranking = Ranking(self.truth, self.score)
        calls = np.array([_CALLS.index(subject.call) for subject in subjects], np.intp)
        self._cells = len(_CALLS) * self.truth + calls

    def confusion(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The cancer-free, then the cancers: how many were cleared, indeterminate, malignant and not read."""
        return np.bincount(self._cells, weights, 2 * len(_CALLS)).reshape(2, -1)

    def figures(self, weights: np.ndarray | None = None) -> dict[str, float]:
        free, cancers = confusion = self.confusion(weights)
        everything = confusion.sum()
        recalls = everything - confusion[:, _CLEARED].sum()
        found = cancers[_INDETERMINATE] + cancers[_MALIGNANT]
        return {
            **self.ranking.sweep(weights).figures(),
            "recall rate": share(recalls, everything),
            "cancers found per 1,000": share(1000 * found, everything),
            "positive predictive value": share(found, recalls),
            "sensitivity of recall": share(found, cancers.sum()),
            "specificity of recall": share(free[_CLEARED], free.sum()),
            "cancers called malignant": share(cancers[_MALIGNANT], cancers.sum()),
            "cancer-free called malignant": share(free[_MALIGNANT] + free[_NOT_READ], free.sum()),
        }

    def counts(self, level: Level) -> dict[str, int]:
        counts = {level.plural: len(self.truth), "malignant": int(self.truth.sum())}
        not_read = int(self.confusion()[:, _NOT_READ].sum())
        return counts | {"not read in full": not_read} if not_read else counts

    def curves(self, name: str, figures: dict[str, Figure]) -> list[Curve]:
        """None, unless there are both cancers and cancer-free subjects. `figures` go into the legends."""
        if figures["AUC"]["value"] is None:
            return []
        auc, precision = figure_text(figures["AUC"]), figure_text(figures["average precision"])
        return [
            roc_curve(name, self.ranking, self.patients, f"AUC {auc}"),
            precision_recall_curve(name, self.ranking, self.patients, f"AP {precision}"),
        ]


def screening_sections(subjects: Subjects, by: Sequence[str] = ()) -> list[Section]:
    """The figures of each level, and then those of the subgroups in each of the columns `by`."""
    levels = [level for level in SCREENING_LEVELS if subjects.get(level)]
    subgroups = [one for column in by for level in levels for one in _subgroups(level, subjects[level], column)]
    return [_whole(level, subjects[level]) for level in levels] + subgroups


def _whole(level: Level, subjects: Sequence[Subject]) -> Section:
    screening = Screening(subjects)
    figures = with_intervals(screening.figures, screening.patients)
    return Section(
        f"malignancy per {level}",
        screening.counts(level),
        figures,
        screening.curves(f"per {level}", figures),
        Confusion(screening.confusion(), ("cancer-free", "cancer"), _CALLS),
    )


def _subgroups(level: Level, subjects: Sequence[Subject], column: str) -> Iterator[Section]:
    """The AUC that owes nothing to differences between the groups, and then each group's figures."""
    members = grouped([subject.groups.get(column, "") for subject in subjects], column)
    groups = {name: Screening([subjects[index] for index in indices]) for name, indices in members.items()}

    def within_groups(weights: np.ndarray) -> dict[str, float]:
        sweeps = [groups[name].ranking.sweep(weights[indices]) for name, indices in members.items()]
        in_order, pairs = sum(sweep.pairs_in_order for sweep in sweeps), sum(sweep.pairs for sweep in sweeps)
        return {"AUC": share(in_order, pairs)}

    yield Section(
        f"malignancy per {level}, pairs of the same {column}",
        {level.plural: len(subjects), "groups": len(groups)},
        with_intervals(within_groups, [subject.patient for subject in subjects]),
        family=f"within {column}",
    )
    for name, group in groups.items():
        figures = with_intervals(group.figures, group.patients)
        yield Section(f"malignancy per {level}, {column} = {name}", group.counts(level), figures, family=column)
