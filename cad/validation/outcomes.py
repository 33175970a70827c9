"""Scores the results in a folder against a sheet of outcomes. No image is analysed again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cad.datasets.table import Row
from cad.errors import CadError
from cad.evaluation.evaluation import Evaluation, Measured
from cad.evaluation.levels import LabelledExam, LabelledResult, Outcome, breasts_and_exams, gathered, image_subject
from cad.evaluation.screening import HOW_IT_IS_COUNTED, screening_sections
from cad.evaluation.subgroups import check_columns, own_values
from cad.evaluation.subjects import Level, Subject, Subjects
from cad.store.records import ExamScores
from cad.validation.finders import plain_id
from cad.validation.matching import Matching, match
from cad.validation.scores import as_result, models_of, read_scores
from cad.validation.sheet import EXAM_KEYS, Key, Sheet

_NO_GROUPS: Mapping[str, str] = {}


def evaluate_results(folder: Path, sheet: Sheet, by: Sequence[str] = ()) -> tuple[Evaluation, Matching]:
    """The figures of a screening study.

    Args:
        folder: What `cad run` wrote.
        sheet: The outcomes.
        by: Columns whose subgroups get figures of their own: the sheet's, those of `--exams`, or the results' own.
    """
    exams, preset = read_scores(folder)
    check_columns(by, {*sheet.columns, *(column for exam in exams for column in exam.columns)})
    matching = match(sheet, exams)
    subjects, notes = subjects_of(matching, by)
    notes = [*matching.notes(), *notes, HOW_IT_IS_COUNTED]
    matched = [exams[place] for place in matching.rows]
    models = models_of(matched)
    if len(models) > 1 or None in models:
        notes.append("The results were made with different weights, whose scores may not rank alike.")
    if not any(subjects.values()):
        raise CadError(f"{sheet.path}: nothing to evaluate. {' '.join(notes[1:-1])}")
    unread = [exam.key for exam in matched if not exam.complete]
    about = {
        "model": {"name": preset, "sha256": models.pop() if len(models) == 1 else None},
        "matching": matching.as_json(),
        "not_read_in_full": unread,
    }
    if unread:
        notes.append(f"Exams that were not read in full: {len(unread)}.")
    patients = {one.patient for level in subjects.values() for one in level}
    images = sum(len(exam.images) for exam in matched)
    measured = Measured(images, len(patients), screening_sections(subjects, by), subjects)
    name = folder.resolve().name
    return Evaluation(f"cad evaluate: {name}", about, {name: measured}, notes, by), matching


def subjects_of(matching: Matching, by: Sequence[str] = ()) -> tuple[Subjects, list[str]]:
    """The exams, breasts and images that the rows give an outcome for, and notes on them."""
    sheet = matching.sheet
    labelled, loose, images = [], [], []
    for place, rows in matching.rows.items():
        exam = matching.exams[place]
        given_patient = next(filter(None, (sheet.text(row, Key.PATIENT) for row, _ in rows)), "")
        patient = plain_id(given_patient).casefold() or exam.patient or exam.key
        outcomes = []
        for row, image_place in rows:
            said = Outcome(sheet.is_cancer(row), None, False, _groups(row, exam, by), row.line)
            sides = sheet.sides(row)
            if image_place is None:
                outcomes += [said._replace(side=side) for side in sides] or [said._replace(covers_exam=True)]
                continue
            result = as_result(exam.images[image_place], exam.scale)
            side = result.side or (sides[0] if len(sides) == 1 else None)
            images.append(image_subject(result, patient, said))
            named = next(filter(None, (sheet.text(row, key) for key in EXAM_KEYS)), None)
            if exam.key == result.source and (named or given_patient):
                # The run did not know this image's exam, but the sheet does.
                loose.append(LabelledResult(result, plain_id(given_patient) or str(named), named, side, said))
            else:
                outcomes.append(said._replace(side=side))
        labelled.append(LabelledExam(exam, patient, outcomes))
    subjects, notes = breasts_and_exams([*labelled, *gathered(loose)], keep_doubtful=True)
    subjects[Level.IMAGE] = _once_each(images)
    return subjects, notes


def _once_each(images: Sequence[Subject]) -> list[Subject]:
    """An image with several rows, as for several lesions, shows a cancer if any row says so."""
    merged: dict[str, Subject] = {}
    for image in images:
        if earlier := merged.get(image.name):
            image = replace(earlier, is_cancer=earlier.is_cancer or image.is_cancer, lines=earlier.lines + image.lines)
        merged[image.name] = image
    return list(merged.values())


def _groups(row: Row, exam: ExamScores, by: Sequence[str]) -> Mapping[str, str]:
    if not by:
        return _NO_GROUPS
    known = {**own_values(exam.density, exam.maker), **exam.columns}
    return {column: plain_id(row.text(column)) if column in row.cells else known.get(column, "") for column in by}
