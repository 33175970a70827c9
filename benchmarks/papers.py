"""The shipped whole-image recipes, and the transfer paper's claim, on the sets under $CAD_DATA.

That paper's protocol puts copies of one image on both sides of the split. It exists only here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from common import print_tables, run_in, with_interval
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cad import Pipeline
from cad.evaluation.classification import Scores
from cad.findings import Split
from cad.whole_image.evaluation import Predictions
from cad.whole_image.labelled import LabelledImage, load_labelled
from cad.whole_image.pixels import network_input
from cad.whole_image.settings import whole_image_settings
from cad.whole_image.training.fit import Fitter
from cad.whole_image.training.recipe import TrainingSet

FOLDS = 5
WHITE = 245


@cache
def training_set_of(folder: Path, model: str, data: tuple[str, ...]) -> TrainingSet:
    run = run_in(folder / "-".join([model, *data]))
    return TrainingSet.read(run, whole_image_settings(model), load_labelled([Path(name) for name in data]))


def leaky(training_set: TrainingSet) -> TrainingSet:
    """Every cached copy of an image is its own group."""
    fitter = training_set.fitter
    features = np.asarray(fitter.inputs)
    one_pass = fitter.settings.schedule.model_copy(update={"repeats": 1, "epochs": 15})
    fitter = replace(
        fitter,
        run=replace(fitter.run, folder=fitter.run.folder / "leaky"),
        inputs=features.reshape(-1, 1, *features.shape[2:]),
        labels=fitter.labels.repeat(fitter.settings.cached_copies),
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
    training_set = training_set_of(folder, "transfer", ("mias",))
    unfair, fair = one_split(leaky(training_set), 15), training_set.cross_validated(FOLDS)
    yield "Transfer, MobileNetV3, MIAS, 3 classes", "0.92", accuracy(unfair), accuracy(fair), baseline(fair)


def shipped(folder: Path) -> Iterator[Sequence[str]]:
    yield (
        "Recipe and data",
        "Accuracy",
        "AUC",
        "Cancers called malignant",
        "Calibration error",
        "Always the largest class",
    )
    for model, data in (("histology", ("breakhis",)), ("ultrasound", ("busi", "ultrasound-250"))):
        training_set = training_set_of(folder, model, data)
        probabilities = training_set.cross_validated(FOLDS).probabilities
        for name in data:
            rows = np.flatnonzero([one.dataset == name for one in training_set.images])
            found = training_set.predictions(rows, probabilities[rows])
            figures = found.figures()
            rest = (f"{figures[key]:.3f}" for key in ("AUC", "malignant: recall", "calibration error"))
            yield f"`{model}`, {name}", accuracy(found), *rest, baseline(found)


def colour_cast(folder: Path) -> Iterator[Sequence[str]]:
    """How much of the histology figure is the tint of the microscope's light, which tells nothing of the tissue."""
    training_set = training_set_of(folder, "histology", ("breakhis",))
    fitter, rows = training_set.fitter, np.arange(len(training_set.images))
    images = [network_input(one.pixels(training_set.shape), training_set.shape) for one in training_set.images]
    whites = np.percentile(images, 99, axis=(1, 2))
    yield "BreakHis", "Accuracy"

    by_white = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    folds = PredefinedSplit(training_set.folds(rows, FOLDS))
    probabilities = cross_val_predict(by_white, whites, fitter.labels, cv=folds, method="predict_proba")
    yield "Logistic regression on the image's white alone", accuracy(training_set.predictions(rows, probabilities))

    balanced = [
        (image / white * WHITE).clip(0, 255).astype(np.uint8) for image, white in zip(images, whites, strict=True)
    ]
    fitter = Fitter.of(run_in(folder / "white-balanced"), fitter.settings, fitter.start, fitter.labels, balanced)
    yield (
        "`histology`'s recipe on white-balanced images",
        accuracy(replace(training_set, fitter=fitter).cross_validated(FOLDS)),
    )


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
    print_tables(__doc__, {"papers": papers, "shipped": shipped, "colour-cast": colour_cast, "mias": mias})
