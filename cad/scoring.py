"""How the cancer map and the marks become one score. The weights are fitted on val, and kept in `score.json`."""

import math
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from cad.errors import CadError
from cad.files import SHIPPED_WEIGHTS
from cad.findings import OperatingPoint, Scale
from cad.models import Model

FORMAT = 1
# A mark that is less likely than this to be a cancer says no more than no mark at all, and need not be scored.
LEAST_RISK = 0.02

_SUREST = 1e-4
_OLDER_LEAST_RISK = 0.001
_OLDER_MALIGNANT_CONFIDENCE = 0.5


class Blend(NamedTuple):
    """Log odds as a weighted sum of two others."""

    classifier: float
    cancer_map: float
    intercept: float

    def __call__(self, chance: float, map_log_odds: float) -> float:
        return probability(self.classifier * log_odds(chance) + self.cancer_map * map_log_odds + self.intercept)


CLASSIFIER_ALONE = Blend(1.0, 0.0, 0.0)


class Limits(NamedTuple):
    cleared_below: float
    malignant_from: float


class Scoring(BaseModel, frozen=True, defer_build=True):
    format: int = FORMAT
    fitted_for: tuple[str, str]  # the hashes of the detector and of the classifier
    prevalence: float | None
    # A lesion's malignancy, from the SVM's score and the map's score of its box.
    lesion: Blend
    lesion_malignant_from: float
    # An image's malignancy, from its riskiest mark and the whole map.
    image: Blend
    least_risk: float = LEAST_RISK
    limits: dict[OperatingPoint, Limits]
    val: dict[str, float] = {}

    def scale(self, point: OperatingPoint) -> Scale:
        return Scale(self.prevalence, *self.limits[point])

    def cancer_probability(self, risk: float, map_log_odds: float) -> float:
        """On the image's scale. `risk` is a mark's confidence times its malignancy."""
        return self.image(max(risk, self.least_risk), map_log_odds)


def scoring_file(classifier: str) -> str:
    """Each preset's classifier has its own: score.json, or score-paper.json."""
    return f"{classifier.replace('classify', 'score')}.json"


def find_scoring(folder: Path | None, detector: Model, classifier: Model) -> Scoring:
    """The scoring in `folder`, else the shipped one. If it was fitted for other models, it ranks and claims no more."""
    if not detector.manifest.network.get("cancer_map"):
        return _without_a_map(detector, classifier)
    name = scoring_file(classifier.path.stem)
    scoring = _read(folder / name if folder and (folder / name).exists() else SHIPPED_WEIGHTS / name)
    if scoring.fitted_for == (detector.manifest.sha256, classifier.manifest.sha256):
        return scoring
    unfitted = {"lesion": CLASSIFIER_ALONE, "lesion_malignant_from": classifier.threshold("malignant")}
    return scoring.model_copy(update={**unfitted, "prevalence": None, "val": {}})


def log_odds(chance: float) -> float:
    chance = min(max(chance, _SUREST), 1 - _SUREST)
    return math.log(chance / (1 - chance))


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _without_a_map(detector: Model, classifier: Model) -> Scoring:
    """The score is the riskiest mark's. No image is cleared in which a shown mark is called malignant."""
    threshold = classifier.threshold("malignant")
    limits = {}
    for point in OperatingPoint:
        confidence = detector.threshold(point)
        limits[point] = Limits(
            round(max(confidence * threshold, 2 * _OLDER_LEAST_RISK), 4),
            round(max(max(confidence, _OLDER_MALIGNANT_CONFIDENCE) * threshold, 2 * _OLDER_LEAST_RISK), 4),
        )
    return Scoring(
        fitted_for=(detector.manifest.sha256, classifier.manifest.sha256),
        prevalence=None,
        lesion=CLASSIFIER_ALONE,
        lesion_malignant_from=threshold,
        image=CLASSIFIER_ALONE,
        least_risk=_OLDER_LEAST_RISK,
        limits=limits,
    )


def _read(path: Path) -> Scoring:
    try:
        scoring = Scoring.model_validate_json(path.read_bytes())
    except OSError as error:
        raise CadError(f"{path}: cannot read the score's weights: {error.strerror}") from error
    except ValidationError as error:
        raise CadError(f"{path}: the score's weights are damaged: {error.errors()[0]['msg']}") from error
    if scoring.format > FORMAT:
        raise CadError(f"{path}: these weights need a newer release of cad")
    if set(scoring.limits) != set(OperatingPoint):
        raise CadError(f"{path}: the score's weights are damaged: an operating point lacks its limits")
    return scoring
