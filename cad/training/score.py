"""Fits the score on val: how the cancer map and the classifier are weighed, and where the assessment changes.

It takes val, since the networks have learned the train split's cancers and are far too sure of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from cad.config.training import ScoreTraining
from cad.datasets.cases import Case, in_split
from cad.evaluation.classification import auc
from cad.files import write_atomically
from cad.findings import SOFT_TISSUE, Finding, OperatingPoint, Split, Stage, Status
from cad.pipeline import Pipeline
from cad.scoring import CLASSIFIER_ALONE, LEAST_RISK, Blend, Limits, Scoring, log_odds, scoring_file
from cad.stages.regions import Regions
from cad.training.outcomes import is_cancer, is_cancer_free
from cad.training.run import Run
from cad.training.svm import balanced_threshold

# Of each class. With fewer, the fit would be worse than the one that came with the starting weights.
FEWEST = 25
_RIDGE = 1.0
# No val set is large enough to show that either source of evidence can be ignored.
_LEAST_WEIGHT = 0.1


@dataclass(frozen=True)
class Spot:
    """A mark or a true lesion, as the classifier and the map each see it."""

    confidence: float
    chance: float
    map_log_odds: float


@dataclass(frozen=True)
class Evidence:
    case: Case
    map_log_odds: float
    marks: list[Spot]
    proven_lesions: list[tuple[Spot, bool]]

    def risk(self, lesion: Blend) -> float:
        return max([LEAST_RISK, *(one.confidence * lesion(one.chance, one.map_log_odds) for one in self.marks)])


def train_score(run: Run, settings: ScoreTraining, pipeline: Pipeline) -> bool:
    """Writes the scoring of `pipeline`'s models into `run.folder`. False if val is too small, or there is no map."""
    val = [case for case in in_split(run.cases, Split.VAL) if is_cancer(case) or is_cancer_free(case)]
    if not pipeline.models.detector_shape.cancer_map or not _is_enough([is_cancer(case) for case in val]):
        return False
    seen = [one for one in run.prepared(lambda case: evidence_of(pipeline, case), val, "scoring") if one]
    if not _is_enough([is_cancer(one.case) for one in seen]):
        return False
    scoring = fitted_scoring(seen, settings, pipeline)
    write_atomically(run.folder / scoring_file(pipeline.settings.classifier), scoring.model_dump_json(indent=1) + "\n")
    run.console.print("score on val: " + "  ".join(f"{name} {value:.3f}" for name, value in scoring.val.items()))
    return True


def evidence_of(pipeline: Pipeline, case: Case) -> Evidence | None:
    """None for an image that is not analysed, since it will have no score in use either."""
    analysis = pipeline.analyse(case.image, Stage.DETECT)
    result, cancer_map = analysis.result, analysis.cancer_map
    if result.status != Status.ANALYSED or cancer_map is None:
        return None

    def spots(findings: Sequence[Finding]) -> list[Spot]:
        # Without the map, the classifier's own score comes back.
        scored = pipeline.classify_in(replace(analysis, cancer_map=None), Regions(tuple(findings)))
        return [Spot(one.confidence or 1.0, one.malignancy or 0.0, cancer_map.within(one.box)) for one in scored]

    soft_tissue = [one for one in result.findings + result.candidates if one.type in SOFT_TISSUE]
    marks = spots([one for one in soft_tissue if (one.confidence or 0) > LEAST_RISK])
    proven = [(one.type, one.box, one.malignant) for one in case.lesions if one.type in SOFT_TISSUE]
    lesions = [(spots([Finding(kind, box)])[0], truth) for kind, box, truth in proven if kind and truth is not None]
    return Evidence(case, cancer_map.total(), marks, lesions)


def fitted_scoring(seen: Sequence[Evidence], settings: ScoreTraining, pipeline: Pipeline) -> Scoring:
    models = pipeline.models
    lesion, threshold, figures = _lesion_blend(seen)
    truth = np.array([is_cancer(one.case) for one in seen])
    features = np.array([(log_odds(one.risk(lesion)), one.map_log_odds) for one in seen])
    slopes = _slopes(features, truth, [one.case.dataset for one in seen])
    image = Blend(slopes[0], slopes[1], _intercept(features @ slopes, truth, settings.prevalence))
    scores = expit(features @ slopes + image.intercept)
    limits = {point: _limits(scores, truth, point, settings) for point in OperatingPoint}
    return Scoring(
        fitted_for=(models.detector.manifest.sha256, models.classifier.manifest.sha256),
        prevalence=settings.prevalence,
        lesion=lesion,
        lesion_malignant_from=threshold or models.classifier.threshold("malignant"),
        image=image,
        limits=limits,
        val={**figures, "AUC per image": round(auc(truth, scores), 4)},
    )


def _lesion_blend(seen: Sequence[Evidence]) -> tuple[Blend, float | None, dict[str, float]]:
    """The blend, the malignancy from which a lesion is called malignant, and its figures."""
    pairs = [pair for one in seen for pair in one.proven_lesions]
    truth = np.array([malignant for _, malignant in pairs], bool)
    if not _is_enough(truth.tolist()):
        return CLASSIFIER_ALONE, None, {}
    features = np.array([(log_odds(spot.chance), spot.map_log_odds) for spot, _ in pairs])
    slopes = _slopes(features, truth, [""] * len(truth))
    blend = Blend(slopes[0], slopes[1], _intercept(features @ slopes, truth, truth.mean()))
    scores = expit(features @ slopes + blend.intercept)
    return blend, balanced_threshold(truth, scores), {"AUC per lesion": round(auc(truth, scores), 4)}


def _slopes(features: np.ndarray, truth: np.ndarray, groups: Sequence[str]) -> list[float]:
    """Of a logistic regression with an intercept for each group, so that telling groups apart earns nothing."""
    members = np.unique(groups)[None] == np.array(groups)[:, None]
    design, count = np.hstack([features, members]), features.shape[1]

    def cost(weights: np.ndarray) -> float:
        margins = np.where(truth, 1, -1) * (design @ weights)
        return np.logaddexp(0, -margins).sum() + _RIDGE * np.square(weights[:count]).sum()

    bounds = [(_LEAST_WEIGHT, None)] * count + [(-20, 20)] * members.shape[1]
    return minimize(cost, np.full(design.shape[1], 0.5), bounds=bounds).x[:count].round(4).tolist()


def _intercept(sums: np.ndarray, truth: np.ndarray, prevalence: float) -> float:
    """With it, the mean score is the share of cancers in a population that has this prevalence."""
    weights = np.where(truth, prevalence / truth.sum(), (1 - prevalence) / (~truth).sum())
    return round(brentq(lambda intercept: weights @ expit(sums + intercept) - prevalence, -500, 500), 4)


def _limits(scores: np.ndarray, truth: np.ndarray, point: OperatingPoint, settings: ScoreTraining) -> Limits:
    cleared_below = np.quantile(scores[truth], settings.cancers_cleared[point])
    malignant_from = np.quantile(scores[~truth], 1 - settings.healthy_called_malignant[point])
    # Where the classes barely overlap the two cross, and all between them is left to a reader.
    return Limits(*sorted(round(max(float(limit), 1e-5), 6) for limit in (cleared_below, malignant_from)))


def _is_enough(truth: Sequence[bool]) -> bool:
    return min(sum(truth), len(truth) - sum(truth)) >= FEWEST
