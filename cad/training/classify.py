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
from cad.datasets.cases import Case, in_split
from cad.datasets.descriptors import DESCRIPTOR_CLASSES
from cad.datasets.groups import grouped_folds
from cad.errors import CadError
from cad.evaluation.classification import Scores, auc
from cad.findings import Split
from cad.models import Model, calcification_classifier, find_model, holds_model
from cad.networks.backbone import backbone_parts
from cad.networks.breastnet_svm import DESCRIBING_FEATURES, BreastNetSvm
from cad.pipeline import Pipeline
from cad.runtime import NamedNetwork, Network
from cad.stages.older_outputs import named_outputs
from cad.training.checkpoint import History
from cad.training.describer import descriptor_accuracies, fit_describers
from cad.training.export import export, load_parameters
from cad.training.lesions import read_patches
from cad.training.loop import Task, fit, mean_state
from cad.training.model_labels import write_model_labels
from cad.training.publish import Trained, has_small_val, publish
from cad.training.run import Run
from cad.training.scoring_samples import (
    LesionDrawer,
    Outlined,
    loss_with_side_tasks,
    malignancy_loss,
    outlined,
    truth_of,
)
from cad.training.screening_lesions import model_labelled_cases
from cad.training.subjects import CALCIFICATIONS, MASSES, Subject
from cad.training.svm import balanced_threshold, fit_svms

_FOLDS_AUC = "AUC of the SVM's folds"


@dataclass(frozen=True)
class Lesions:
    cases: list[Case]
    train: list[Outlined]
    shares: np.ndarray  # the number of each train lesion's share of the patients; past the last, without pathology
    val: list[Outlined]  # the model-labelled ones too, since without them no choice would see their scanners

    @classmethod
    def read(cls, run: Run, settings: ClassifyTraining, subject: Subject = MASSES) -> "Lesions":
        has_pathology, has_label, is_fine = subject.has_pathology, subject.has_label, subject == CALCIFICATIONS
        _, val = run.splits(lambda case: any(map(has_pathology, case.lesions)), f"{subject.noun} with a pathology")
        train, _ = run.splits(lambda case: any(map(has_label, case.lesions)), f"labelled {subject.noun}")
        if settings.model_labels and subject == MASSES:
            pipeline = Pipeline(weights=run.folder_with("detect"), threads=1)
            more_train = model_labelled_cases(run, pipeline, in_split(run.cases, Split.TRAIN))
            more_val = model_labelled_cases(run, pipeline, in_split(run.cases, Split.VAL))
            if labelled := more_train + more_val:
                table = run.folder / "checkpoints" / "classify-model-labelled.csv"
                write_model_labels(labelled, table)
                run.console.print(f"{len(labelled)} lesions are model-labelled; see {table}")
            train, val = train + more_train, val + more_val
        train_patches = read_patches(run, train, has_label, masks=False, fine=is_fine)
        val_patches = read_patches(run, val, has_pathology, masks=False, fine=is_fine)
        if len({patch.lesion.malignant for patch in val_patches if not patch.lesion.model_labelled}) < 2:
            raise CadError("the val split needs both benign and malignant lesions")
        proven = [patch for patch in train_patches if has_pathology(patch.lesion)]
        patients, truth = np.array([one.patient for one in proven]), np.array([one.lesion.malignant for one in proven])
        shares = grouped_folds(patients, truth, settings.svm_parts, settings.schedule.seed)
        _check_share(patients, truth, shares < settings.fitting_folds)
        share_of = dict(zip(patients, shares, strict=True))

        segmenter = find_model("segment", run.folder_with("segment")).open() if subject == MASSES else None
        return cls(
            train + val,
            outlined(run, train_patches, segmenter, settings.svm_repeats, settings.box_jitter),
            np.array([share_of.get(patch.patient, settings.svm_parts) for patch in train_patches]),
            outlined(run, val_patches, segmenter, 1, 0),
        )

    def split(self, low: int, high: int) -> tuple[list[Outlined], list[Outlined]]:
        """Those to train on, and those with a pathology whose share lies in the range."""
        is_held = (low <= self.shares) & (self.shares < high)
        pairs = list(zip(self.train, is_held, strict=True))
        return [one for one, held in pairs if not held], [
            one for one, held in pairs if held and one.patch.lesion.malignant is not None
        ]

    @property
    def is_given(self) -> np.ndarray:
        """For each val lesion, whether its box comes from the data set. Only those count in a reported figure."""
        return np.array([not item.patch.lesion.model_labelled for item in self.val])

    def val_scores(self, predict: NamedNetwork) -> np.ndarray:
        return np.array([predict(*item.inputs())["malignancy"].item() for item in self.val])


def train_classifier(run: Run, settings: ClassifyTraining, name: str, subject: Subject = MASSES) -> None:
    """Trains or fine-tunes BreastNet-SVM.

    Args:
        run: The data, and the folder to write into.
        settings: The recipe.
        name: That of the preset's classifier of masses. One of calcifications is named after it.
        subject: The lesions that it learns from.
    """
    of_masses, name = name, name if subject == MASSES else calcification_classifier(name)
    # No classifier of calcifications is shipped, so the first one starts from that of masses.
    start = run.starting_model(name if run.start_from and holds_model(run.start_from, name) else of_masses)
    shape = ClassifierShape(**start.manifest.network) if start else settings.network
    lesions = Lesions.read(run, settings, subject)
    torch.manual_seed(settings.schedule.seed)
    network = BreastNetSvm(shape, settings.pretrained and not start).to(run.device)
    if start:
        load_parameters(network, start, skipped=() if start.manifest.descriptors else ("describers.",))
    # The model-labelled lesions change with the detector, and the outlines with the segmenter.
    helpers = [find_model(stage, run.folder_with(stage)).manifest.sha256 for stage in ("detect", "segment")]
    fingerprint = " ".join([run.fingerprint(settings, start), *helpers])
    histories, held_out_figures = fit_classifier(run, settings, name, network, lesions, fingerprint)

    exported = export(network, dict(zip(("roi", "measures"), lesions.val[0].inputs(), strict=True)))
    truth, scores = truth_of(lesions.val), lesions.val_scores(exported.network.outputs)
    descriptors, accuracies = _reported_descriptors(exported.network.outputs, lesions.val, start)
    content, for_manifest = exported.content, {"descriptors": descriptors if subject == MASSES else {}}
    given = lesions.is_given
    threshold, more_figures = balanced_threshold(truth[given], scores[given]), held_out_figures | accuracies
    starting_scores = _starting_scores(start, lesions) if start and start.path.stem == name else None
    if start and starting_scores is not None and not _is_a_gain(truth, scores, starting_scores, held_out_figures):
        run.console.print(f"{name}: the new model is not shown to be better on val, so the starting one is kept")
        content, scores, more_figures = start.verified_bytes(), starting_scores, {}
        for_manifest = start.manifest.model_dump(include={"format", "descriptors"})
        is_small = has_small_val(lesions.cases)
        threshold = start.threshold("malignant") if is_small else balanced_threshold(truth[given], scores[given])
    on_val = Scores(truth[given], scores[given], truth[given]).figures()
    figures = {key: on_val[key] for key in ("AUC", "calibration error")} | more_figures
    trained = Trained(name, content, shape, {"malignant": threshold}, figures, histories, for_manifest)
    publish(run, trained, settings, lesions.cases, start)


def _is_a_gain(truth: np.ndarray, scores: np.ndarray, starting_scores: np.ndarray, held_out: dict[str, float]) -> bool:
    """An SVM that is fitted on few lesions can be no better than chance, and still win on a small val split."""
    return held_out[_FOLDS_AUC] > 0.5 and auc(truth, scores) > auc(truth, starting_scores)


def _starting_scores(start: Model, lesions: Lesions) -> np.ndarray:
    network = start.open()
    return lesions.val_scores(lambda *inputs: named_outputs(start, network.outputs(*inputs)))


def _reported_descriptors(
    network: NamedNetwork, val: Sequence[Outlined], start: Model | None
) -> tuple[dict[str, list[str]], dict[str, float]]:
    """Those that beat the commonest class, with the figures. One that val cannot judge stays as it was."""
    reported = dict(start.manifest.descriptors if start else {})
    figures: dict[str, float] = {}
    for name, (accuracy, commonest) in descriptor_accuracies(network, val).items():
        figures |= {f"{name} accuracy": accuracy, f"{name} commonest": commonest}
        reported.pop(name, None)
        if accuracy > commonest:
            reported[name] = list(map(str, DESCRIPTOR_CLASSES[name]))
    return reported, figures


def fit_classifier(
    run: Run, settings: ClassifyTraining, name: str, network: BreastNetSvm, lesions: Lesions, fingerprint: str
) -> tuple[dict[str, History], dict[str, float]]:
    """Trains `network` in place. Returns the histories, and the figures of the SVM's cross-validation."""

    def validate(predict: Network) -> dict[str, float]:
        logits = [predict(item.inputs()[0])[0, -1] for item in lesions.val]
        return {"AUC": auc(truth_of(lesions.val), np.array(logits))}

    draw = LesionDrawer(settings.box_jitter)
    never_held, held = lesions.split(0, settings.fitting_folds)
    schedule = settings.breastnet_schedule
    task = Task(f"{name}-breastnet", network.breastnet, never_held, draw, malignancy_loss, validate, schedule)
    histories = {task.name: fit(task, run, fingerprint)}
    if not (start := network.surroundings):
        return histories, _fit_svm_into(network, [_features(network, held)], lesions.val, settings)

    loss = loss_with_side_tasks if start.side else malignancy_loss
    states, features = [], []
    for fold in range(settings.fitting_folds):
        network.surroundings = member = copy.deepcopy(start)
        rest, held = lesions.split(fold, fold + 1)
        schedule = settings.schedule.model_copy(update={"seed": settings.schedule.seed + fold})
        frozen = backbone_parts(member.backbone, settings.frozen)
        task = Task(f"{name}-backbone-{fold + 1}", member, rest, draw, loss, validate, schedule, frozen)
        histories[task.name] = fit(task, run, fingerprint)
        states.append(member.state_dict())
        features += [_features(network, held)] if held else []
    member.load_state_dict(mean_state(states))
    return histories, _fit_svm_into(network, features, lesions.val, settings)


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
    fit_describers(network.describers, values[:, -DESCRIBING_FEATURES:], items)
    return {_FOLDS_AUC: svm.cross_validated_auc}
