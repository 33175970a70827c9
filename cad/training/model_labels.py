"""The detector boxes the cancers that have only an outcome, where it is sure which mark is the cancer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cad.datasets.cases import Case, Lesion
from cad.datasets.table import BOX_COLUMNS
from cad.files import csv_table
from cad.findings import SOFT_TISSUE, Diagnosis
from cad.stages.detect import Detection

_MIN_CONFIDENCE = 0.12
_MIN_SHARE_OF_ODDS = 0.5
_MIN_LOG_ODDS = -1.0


def is_unboxed_cancer(case: Case) -> bool:
    return bool(case.malignant) and not case.lesions


def with_model_box(case: Case, detection: Detection) -> Case:
    """`case` with a model-labelled lesion, if a confident mark holds most of the map's odds. Otherwise as it is."""
    cancer_map = detection.cancer_map
    if cancer_map is None:
        return case
    for finding in detection.findings:
        if finding.type not in SOFT_TISSUE or (finding.confidence or 0) < _MIN_CONFIDENCE:
            continue
        log_odds = cancer_map.within(finding.box)
        if log_odds > _MIN_LOG_ODDS and math.exp(log_odds - cancer_map.total()) >= _MIN_SHARE_OF_ODDS:
            lesion = Lesion(finding.type, finding.box, malignant=True, row=case.row, model_labelled=True)
            return replace(case, lesions=(lesion,), annotated=case.annotated | set(SOFT_TISSUE))
    return case


def write_model_labels(cases: Sequence[Case], path: Path) -> None:
    """The model-labelled lesions of `cases`, in the columns of lesions.csv."""
    with csv_table(path, ("image", "type", *BOX_COLUMNS, "pathology", "labelled_by")) as add_rows:
        for case in cases:
            own = [lesion for lesion in case.lesions if lesion.model_labelled]
            for lesion in own:
                pathology = Diagnosis.MALIGNANT if lesion.malignant else Diagnosis.BENIGN
                add_rows([(str(case.image), lesion.type, *lesion.box, pathology, "model")])
