"""Trains BreastNet-SVM. The SVM is fitted on features of patients that the networks had not seen.

Each fold holds out its own share of the train patients and fine-tunes the backbone on the rest. The folds' backbones
start alike, so their weights can be averaged into one that has seen every patient.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from cad.config.inference import ClassifierShape
from cad.config.training import ClassifyTraining
from cad.datasets.cases import Case, Lesion
from cad.errors import CadError
from cad.evaluation.classification import Scores, auc
from cad.findings import SOFT_TISSUE
from cad.models import find_model, holds_model
from cad.networks.backbone import backbone_parts
from cad.networks.breastnet_svm import BreastNetSvm
from cad.runtime import Network
from cad.training.checkpoint import History
from cad.training.export import export, load_parameters
from cad.training.lesions import read_patches
from cad.training.loop import Task, fit, mean_state
from cad.training.publish import Trained, publish
from cad.training.run import Run
from cad.training.scoring_samples import (
    BIRADS_RISK,
    LesionDrawer,
    Outlined,
    loss_with_side_tasks,
    malignancy_loss,
    outlined,
    truth_of,
)
from cad.training.svm import fit_svms, patient_shares


@dataclass(frozen=True)
class Lesions:
    cases: list[Case]
    train: list[Outlined]
    places: np.ndarray  # of each train lesion's patient, in 0..1; 1 for a patient without pathology
    val: list[Outlined]

    @classmethod
    def read(cls, run: Run, settings: ClassifyTraining) -> "Lesions":
        _, val = run.splits(lambda case: any(map(_has_pathology, case.lesions)), "mass or distortion with a pathology")
        train, _ = run.splits(lambda case: any(map(_has_label, case.lesions)), "labelled mass or distortion")
        train_patches = read_patches(run, train, _has_label, masks=False)
        val_patches = read_patches(run, val, _has_pathology, masks=False)
        if len({patch.lesion.malignant for patch in val_patches}) < 2:
            raise CadError("the val split needs both benign and malignant lesions")
        proven = [patch for patch in train_patches if _has_pathology(patch.lesion)]
        patients, truth = np.array([one.patient for one in proven]), np.array([one.lesion.malignant for one in proven])
        shares = patient_shares(patients.tolist(), truth, settings.schedule.seed)
        _check_share(patients, truth, shares < settings.svm_share * settings.fitting_folds)
        place_of = dict(zip(patients, shares, strict=True))

        segmenter = find_model("segment", run.folder if holds_model(run.folder, "segment") else run.start_from).open()
        return cls(
            train + val,
            outlined(run, train_patches, segmenter, settings.svm_repeats, settings.box_jitter),
            np.array([place_of.get(patch.patient, 1.0) for patch in train_patches]),
            outlined(run, val_patches, segmenter, 1, 0),
        )

    def split(self, low: float, high: float) -> tuple[list[Outlined], list[Outlined]]:
        """Those to train on, and those with a pathology whose place lies in the range."""
        is_held = (low <= self.places) & (self.places < high)
        pairs = list(zip(self.train, is_held, strict=True))
        return [one for one, held in pairs if not held], [
            one for one, held in pairs if held and _has_pathology(one.patch.lesion)
        ]

    def val_scores(self, predict: Network) -> np.ndarray:
        return np.array([predict(*item.inputs()).flat[0] for item in self.val])


def train_classifier(run: Run, settings: ClassifyTraining, name: str) -> None:
    start = run.starting_model(name)
    shape = ClassifierShape(**start.manifest.network) if start else settings.network
    lesions = Lesions.read(run, settings)
    torch.manual_seed(settings.schedule.seed)
    network = BreastNetSvm(shape, settings.pretrained and not start).to(run.device)
    if start:
        load_parameters(network, start)
    fingerprint = run.fingerprint(settings, start)
    histories, held_out_figures = fit_classifier(run, settings, name, network, lesions, fingerprint)

    exported = export(network, dict(zip(("roi", "shape"), lesions.val[0].inputs(), strict=True)))
    content, scores, truth = exported.content, lesions.val_scores(exported.network), truth_of(lesions.val)
    # An SVM fitted on a small share of a small data set can be worse than the one that it started from.
    if start and auc(truth, starting_scores := lesions.val_scores(start.open())) > auc(truth, scores):
        run.console.print(f"{name}: the starting model is better on val, so it is kept with a new threshold")
        content, scores, held_out_figures = start.verified_bytes(), starting_scores, {}
    on_val = Scores(truth, scores, truth).figures()
    figures = {key: on_val[key] for key in ("AUC", "calibration error")} | held_out_figures
    trained = Trained(name, content, shape, {"malignant": _balanced_threshold(truth, scores)}, figures, histories)
    publish(run, trained, settings, lesions.cases, start)


def fit_classifier(
    run: Run, settings: ClassifyTraining, name: str, network: BreastNetSvm, lesions: Lesions, fingerprint: str
) -> tuple[dict[str, History], dict[str, float]]:
    """Trains `network` in place. Returns the histories, and the figures of the SVM's cross-validation."""

    def validate(predict: Network) -> dict[str, float]:
        logits = [predict(item.inputs()[0])[0, -1] for item in lesions.val]
        return {"AUC": auc(truth_of(lesions.val), np.array(logits))}

    draw, share = LesionDrawer(settings.box_jitter), settings.svm_share
    never_held, held = lesions.split(0, share * settings.fitting_folds)
    schedule = settings.breastnet_schedule
    task = Task(f"{name}-breastnet", network.breastnet, never_held, draw, malignancy_loss, validate, schedule)
    histories = {task.name: fit(task, run, fingerprint)}
    if not (start := network.surroundings):
        return histories, _fit_svm_into(network, [_features(network, held)], lesions.val, settings)

    loss = loss_with_side_tasks if start.side else malignancy_loss
    states, features = [], []
    for fold in range(settings.fitting_folds):
        network.surroundings = member = copy.deepcopy(start)
        rest, held = lesions.split(fold * share, (fold + 1) * share)
        schedule = settings.schedule.model_copy(update={"seed": settings.schedule.seed + fold})
        frozen = backbone_parts(member.backbone, settings.frozen)
        task = Task(f"{name}-backbone-{fold + 1}", member, rest, draw, loss, validate, schedule, frozen)
        histories[task.name] = fit(task, run, fingerprint)
        states.append(member.state_dict())
        features += [_features(network, held)] if held else []
    member.load_state_dict(mean_state(states))
    return histories, _fit_svm_into(network, features, lesions.val, settings)


def _has_pathology(lesion: Lesion) -> bool:
    return lesion.type in SOFT_TISSUE and lesion.malignant is not None


def _has_label(lesion: Lesion) -> bool:
    """A BI-RADS category alone teaches the networks too: it is all that the public digital images have."""
    return _has_pathology(lesion) or (lesion.type in SOFT_TISSUE and lesion.birads in BIRADS_RISK)


def _check_share(patients: np.ndarray, malignant: np.ndarray, is_held: np.ndarray) -> None:
    with_cancer = set(patients[is_held & malignant])
    if min(len(with_cancer), len(set(patients[is_held]) - with_cancer)) < 2 or is_held.all():
        raise CadError(
            "too few train patients: the SVM's shares must hold two benign and two malignant ones, "
            "and leave some for the networks"
        )


@torch.no_grad()
def _features(network: BreastNetSvm, items: Sequence[Outlined]) -> tuple[np.ndarray, list[Outlined]]:
    """A row for each box of each lesion, and the lesion of each row."""
    device = network.eval().svm_bias.device
    rows = []
    for item in items:
        parts = zip(*map(item.inputs, range(len(item.variants))), strict=True)
        rows.append(network.explained(*(torch.from_numpy(np.concatenate(part)).to(device) for part in parts))[0])
    return torch.cat(rows).cpu().numpy(), [item for item in items for _ in item.variants]


@torch.no_grad()
def _fit_svm_into(
    network: BreastNetSvm,
    held_out: Sequence[tuple[np.ndarray, list[Outlined]]],
    val: Sequence[Outlined],
    settings: ClassifyTraining,
) -> dict[str, float]:
    values, items = np.concatenate([rows for rows, _ in held_out]), [item for _, own in held_out for item in own]
    patients, val_values = [item.patch.patient for item in items], _features(network, val)[0]
    svms = fit_svms(values, network.groups, truth_of(items), patients, settings.schedule.seed)
    # The folds and val each hold too few patients to choose alone.
    svm = max(svms, key=lambda svm: svm.cross_validated_auc + auc(truth_of(val), val_values @ svm.weights))
    network.svm_weights.copy_(torch.from_numpy(svm.weights.astype(np.float32)))
    network.svm_bias.fill_(svm.bias)
    network.calibration.copy_(torch.tensor(svm.calibration, dtype=torch.float32))
    return {"AUC of the SVM's folds": svm.cross_validated_auc}


def _balanced_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    """Where sensitivity equals specificity. On a small val set this moves far less than the best accuracy does."""
    gaps = [abs(np.mean(scores[truth] >= score) - np.mean(scores[~truth] < score)) for score in scores]
    return round(float(scores[np.argmin(gaps)]), 4)
