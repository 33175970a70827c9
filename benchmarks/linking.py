"""How well the CC and MLO findings of a lesion are linked, on CBIS-DDSM val. It needs CAD_DATA."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cad import Pipeline
from cad.datasets.cases import Case, Lesion, in_split, load_cases
from cad.evaluation.detection import match
from cad.evaluation.intervals import with_intervals
from cad.findings import SOFT_TISSUE, Finding, ImageInfo, Mark, Result, Split, Status
from cad.linking.pairs import Gaps, gaps, link_views, possible_pairs
from cad.linking.place import placed

Finder = Callable[[Case], Sequence[Finding]]


@dataclass(frozen=True)
class Breast:
    patient: str
    side: str
    results: list[Result]  # CC, then MLO
    marked_pairs: set[tuple[Mark, Mark]]  # the lesions that have a finding in both views
    all_pairs: int  # the lesions that the data set lists in both views


def breasts(split: Split, find: Finder, limit: int | None) -> Iterator[Breast]:
    views: dict[tuple[str, str], dict[str | None, Case]] = defaultdict(dict)
    for case in in_split(load_cases([Path("cbis-ddsm")]), split):
        views[case.patient, case.side or ""][case.view] = case
    with_both = [(key, [cases["CC"], cases["MLO"]]) for key, cases in views.items() if {"CC", "MLO"} <= set(cases)]
    for (patient, side), cases in with_both[:limit]:
        results = [result_of(case, find(case)) for case in cases]
        cc, mlo = (marks_by_lesion(image, cases[image], results[image]) for image in (0, 1))
        listed = set.intersection(*({lesion_number(lesion) for lesion in case.lesions} for case in cases))
        yield Breast(patient, side, results, {(cc[number], mlo[number]) for number in cc if number in mlo}, len(listed))


def result_of(case: Case, findings: Sequence[Finding]) -> Result:
    frame = case.frame()
    # The data set marks no calcifications, so their links cannot be judged.
    soft_tissue = tuple(finding for finding in findings if finding.type in SOFT_TISSUE)
    result = Result(case.image.name, Status.ANALYSED, image=ImageInfo(*frame.input_size, case.side, case.view))
    return placed(replace(result, findings=soft_tissue), frame)


def lesion_number(lesion: Lesion) -> str:
    """CBIS-DDSM gives a lesion one number in both views, which ends its mask's name."""
    return lesion.mask.stem.rpartition("_")[2] if lesion.mask else "1"


def marks_by_lesion(image: int, case: Case, result: Result) -> dict[str, Mark]:
    hits = match(case, result.findings, SOFT_TISSUE)
    return {lesion_number(lesion): Mark(image, result.findings.index(found)) for found, lesion in hits if lesion}


def measure(name: str, measured: list[Breast]) -> None:
    links = [link_views(breast.results) for breast in measured]
    made = np.array([len(found) for found in links])
    right = np.array(
        [
            sum((link.cc, link.mlo) in breast.marked_pairs for link in found)
            for breast, found in zip(measured, links, strict=True)
        ]
    )
    totals = {
        "links right": made,
        "pairs linked, of those marked in both views": np.array([len(breast.marked_pairs) for breast in measured]),
        "pairs linked, of all": np.array([breast.all_pairs for breast in measured]),
    }
    shares = with_intervals(
        lambda weights: {what: weights @ right / (weights @ total) for what, total in totals.items()},
        [breast.patient for breast in measured],
    )
    print(f"{name}, {len(measured)} breasts")
    for what, share in shares.items():
        interval = f"{share['low']:.2f} to {share['high']:.2f}"
        print(f"  {what}: {right.sum()} of {totals[what].sum()} = {share['value']:.2f} ({interval})")
    print("  quadrants:", dict(Counter(str(link.quadrant) for found in links for link in found).most_common()))


def strangers(measured: list[Breast]) -> None:
    """Most breasts here have one lesion, so linking everything would score well. This cannot be passed that way."""
    linked = []
    for side in ("L", "R"):
        same_side = [breast for breast in measured if breast.side == side]
        linked += [
            bool(link_views([one.results[0], other.results[1]]))
            for one in same_side
            for other in same_side
            if one.patient != other.patient
        ]
    print(f"  a CC and another woman's MLO get a link: {np.mean(linked):.2f} of {len(linked)}")


def fit(training: list[Breast]) -> None:
    from sklearn.linear_model import LogisticRegression

    pairs = [(breast, cc, mlo) for breast in training for cc, mlo in possible_pairs(breast.results, breast.side)]
    are_one = [(cc.mark, mlo.mark) in breast.marked_pairs for breast, cc, mlo in pairs]
    model = LogisticRegression(C=100, max_iter=1000).fit([gaps(cc, mlo) for _, cc, mlo in pairs], are_one)
    print(f"{len(pairs)} pairs: {Gaps(*model.coef_[0].round(1).tolist())}, intercept {model.intercept_[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="fit the weights on the train split instead")
    parser.add_argument("--breasts", type=int, help="use only this many")
    arguments = parser.parse_args()
    pipeline = Pipeline()

    def detected(case: Case) -> Sequence[Finding]:
        return pipeline.detect(case.image).findings

    def true_boxes(case: Case) -> Sequence[Finding]:
        return [Finding(lesion.type, lesion.box) for lesion in case.lesions if lesion.type]

    if arguments.fit:
        return fit(list(breasts(Split.TRAIN, detected, arguments.breasts)))
    for name, find in (("True boxes", true_boxes), ("Detected findings", detected)):
        measured = list(breasts(Split.VAL, find, arguments.breasts))
        measure(name, measured)
        strangers(measured)


if __name__ == "__main__":
    main()
