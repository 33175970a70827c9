"""Measures a pipeline on one split of labelled data."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from cad.analysis import Analysis
from cad.datasets.cases import Case
from cad.evaluation.attributes import attribute_sections
from cad.evaluation.evaluation import POOLED, Evaluation, Measured
from cad.evaluation.left_out import without_seen_patients
from cad.evaluation.levels import LabelledResult, Outcome, breasts_and_exams, gathered, image_subject
from cad.evaluation.malignancy import lesion_subjects, malignancy_sections
from cad.evaluation.observe import Observation, observe
from cad.evaluation.screening import HOW_IT_IS_COUNTED
from cad.evaluation.sections import lesion_sections
from cad.evaluation.subgroups import check_columns, grouped, own_values
from cad.evaluation.subjects import Level, Subjects
from cad.findings import LesionType, OperatingPoint, Split, Stage, not_analysed
from cad.pipeline import Pipeline
from cad.threads import Progress, map_in_threads

_NO_SPLIT = (
    "The data name no split, so all their images count. That is fair only if the weights were not trained on them; "
    "`--split test` takes the share that training holds back."
)


def evaluate(
    pipeline: Pipeline,
    cases: Sequence[Case],
    split: Split | None = None,
    progress: Progress | None = None,
    on_analysis: Callable[[Case, Analysis], None] | None = None,
    by: Sequence[str] = (),
) -> Evaluation:
    """An image that cannot be analysed counts as wrong in every figure, so a failure never helps.

    Args:
        pipeline: It is given each image alone.
        cases: The labelled images.
        split: Which of them count. None takes the test split, and all of a table that names no split.
        progress: Shows how far the analysis is.
        on_analysis: Called with each image's analysis, from any thread.
        by: Columns whose subgroups get figures of their own.
    """
    unsplit = split is None and not all(case.split_given for case in cases)
    split = split or Split.TEST
    chosen = [case for case in cases if case.split == split or (unsplit and not case.split_given)]
    seen = [patient for model in pipeline.models.all for patient in model.manifest.public_patients_seen]
    chosen, left_out = without_seen_patients(chosen, seen if split == Split.TEST else (), split)
    from_table = _table_columns(chosen, by)

    def observed(case: Case) -> Observation:
        analysis = pipeline.analyse(case.image, Stage.RUN)
        if on_analysis:
            on_analysis(case, analysis)
        return observe(pipeline, case, analysis)

    observations = list(map_in_threads(observed, chosen, progress))

    groups: dict[str, list[Observation]] = {}
    for observation in observations:
        groups.setdefault(observation.case.dataset, []).append(observation)
    subjects, notes = {}, [*([_NO_SPLIT] if unsplit else []), *_label_notes(chosen)]
    notes += _coarse_notes(observations)
    for name, group in groups.items():
        root = Path(os.path.commonpath([case.image.parent for case in cases if case.dataset == name]))
        subjects[name], own_notes = _subjects(group, root, by, from_table)
        notes += [f"{name}: {note}" if len(groups) > 1 else note for note in own_notes]
    if len(groups) > 1:
        groups[POOLED] = observations
        subjects[POOLED] = {level: [one for own in subjects.values() for one in own[level]] for level in Level}

    points = {point: pipeline.models.operating_point(point) for point in OperatingPoint}
    datasets = {}
    for name, group in groups.items():
        sections = [
            *malignancy_sections(group, subjects[name], by),
            *lesion_sections(group, points),
            *attribute_sections(group),
        ]
        datasets[name] = Measured(len(group), len({one.case.patient for one in group}), sections, subjects[name])
    about = {
        "split": "no" if unsplit and not any(case.split_given for case in chosen) else split,
        "model": asdict(pipeline.model),
        **pipeline.thresholds._asdict(),
        "left_out_patients": left_out,
        "not_analysed": not_analysed(observation.result for observation in observations),
    }
    return Evaluation(f"cad evaluate, {about['split']} split", about, datasets, notes, by)


def _cells(case: Case) -> Mapping[str, str]:
    known = {"side": case.side, "view": case.view, "density": case.density, "birads": case.birads}
    return {**case.columns, **{column: str(value) for column, value in known.items() if value}}


def _table_columns(cases: Sequence[Case], by: Sequence[str]) -> set[str]:
    """Those of `by` that the tables have. A wrong one is refused now, and not after the analysis."""
    columns = {column for case in cases for column in _cells(case)}
    check_columns(by, columns)
    for column in by:
        grouped([_cells(case).get(column, "") for case in cases], column)
    return columns & set(by)


def _subjects(
    observations: Sequence[Observation], root: Path, by: Sequence[str], from_table: set[str]
) -> tuple[Subjects, list[str]]:
    labelled = []
    for seen in observations:
        case = seen.case
        result = replace(seen.result, source=case.image.relative_to(root).as_posix())
        own = own_values(result.density, result.maker)
        groups = {column: (_cells(case) if column in from_table else own).get(column, "") for column in by}
        outcome = None if case.malignant is None else Outcome(case.malignant, None, False, groups)
        labelled.append(
            LabelledResult(result, case.patient, case.exam or result.study, case.side or result.side, outcome)
        )
    subjects, notes = breasts_and_exams(gathered(labelled))
    subjects[Level.IMAGE] = [image_subject(one.result, one.patient, one.outcome) for one in labelled if one.outcome]
    subjects[Level.LESION] = [
        subject
        for seen, image in zip(observations, labelled, strict=True)
        for subject in lesion_subjects(seen, image.result.source)
    ]
    return subjects, notes


def _coarse_notes(observations: Sequence[Observation]) -> Iterator[str]:
    annotated = (seen.result for seen in observations if LesionType.CALCIFICATION in seen.case.annotated)
    if count := sum(result.calcifications_assessed is False for result in annotated):
        yield f"Images that are annotated for calcifications but too coarse for them, so any count as missed: {count}."


def _label_notes(cases: Sequence[Case]) -> Iterator[str]:
    yield HOW_IT_IS_COUNTED
    if any(case.malignant is not None for case in cases):
        yield "In the plain accuracy, sensitivity, specificity, precision, F1 and kappa, only malignant is positive."
    if count := sum(lesion.model_labelled or lesion.mask_by_model for case in cases for lesion in case.lesions):
        yield f"Lesions with a model-labelled box or mask flatter the figures that use them: {count}."
