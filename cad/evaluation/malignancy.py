"""The malignancy figures of labelled data: those of a screening study, and those that lesions and images add."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cad.datasets.cases import Case
from cad.evaluation.classification import Scores
from cad.evaluation.curves import calibration_curve, roc_curve
from cad.evaluation.intervals import figure_text, with_intervals
from cad.evaluation.observe import Observation
from cad.evaluation.screening import screening_sections
from cad.evaluation.section import Confusion, Section, means
from cad.evaluation.subjects import Call, Level, Subject, Subjects
from cad.findings import Diagnosis

_HEALTHY_CATEGORIES = ("1", "2")
_DIAGNOSES = tuple(Diagnosis)


def lesion_subjects(seen: Observation, image: str) -> Iterator[Subject]:
    """The image's lesions of known pathology, as scored from their true boxes."""
    for number, one in enumerate(seen.lesions, 1):
        if one.lesion.malignant is None:
            continue
        malignancy, call = None, Call.NOT_READ
        if found := one.from_true_box:
            malignancy = found.malignancy
            call = Call.MALIGNANT if found.diagnosis == Diagnosis.MALIGNANT else Call.CLEARED
        yield Subject(f"{image} #{number}", None, seen.case.patient, one.lesion.malignant, malignancy, call)


def malignancy_sections(observations: Sequence[Observation], subjects: Subjects, by: Sequence[str]) -> list[Section]:
    sections = [
        _with_plain_figures(section, subjects[Level.IMAGE]) if section.name == "malignancy per image" else section
        for section in screening_sections(subjects, by)
    ]
    return [*sections, *_verdicts(observations), *_per_lesion(subjects[Level.LESION])]


def _scores(subjects: Sequence[Subject]) -> tuple[Scores, list[str]]:
    """Only `malignant` is a positive call here, and what was not read is called wrong."""
    called = [not one.is_cancer if one.call == Call.NOT_READ else one.call == Call.MALIGNANT for one in subjects]
    truth, score = [one.is_cancer for one in subjects], [one.score for one in subjects]
    return Scores(np.array(truth), np.array(score), np.array(called)), [one.patient for one in subjects]


def _with_plain_figures(section: Section, images: Sequence[Subject]) -> Section:
    scores, patients = _scores(images)
    figures = section.figures | with_intervals(scores.figures, patients)
    return replace(section, figures=figures, curves=[*section.curves, calibration_curve("per image", scores, patients)])


def _per_lesion(lesions: Sequence[Subject]) -> Iterator[Section]:
    if not lesions:
        return
    scores, patients = _scores(lesions)
    figures, name = with_intervals(scores.figures, patients), "per lesion, from true boxes"
    curves = [calibration_curve(name, scores, patients)]
    if figures["AUC"]["value"] is not None:
        curves.append(roc_curve(name, scores.ranking, patients, f"AUC {figure_text(figures['AUC'])}"))
    counts = {"lesions": len(lesions), "malignant": int(scores.truth.sum())}
    confusion = Confusion(scores.confusion(), _DIAGNOSES, _DIAGNOSES)
    yield Section(f"malignancy {name}", counts, figures, curves, confusion, family="lesions")


def _is_healthy(case: Case) -> bool:
    return case.birads in _HEALTHY_CATEGORIES if case.malignant is None else not case.malignant


def _verdicts(observations: Sequence[Observation]) -> Iterator[Section]:
    """How images are assessed. One that was not read gets the worst verdict for its kind."""
    for kind, chosen, worst in (
        ("cancer-free", [seen for seen in observations if _is_healthy(seen.case)], Call.MALIGNANT),
        ("cancer", [seen for seen in observations if seen.case.malignant], Call.CLEARED),
    ):
        rows = []
        for seen in chosen:
            call = Call.of(seen.result.assessment, seen.result.malignancy)
            call = worst if call == Call.NOT_READ else call
            rows.append((seen.case.patient, call == Call.MALIGNANT, call == Call.CLEARED))
        yield from means(f"verdicts on {kind} images", "images", rows, "called malignant", "cleared")
