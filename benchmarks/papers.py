"""The three whole-image papers on the sets under $CAD_DATA: their claims, their own protocols, and splits by patient.

The papers' protocols put one patient, or even copies of one image, on both sides of the split. They exist only here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from common import print_tables, run_in, with_interval

from cad import Pipeline
from cad.evaluation.classification import Scores
from cad.findings import Split
from cad.whole_image.evaluation import Predictions
from cad.whole_image.labelled import LabelledImage, load_labelled
from cad.whole_image.settings import whole_image_settings
from cad.whole_image.training.recipe import TrainingSet

FOLDS = 5
# The paper's 100 epochs at 224 pixels would take a core three hours for each figure.
DEEP_NET_BUDGET = {"network": {"size": 96}, "schedule": {"epochs": 8, "optimizer": "adam", "learning_rate": 0.0001}}


@cache
def training_set_of(folder: Path, model: str, data: tuple[str, ...], label: str = "label") -> TrainingSet:
    settings = whole_image_settings(model)
    if model == "deepbreastcancernet":
        parts = {name: getattr(settings, name).model_copy(update=changes) for name, changes in DEEP_NET_BUDGET.items()}
        settings = settings.model_copy(update=parts)
    run = run_in(folder / "-".join([model, *data, label]))
    return TrainingSet.read(run, settings, load_labelled([Path(name) for name in data], label))


def leaky(training_set: TrainingSet) -> TrainingSet:
    """Every image is its own group. With cached copies, every copy is."""
    fitter = replace(
        training_set.fitter, run=replace(training_set.fitter.run, folder=training_set.fitter.run.folder / "leaky")
    )
    if copies := fitter.settings.cached_copies:
        features = np.asarray(fitter.inputs)
        one_pass = fitter.settings.schedule.model_copy(update={"repeats": 1, "epochs": 15})
        fitter = replace(
            fitter,
            inputs=features.reshape(-1, 1, *features.shape[2:]),
            labels=fitter.labels.repeat(copies),
            settings=fitter.settings.model_copy(update={"schedule": one_pass}),
        )
    return replace(training_set, fitter=fitter, groups=np.arange(len(fitter.labels)))


def one_split(training_set: TrainingSet, percent: int) -> Predictions:
    return training_set.held_out(
        "one-split", training_set.folds(np.arange(len(training_set.groups)), 20) >= 20 - percent // 5
    )


def accuracy(predictions: Predictions) -> str:
    is_right = predictions.probabilities.argmax(axis=1) == predictions.truth
    return with_interval(lambda weights: np.average(is_right, weights=weights), predictions.groups.tolist())


def baseline(predictions: Predictions) -> str:
    return f"{np.bincount(predictions.truth).max() / len(predictions.truth):.3f}"


def papers(folder: Path) -> Iterator[Sequence[str]]:
    yield "Accuracy", "Claimed", "Under the paper's protocol", "By patient or group", "Always the largest class"
    training_set = training_set_of(folder, "lwcnn", ("breakhis",))
    fair = training_set.cross_validated(FOLDS)
    yield (
        "LWCNN, BreakHis, 2 classes",
        "0.93",
        accuracy(one_split(leaky(training_set), 20)),
        accuracy(fair),
        baseline(fair),
    )
    unfair = one_split(leaky(training_set_of(folder, "lwcnn", ("breakhis",), "subtype")), 20)
    yield "LWCNN, BreakHis, 8 classes", "0.91", accuracy(unfair), "too few patients", baseline(unfair)
    for data, name, claim in (("busi", "BUSI", "0.9935"), ("ultrasound-250", "the 250 images", "0.9963")):
        training_set = training_set_of(folder, "deepbreastcancernet", (data,))
        unfair, fair = one_split(leaky(training_set), 30), one_split(training_set, 30)
        yield f"DeepBreastCancerNet, {name}", claim, accuracy(unfair), accuracy(fair), baseline(fair)
    training_set = training_set_of(folder, "transfer", ("mias",))
    unfair, fair = one_split(leaky(training_set), 15), training_set.cross_validated(FOLDS)
    yield "Transfer, MobileNetV3, MIAS, 3 classes", "0.92", accuracy(unfair), accuracy(fair), baseline(fair)


def shipped(folder: Path) -> Iterator[Sequence[str]]:
    yield "Recipe and data", "Accuracy", "AUC", "Cancers called malignant", "Always the largest class"
    for model, data in (("histology", ("breakhis",)), ("ultrasound", ("busi", "ultrasound-250"))):
        training_set = training_set_of(folder, model, data)
        probabilities = training_set.cross_validated(FOLDS).probabilities
        for name in data:
            rows = np.flatnonzero([one.dataset == name for one in training_set.images])
            found = training_set.predictions(rows, probabilities[rows])
            figures = found.figures()
            rest = (f"{figures[key]:.3f}" for key in ("AUC", "malignant: recall"))
            yield f"`{model}`, {name}", accuracy(found), *rest, baseline(found)


def mias(folder: Path) -> Iterator[Sequence[str]]:
    """Only the candidate that wins on val meets the test split."""
    images, pipeline = load_labelled([Path("mias")]), Pipeline()
    training_set = training_set_of(folder, "transfer", ("mias",))
    train, val = (
        np.flatnonzero([one.split == split for one in training_set.images]) for split in (Split.TRAIN, Split.VAL)
    )
    network, _ = training_set.fitter.fit("fixed-splits", train, val, training_set.fingerprint)

    def by_transfer(chosen: list[LabelledImage]) -> np.ndarray:
        settings = training_set.fitter.settings.model_copy(update={"cached_copies": 1})
        fitter = TrainingSet.read(
            training_set.fitter.run, settings, [replace(one, split=None) for one in chosen]
        ).fitter
        return 1 - fitter.probabilities(network, np.arange(len(chosen)))[:, training_set.classes.index("normal")]

    def by_detector(chosen: list[LabelledImage]) -> np.ndarray:
        results = (pipeline.detect(one.image) for one in chosen)
        return np.array([max([0, *(one.confidence for one in found.findings + found.candidates)]) for found in results])

    def auc_on(split: Split, candidate) -> str:
        chosen = [one for one in images if one.split == split]
        is_abnormal = np.array([one.label != "normal" for one in chosen])
        return with_interval(Scores(is_abnormal, candidate(chosen), is_abnormal).auc, [one.patient for one in chosen])

    candidates = {"Transfer, MobileNetV3": by_transfer, "The detector's highest confidence": by_detector}
    on_val = {name: auc_on(Split.VAL, candidate) for name, candidate in candidates.items()}
    winner = max(on_val, key=lambda name: float(on_val[name].split()[0]))
    yield "MIAS, normal against abnormal", "AUC on val", "AUC on test"
    for name, figure in on_val.items():
        yield name, figure, auc_on(Split.TEST, candidates[name]) if name == winner else ""


if __name__ == "__main__":
    print_tables(__doc__, {"papers": papers, "shipped": shipped, "mias": mias})
