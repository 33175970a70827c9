"""Fits a whole-image network on any rows of one set of images, so that folds share the reading and the cache."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import cross_entropy

from cad.networks.backbone import backbone_parts
from cad.runtime import Network
from cad.training.checkpoint import History
from cad.training.loop import Sample, Task, as_network, fit
from cad.training.run import Run
from cad.whole_image.networks.net import WholeImageNet
from cad.whole_image.settings import WholeImageTraining
from cad.whole_image.training.augment import Augmenter

_BATCH = 16
_LABEL_SMOOTHING = 0.05
_LEAST_SHARE = 1e-30


@dataclass(frozen=True)
class Fitter:
    run: Run
    settings: WholeImageTraining
    start: WholeImageNet
    labels: np.ndarray
    # (images, size, size, 3). With a frozen backbone, its features: (images, copies, channels, rows, columns).
    # The first copies are the network's views of the image as it is.
    inputs: Sequence[np.ndarray] | np.ndarray

    @classmethod
    def of(
        cls,
        run: Run,
        settings: WholeImageTraining,
        start: WholeImageNet,
        labels: np.ndarray,
        images: Sequence[np.ndarray],
    ) -> "Fitter":
        """A frozen backbone runs once here, on each image's views and on its augmented copies."""
        if not settings.cached_copies:
            return cls(run, settings, start, labels, images)
        augment, copies = Augmenter(settings.augmentation), settings.cached_copies
        start.to(run.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

        @torch.no_grad()
        def features(row: int) -> np.ndarray:
            random = np.random.default_rng([settings.schedule.seed, row])
            turn_shares = [(index + 0.5) / copies for index in range(len(start.flips), copies)]
            versions = np.stack([images[row], *(augment(images[row], random, share) for share in turn_shares)])
            pixels = torch.from_numpy(versions).to(run.device).permute(0, 3, 1, 2).float()
            batch = torch.cat([*start.views(pixels[:1]), pixels[1:]]).contiguous(memory_format=torch.channels_last)
            found = torch.cat([start.features(part) for part in batch.split(_BATCH)])
            # Whole maps are large, and those for attention are normalised, so they cannot overflow.
            return (found.half() if start.attends else found).cpu().numpy()

        cached = [features(row) for row in run.tracked(range(len(images)), "caching features", len(images))]
        return cls(run, settings, start, labels, cached)

    def fit(self, name: str, train: np.ndarray, val: np.ndarray, fingerprint: str) -> tuple[WholeImageNet, History]:
        network, settings = copy.deepcopy(self.start), self.settings
        augment = Augmenter(settings.augmentation)

        def draw(row: int, random: np.random.Generator) -> Sample:
            stored, label = self.inputs[row], np.array(self.labels[row])
            if settings.cached_copies:
                return stored[random.integers(len(stored))], label
            return augment(stored, random, random.random()).transpose(2, 0, 1), label

        def validate(predict: Network) -> dict[str, float]:
            shares = softmax(self._logits(predict, val), axis=1)
            # It moves with every image, where the accuracy of a small val set jumps.
            brier_score = np.square(shares - np.eye(shares.shape[1])[self.labels[val]]).sum(axis=1).mean() / 2
            accuracy = np.mean(shares.argmax(axis=1) == self.labels[val])
            return {"score": 1 - float(brier_score), "accuracy": float(accuracy)}

        frozen = backbone_parts(getattr(network.backbone, "body", network.backbone), settings.frozen)
        rows = self._balanced(train) if settings.balance_classes else train
        task = Task(name, self._trained_part(network), rows.tolist(), draw, _loss, validate, settings.schedule, frozen)
        return network, fit(task, self.run, fingerprint)

    def probabilities(self, network: WholeImageNet, rows: np.ndarray) -> np.ndarray:
        return softmax(self.logits(network, rows), axis=1)

    def logits(self, network: WholeImageNet, rows: np.ndarray) -> np.ndarray:
        return self._logits(as_network(self._trained_part(network)), rows)

    def _trained_part(self, network: WholeImageNet) -> torch.nn.Module:
        return network.head if self.settings.cached_copies else network

    def _logits(self, predict: Network, rows: np.ndarray) -> np.ndarray:
        def of_features(batch: np.ndarray) -> np.ndarray:
            views = np.stack([self.inputs[row][: len(self.start.flips)] for row in batch], axis=1)
            return np.mean([predict(view.astype(np.float32)) for view in views], axis=0)

        def of_pixels(batch: np.ndarray) -> np.ndarray:
            pixels = np.stack([self.inputs[row] for row in batch]).transpose(0, 3, 1, 2)
            shares = predict(pixels.astype(np.float32))[:, : self.labels.max() + 1]
            return np.log(shares.clip(min=_LEAST_SHARE))

        of_batch = of_features if self.settings.cached_copies else of_pixels
        return np.concatenate([of_batch(batch) for batch in np.array_split(rows, -(-len(rows) // _BATCH))])

    def _balanced(self, rows: np.ndarray) -> np.ndarray:
        """The smaller classes are repeated, which unlike cutting the larger ones wastes no image."""
        labels = self.labels[rows]
        return np.concatenate([np.resize(rows[labels == label], np.bincount(labels).max()) for label in set(labels)])


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits, labels.long(), label_smoothing=_LABEL_SMOOTHING)
