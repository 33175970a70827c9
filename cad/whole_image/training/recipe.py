"""Trains a whole-image classifier, and cross-validates it by patient or group."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from cad.datasets.groups import group_numbers, grouped_folds, likeness
from cad.errors import CadError
from cad.findings import Split
from cad.models import Model
from cad.training.checkpoint import History
from cad.training.export import export, load_parameters
from cad.training.publish import Trained, publish
from cad.training.run import Run
from cad.whole_image.classifier import MODEL_FILE
from cad.whole_image.evaluation import Predictions
from cad.whole_image.kind import Kind, traits
from cad.whole_image.labelled import LabelledImage
from cad.whole_image.networks.net import WholeImageNet
from cad.whole_image.pixels import network_input
from cad.whole_image.settings import WholeImageShape, WholeImageTraining
from cad.whole_image.training.calibration import calibrating_factor
from cad.whole_image.training.fit import Fitter

_VAL_PARTS = 8  # val is one of this many parts, where the data name none


@dataclass(frozen=True)
class TrainingSet:
    """The images outside the test split, ready to fit on."""

    images: list[LabelledImage]
    classes: list[str]
    shape: WholeImageShape
    groups: np.ndarray
    kinds: list[Kind]
    example: np.ndarray
    fitter: Fitter
    fingerprint: str

    @classmethod
    def read(
        cls, run: Run, settings: WholeImageTraining, images: Sequence[LabelledImage], start: Model | None = None
    ) -> "TrainingSet":
        images = [one for one in images if one.split != Split.TEST]
        classes = sorted({one.label for one in images})
        if len(classes) < 2:
            raise CadError(f"training needs two or more classes outside the test split; found {classes or 'none'}")
        shape = WholeImageShape(**start.manifest.network) if start else settings.network
        torch.manual_seed(settings.schedule.seed)
        network = WholeImageNet(shape, len(classes), settings.pretrained and not start)
        if start:
            # Other classes need another last layer.
            is_alike = classes == start.manifest.classes
            load_parameters(network, start, skipped=() if is_alike else (f"head.{len(network.head) - 1}.",))

        def prepare(one: LabelledImage) -> tuple[np.ndarray, ...]:
            pixels = one.pixels(shape)
            return network_input(pixels, shape), likeness(pixels), traits(pixels)

        inputs, likenesses, all_traits = zip(*run.prepared(prepare, images, "reading"), strict=True)
        labels, groups = np.array([classes.index(one.label) for one in images]), group_numbers(images, likenesses)
        for index, name in enumerate(classes):
            if len(set(groups[labels == index])) < 2:
                run.console.print(f"The class {name!r} has one patient or group, too few to be tested by patient.")
        datasets = np.array([one.dataset for one in images])
        pixels = [hashlib.sha256(one.tobytes()).hexdigest() for one in inputs]
        origin = start and start.manifest.sha256
        made_from = (settings.model_dump_json(), origin, labels.tolist(), groups.tolist(), pixels)
        return cls(
            images,
            classes,
            shape,
            groups,
            [Kind.learned(np.array(all_traits)[datasets == name]) for name in np.unique(datasets)],
            inputs[0].transpose(2, 0, 1)[None].astype(np.float32),
            Fitter.of(run, settings, network, labels, inputs),
            hashlib.sha256(repr((made_from, [one.split for one in images])).encode()).hexdigest(),
        )

    def folds(self, rows: np.ndarray, count: int) -> np.ndarray:
        return grouped_folds(self.groups[rows], self.fitter.labels[rows], count, self.fitter.settings.schedule.seed)

    def train_and_val(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        folds, labels, groups = self.folds(rows, _VAL_PARTS), self.fitter.labels[rows], self.groups[rows]
        # The last fold takes none of the largest groups, which training can least spare.
        is_val = folds == folds.max()
        # Nor can it spare the only group of a class.
        is_val &= ~np.isin(groups, groups[~np.isin(labels, labels[~is_val])])
        if not is_val.any():
            raise CadError("too few patients or groups of near-duplicates: none can be spared for val")
        return rows[~is_val], rows[is_val]

    def predictions(self, rows: np.ndarray, probabilities: np.ndarray) -> Predictions:
        return Predictions(self.classes, self.fitter.labels[rows], probabilities, self.groups[rows])

    def fitted(self, name: str, train: np.ndarray, val: np.ndarray) -> tuple[WholeImageNet, History]:
        """Val chooses the epoch, and calibrates the probabilities."""
        network, history = self.fitter.fit(name, train, val, self.fingerprint)
        if self.fitter.settings.calibrate:
            logits, labels = self.fitter.logits(network, val), self.fitter.labels[val]
            network.scale_logits(calibrating_factor(logits, labels, patients=len(set(self.groups[val]))))
        return network, history

    def held_out(self, name: str, is_held: np.ndarray) -> Predictions:
        """Trains, chooses the epoch and calibrates on the other images alone."""
        network, _ = self.fitted(name, *self.train_and_val(np.flatnonzero(~is_held)))
        return self.predictions(np.flatnonzero(is_held), self.fitter.probabilities(network, np.flatnonzero(is_held)))

    def cross_validated(self, count: int) -> Predictions:
        rows = np.arange(len(self.groups))
        if len(set(self.groups)) < max(count, 4):
            raise CadError(f"{len(set(self.groups))} patients or groups are too few for {count} folds")
        folds, probabilities = self.folds(rows, count), np.empty((len(rows), len(self.classes)))
        for fold in range(count):
            probabilities[folds == fold] = self.held_out(f"fold-{fold + 1}-of-{count}", folds == fold).probabilities
        return self.predictions(rows, probabilities)


def train_whole_image(
    run: Run, settings: WholeImageTraining, images: Sequence[LabelledImage], folds: int | None, start: Model | None
) -> dict[str, Any]:
    """Returns the figures of the cross-validation, or without `folds` those on val."""
    training_set = TrainingSet.read(run, settings, images, start)
    measured = training_set.cross_validated(folds) if folds else None

    # A near-duplicate of a val image goes with it.
    is_val = np.isin(training_set.groups, training_set.groups[[one.split == Split.VAL for one in training_set.images]])
    if is_val.all():
        raise CadError("the train split has no image that is not a near-duplicate of one in val")
    rows = np.arange(len(is_val))
    train, val = (rows[~is_val], rows[is_val]) if is_val.any() else training_set.train_and_val(rows)
    network, history = training_set.fitted(MODEL_FILE, train, val)
    on_val = training_set.predictions(val, training_set.fitter.probabilities(network, val))

    content = export(network, {"pixels": training_set.example}).content
    figures = {"accuracy": float(on_val.figures()["accuracy"])}
    about = {"classes": training_set.classes, "kinds": [kind.to_dict() for kind in training_set.kinds]}
    trained = Trained(MODEL_FILE, content, training_set.shape, {}, figures, {MODEL_FILE: history}, about)
    splits = np.where(np.isin(rows, val), Split.VAL, Split.TRAIN)
    seen = [replace(one, split=Split(split)) for one, split in zip(training_set.images, splits, strict=True)]
    publish(run, trained, settings, seen, start, option="--model")
    name = ", ".join(dict.fromkeys(one.dataset for one in images)) if run.public_data else "your images"
    return (measured or on_val).write(run.folder, name, f"{folds}-fold" if folds else Split.VAL)
