"""Lesions for the classifier from images that have only an outcome, so that it learns digital screening images too."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cad.datasets.cases import Case, Lesion
from cad.findings import SOFT_TISSUE
from cad.pipeline import Pipeline
from cad.stages.detect import Detection
from cad.training.model_labels import is_unboxed_cancer, with_model_box
from cad.training.outcomes import is_cancer_free, lesion_risk, scanner_of
from cad.training.run import Run

_MIN_FALSE_MARK_CONFIDENCE = 0.06


def model_labelled_cases(run: Run, pipeline: Pipeline, cases: Sequence[Case]) -> list[Case]:
    """The cancers that the detector can box, and its marks on cancer-free breasts as benign lesions.

    Each scanner gets about as many of the second as of the first. Otherwise its look alone would tell the outcome.

    Args:
        run: It shows the progress.
        pipeline: Its detector marks the images.
        cases: Of one split. Only those without lesions are looked at.
    """

    def boxed(case: Case) -> Case:
        return with_model_box(case, pipeline.detection(case.frame()))

    unboxed = [case for case in cases if is_unboxed_cancer(case) and pipeline.models.detector_shape.cancer_map]
    labelled = [case for case in run.prepared(boxed, unboxed, "boxing cancers") if case.lesions]
    wanted = _wanted_false_marks([*cases, *labelled])
    healthy = [case for case in cases if is_cancer_free(case) and not case.lesions]
    for index in run.tracked(np.random.default_rng(0).permutation(len(healthy)), "marking", len(healthy)):
        case = healthy[index]
        if wanted[scanner_of(case)] > 0 and (lesion := _surest_mark(case, pipeline.detection(case.frame()))):
            wanted[scanner_of(case)] -= 1
            labelled.append(replace(case, lesions=(lesion,)))
    return labelled


def _wanted_false_marks(cases: Sequence[Case]) -> Counter[tuple[str, str]]:
    """For each scanner, what its benign lesions lack of its cancers; and at least half as many as those."""
    cancers: Counter[tuple[str, str]] = Counter()
    benign: Counter[tuple[str, str]] = Counter()
    for case in cases:
        risks = [lesion_risk(lesion) for lesion in case.lesions if lesion.type in SOFT_TISSUE]
        cancers[scanner_of(case)] += sum(risk >= 0.5 for risk in risks)
        benign[scanner_of(case)] += sum(0 <= risk < 0.5 for risk in risks)
    return Counter({scanner: max(count - benign[scanner], count // 2) for scanner, count in cancers.items()})


def _surest_mark(case: Case, detection: Detection) -> Lesion | None:
    for finding in detection.findings:
        if finding.type in SOFT_TISSUE and (finding.confidence or 0) >= _MIN_FALSE_MARK_CONFIDENCE:
            return Lesion(finding.type, finding.box, malignant=False, row=case.row, model_labelled=True)
    return None
