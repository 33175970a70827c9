"""Sets a site's thresholds from its own results, and writes a folder that `--weights` takes."""

import filecmp
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cad.config.inference import pipeline_settings
from cad.errors import CadError, UsageError
from cad.evaluation.intervals import with_intervals
from cad.evaluation.screening import Screening
from cad.evaluation.section import Section, means
from cad.evaluation.subjects import Call, Level, Subject, widest_level
from cad.files import replacing
from cad.findings import Preset, Scale
from cad.scoring import Limits, find_scoring, scoring_file
from cad.site import Site
from cad.stages.stage_models import find_models, joint_sha256, model_names
from cad.store.records import ExamScores
from cad.validation.matching import match
from cad.validation.outcomes import subjects_of
from cad.validation.scores import models_of, read_scores
from cad.validation.sheet import Sheet
from cad.validation.thresholds import for_outcomes, for_recall_rate
from cad.verdict import assessment_at

_RECALL = "A recall is every exam that is not cleared: indeterminate, malignant, or not read in full."
_BLIND = "A recall rate says nothing of the cancers that are missed. Check those with `cad evaluate --outcomes`."
_OPTIMISTIC = "These figures are of the sample that set the thresholds. Check them on other exams."


class Targets(NamedTuple):
    """What the thresholds are to achieve on known outcomes."""

    sheet: Sheet
    sensitivity: float
    specificity: float


class Calibration(NamedTuple):
    site: Site
    sections: list[Section]  # what the thresholds give on the sample
    notes: list[str]


def calibrate(results: Path, goal: float | Targets, output: Path, weights: Path | None = None) -> Calibration:
    """Writes `site.json`, with the user's own models if there are any.

    Args:
        results: What `cad run` wrote for a sample of the site's exams.
        goal: A recall rate, or targets on outcomes.
        output: The weights folder to write.
        weights: The models that made the results, unless they were the shipped ones.
    """
    exams, _ = read_scores(results)
    preset, sha256 = _weights_behind(exams, results, weights)
    own_files = {file.name: file for file in _weights_files(preset, weights)}
    for file in _weights_files(preset, output):
        if file.name not in own_files or not filecmp.cmp(file, own_files[file.name], shallow=False):
            raise UsageError(f"{output} holds a {file.name} that did not make these results; choose another -o")
    if isinstance(goal, Targets):
        thresholds, basis, sections, notes = _from_outcomes(exams, goal)
    else:
        thresholds, basis, sections, notes = _from_recall_rate(exams, goal)
    for name, file in own_files.items():
        with replacing(output / name) as copy:
            shutil.copyfile(file, copy)
    site = Site(model_sha256=sha256, basis=basis, **thresholds._asdict())
    site.write(output)
    option = "" if preset == Preset.DEFAULT else f" --preset {preset}"
    return Calibration(site, sections, [_RECALL, *notes, f"Use the thresholds with --weights {output}{option}"])


_Chosen = tuple[Limits, dict[str, float], list[Section], list[str]]


def _from_recall_rate(exams: Sequence[ExamScores], rate: float) -> _Chosen:
    scores = np.array([exam.malignancy for exam in exams if exam.complete and exam.malignancy is not None])
    thresholds = for_recall_rate(scores, len(exams) - len(scores), rate)
    calls = [(exam.patient or exam.key, _call(exam.malignancy, exam.complete, thresholds)) for exam in exams]
    rows = [(patient, call != Call.CLEARED, call == Call.MALIGNANT, call == Call.NOT_READ) for patient, call in calls]
    sections = list(means("on this sample", "exams", rows, "recall rate", "called malignant", "not read in full"))
    return thresholds, {"recall_rate": rate, "exams": len(exams)}, sections, [_BLIND]


def _from_outcomes(exams: Sequence[ExamScores], targets: Targets) -> _Chosen:
    matching = match(targets.sheet, exams)
    by_level, notes = subjects_of(matching)
    level = widest_level(by_level) or Level.EXAM
    subjects = by_level[level]
    # What was not read is recalled at any threshold, so it has no say in them.
    read = [one for one in subjects if one.call != Call.NOT_READ]
    cancers, free = (np.array([one.score for one in read if one.is_cancer == kind]) for kind in (True, False))
    thresholds = for_outcomes(cancers, free, targets.sensitivity, targets.specificity)

    def called_anew(one: Subject) -> Subject:
        return replace(one, call=_call(one.malignancy, one.call != Call.NOT_READ, thresholds))

    screening = Screening([called_anew(one) for one in subjects])
    section = Section("on this sample", screening.counts(level), with_intervals(screening.figures, screening.patients))
    basis = {"sensitivity": targets.sensitivity, "specificity": targets.specificity}
    basis |= {level.plural: len(read), "cancers": len(cancers)}
    return thresholds, basis, [section], [*matching.notes(), *notes, _OPTIMISTIC]


def _call(malignancy: float | None, complete: bool, thresholds: Limits) -> Call:
    assessment = assessment_at(malignancy or 0, Scale(None, *thresholds), has_findings=False)
    return Call.of(assessment, malignancy, complete)


def _weights_behind(exams: list[ExamScores], results: Path, weights: Path | None) -> tuple[Preset, str]:
    """The preset that made the results, and the hash of its weights."""
    hashes = models_of(exams)
    if len(hashes) > 1 or None in hashes:
        raise CadError(f"{results}: the results were made with different weights; run all the exams with one set")
    for preset in Preset:
        detector, _, classifier, *_ = models = find_models(pipeline_settings(preset), weights)
        if (sha256 := joint_sha256(models, find_scoring(weights, detector, classifier))) in hashes:
            return preset, sha256
    which = f"those in {weights}" if weights else "the shipped ones"
    raise UsageError(f"{results} was made with other weights than {which}; name them with --weights, or run it again")


def _weights_files(preset: Preset, folder: Path | None) -> list[Path]:
    """The files in the folder that the preset would use in place of the shipped ones."""
    settings = pipeline_settings(preset)
    models = (f"{model}.{ending}" for model in model_names(settings) for ending in ("onnx", "json"))
    names = [scoring_file(settings.classifier), *models]
    return [folder / name for name in names if (folder / name).exists()] if folder else []
