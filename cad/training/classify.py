"""Trains BreastNet-SVM: the feature networks on most train patients, and the SVM on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cad.config import ClassifierShape, ClassifyTraining
from cad.datasets.cases import Lesion
from cad.errors import CadError
from cad.evaluation.classification import auc
from cad.findings import SOFT_TISSUE, Box, Point
from cad.models import Network, find_model, holds_model
from cad.networks.backbone import backbone_parts
from cad.networks.breastnet_svm import BreastNetSvm
from cad.stages.classify import classifier_inputs
from cad.stages.roi import cut_roi
from cad.stages.segment import outline
from cad.training.export import export, load_parameters
from cad.training.lesions import Patch, RoiAugmenter, jittered, read_patches
from cad.training.loop import Sample, Task, fit
from cad.training.publish import Trained, publish
from cad.training.run import Run
from cad.training.svm import fit_svms, patient_shares

_LABEL_SMOOTHING = 0.05


@dataclass(frozen=True)
class Outlined:
    """A lesion as the classifier will meet it: boxes, the true one first, each with its predicted outline."""

    patch: Patch
    variants: list[tuple[Box, tuple[Point, ...]]]

    def inputs(self, variant: int = 0) -> list[np.ndarray]:
        return [part[None] for part in classifier_inputs(self.patch.frame, *self.variants[variant])]


class LesionDrawer:
    def __init__(self, box_jitter: float) -> None:
        self.box_jitter, self.augment = box_jitter, RoiAugmenter()

    def __call__(self, item: Outlined, random: np.random.Generator) -> Sample:
        _, points = item.variants[random.integers(len(item.variants))]
        roi = cut_roi(item.patch.frame, jittered(item.patch.lesion.box, self.box_jitter, random))
        return self.augment(roi.with_region(points), random), np.array(item.patch.lesion.malignant)


def train_classifier(run: Run, settings: ClassifyTraining, name: str) -> None:
    train, val = run.splits(lambda case: any(map(_has_pathology, case.lesions)), "mass or distortion with a pathology")
    seed = settings.schedule.seed
    train_patches, val_patches = (read_patches(run, cases, _has_pathology, masks=False) for cases in (train, val))
    is_held_out = _held_out(train_patches, settings.svm_share, seed)
    val_truth = _truth(val_patches)
    if len(set(val_truth)) < 2:
        raise CadError("the val split needs both benign and malignant lesions")

    torch.manual_seed(seed)
    start = run.starting_model(name)
    shape = ClassifierShape(**start.manifest.network) if start else settings.network
    network = BreastNetSvm(shape, settings.pretrained and not start).to(run.device)
    if start:
        load_parameters(network, start)
    frozen = backbone_parts(network.surroundings.backbone, settings.frozen) if network.surroundings else []

    segmenter = find_model("segment", run.folder if holds_model(run.folder, "segment") else run.start_from).open()
    outlined = _outlined(run, train_patches, segmenter, settings.svm_repeats, settings.box_jitter, seed)
    for_networks = [item for item, held in zip(outlined, is_held_out, strict=True) if not held]
    for_svm = [item for item, held in zip(outlined, is_held_out, strict=True) if held]
    val_items = _outlined(run, val_patches, segmenter, 1, 0, seed)

    def validate(predict: Network) -> dict[str, float]:
        return {"AUC": auc(val_truth, np.array([predict(item.inputs()[0])[0, -1] for item in val_items]))}

    draw = LesionDrawer(settings.box_jitter)
    tasks = [
        Task(
            f"{name}-breastnet",
            network.breastnet,
            for_networks,
            draw,
            _loss,
            validate,
            settings.breastnet_schedule,
        )
    ]
    if network.surroundings:
        tasks.append(
            Task(
                f"{name}-backbone",
                network.surroundings,
                for_networks,
                draw,
                _loss,
                validate,
                settings.schedule,
                frozen,
            )
        )
    histories = {task.name: fit(task, run, run.fingerprint(settings, start)) for task in tasks}
    cross_validated_auc = _fit_svm_into(network, for_svm, val_items, seed)

    def val_scores(predict: Network) -> np.ndarray:
        return np.array([predict(*item.inputs())[0] for item in val_items])

    exported = export(network, dict(zip(("roi", "shape"), val_items[0].inputs(), strict=True)))
    content, scores = exported.content, val_scores(exported.network)
    figures = {"AUC": auc(val_truth, scores), "AUC of the SVM's folds": cross_validated_auc}
    # An SVM fitted on a small share of a small data set can be worse than the one that it started from.
    if start and auc(val_truth, starting_scores := val_scores(start.open())) > figures["AUC"]:
        run.console.print(f"{name}: the starting model is better on val, so it is kept with a new threshold")
        content, scores = start.verified_bytes(), starting_scores
        figures = {"AUC": auc(val_truth, scores)}
    trained = Trained(name, content, shape, {"malignant": _balanced_threshold(val_truth, scores)}, figures, histories)
    publish(run, trained, settings, train + val, start)


def _has_pathology(lesion: Lesion) -> bool:
    return lesion.type in SOFT_TISSUE and lesion.malignant is not None


def _truth(patches: Sequence[Patch]) -> np.ndarray:
    return np.array([patch.lesion.malignant for patch in patches], bool)


def _held_out(patches: Sequence[Patch], share: float, seed: int) -> np.ndarray:
    patients, truth = np.array([patch.patient for patch in patches]), _truth(patches)
    held_out = patient_shares(patients.tolist(), truth, seed) < share
    with_cancer = set(patients[held_out & truth])
    if min(len(with_cancer), len(set(patients[held_out]) - with_cancer)) < 2 or held_out.all():
        raise CadError(
            f"too few train patients: the SVM's share ({share:.0%}) must hold two benign and two malignant ones, "
            "and leave some for the networks"
        )
    return held_out


def _outlined(
    run: Run, patches: Sequence[Patch], segmenter: Network, boxes: int, jitter: float, seed: int
) -> list[Outlined]:
    random = np.random.default_rng(seed)
    items = []
    for patch in run.tracked(patches, "outlining", len(patches)):
        given = [jittered(patch.lesion.box, jitter if index else 0, random) for index in range(boxes)]
        items.append(Outlined(patch, [(box, outline(patch.frame, box, segmenter)) for box in given]))
    return items


def _loss(features: Tensor, malignant: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(features[:, -1], malignant + _LABEL_SMOOTHING * (1 - 2 * malignant))


@torch.no_grad()
def _fit_svm_into(network: BreastNetSvm, held_out: Sequence[Outlined], val: Sequence[Outlined], seed: int) -> float:
    def features(items: Sequence[Outlined]) -> tuple[np.ndarray, list[Patch]]:
        rows = [(item, variant) for item in items for variant in range(len(item.variants))]
        inputs = (item.inputs(variant) for item, variant in rows)
        values = [network.features(*(torch.from_numpy(part).to(device) for part in parts)) for parts in inputs]
        return torch.cat(values).cpu().numpy(), [item.patch for item, _ in rows]

    device = network.eval().svm_bias.device
    (values, patches), (val_values, val_patches) = features(held_out), features(val)
    svms = fit_svms(values, network.groups, _truth(patches), [patch.patient for patch in patches], seed)
    # The folds and val each hold too few patients to choose alone.
    svm = max(svms, key=lambda svm: svm.cross_validated_auc + auc(_truth(val_patches), val_values @ svm.weights))
    network.svm_weights.copy_(torch.from_numpy(svm.weights.astype(np.float32)))
    network.svm_bias.fill_(svm.bias)
    network.calibration.copy_(torch.tensor(svm.calibration, dtype=torch.float32))
    return svm.cross_validated_auc


def _balanced_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    """Where sensitivity equals specificity. On a small val set this moves far less than the best accuracy does."""
    gaps = [abs(np.mean(scores[truth] >= score) - np.mean(scores[~truth] < score)) for score in scores]
    return round(float(scores[np.argmin(gaps)]), 4)
