"""Fits a whole-image network on any rows of one set of images, so that folds share the reading and the cache."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import albumentations as A
import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cad.networks.backbone import backbone_parts
from cad.runtime import Network
from cad.training.augment import augmented
from cad.training.checkpoint import History
from cad.training.loop import Sample, Task, as_network, fit
from cad.training.run import Run
from cad.whole_image.networks.net import WholeImageNet
from cad.whole_image.settings import ImageAugmentation, WholeImageTraining

_BATCH = 16
_LABEL_SMOOTHING = 0.05


class Augmenter:
    def __init__(self, settings: ImageAugmentation) -> None:
        self.settings, colour = settings, settings.colour
        self.recolour = A.Compose([A.ColorJitter(colour, colour, colour, min(colour / 4, 0.5), p=float(colour > 0))])

    def __call__(self, pixels: np.ndarray, random: np.random.Generator, turn_share: float) -> np.ndarray:
        """`turn_share`, in 0..1, picks among the angles."""
        settings, side = self.settings, len(pixels)
        angle = 2 * settings.rotation * turn_share
        angle = angle // settings.rotation_step * settings.rotation_step if settings.rotation_step else angle
        # The second half of the range stands for the turns the other way, so that a share of 0 is no turn.
        turn = cv2.getRotationMatrix2D((0, 0), angle - 2 * settings.rotation * (angle > settings.rotation), 1)[:, :2]
        signs = [random.choice([-1, 1]) if allowed else 1 for allowed in (settings.flip_x, settings.flip_y)]
        matrix = turn * signs * (1 + random.uniform(-1, 1, 2) * settings.scale)
        centre = np.full(2, (side - 1) / 2)
        offset = centre - matrix @ centre + random.uniform(-1, 1, 2) * settings.translation * side
        moved = cv2.warpAffine(pixels, np.c_[matrix, offset], (side, side), borderMode=cv2.BORDER_REFLECT)
        return augmented(self.recolour, random, image=moved)["image"]


@dataclass(frozen=True)
class Fitter:
    run: Run
    settings: WholeImageTraining
    start: WholeImageNet
    labels: np.ndarray
    # (images, size, size, 3). With a frozen backbone, its features: (images, copies, channels, rows, columns).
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
        """A frozen backbone runs once here, on each image as it is and on its augmented copies."""
        if not settings.cached_copies:
            return cls(run, settings, start, labels, images)
        augment, copies = Augmenter(settings.augmentation), settings.cached_copies
        start.to(run.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

        @torch.no_grad()
        def features(row: int) -> np.ndarray:
            random = np.random.default_rng([settings.schedule.seed, row])
            versions = [
                images[row],
                *(augment(images[row], random, (index + 0.5) / copies) for index in range(1, copies)),
            ]
            batch = torch.from_numpy(np.stack(versions)).to(run.device).permute(0, 3, 1, 2).float()
            return torch.cat([start.features(part) for part in batch.split(_BATCH)]).cpu().numpy()

        cached = [features(row) for row in run.tracked(range(len(images)), "caching features", len(images))]
        return cls(run, settings, start, labels, np.stack(cached))

    def fit(self, name: str, train: np.ndarray, val: np.ndarray, fingerprint: str) -> tuple[WholeImageNet, History]:
        network, settings = copy.deepcopy(self.start), self.settings
        augment = Augmenter(settings.augmentation)

        def draw(row: int, random: np.random.Generator) -> Sample:
            stored, label = self.inputs[row], np.array(self.labels[row])
            if settings.cached_copies:
                return stored[random.integers(len(stored))], label
            return augment(stored, random, random.random()).transpose(2, 0, 1), label

        def validate(predict: Network) -> dict[str, float]:
            shares = self._predicted(predict, val)
            # It moves with every image, where the accuracy of a small val set jumps.
            brier_score = np.square(shares - np.eye(shares.shape[1])[self.labels[val]]).sum(axis=1).mean() / 2
            accuracy = np.mean(shares.argmax(axis=1) == self.labels[val])
            return {"score": 1 - float(brier_score), "accuracy": float(accuracy)}

        frozen = backbone_parts(getattr(network.backbone, "body", network.backbone), settings.frozen)
        rows = self._balanced(train) if settings.balance_classes else train
        task = Task(name, self._trained_part(network), rows.tolist(), draw, _loss, validate, settings.schedule, frozen)
        return network, fit(task, self.run, fingerprint)

    def probabilities(self, network: WholeImageNet, rows: np.ndarray) -> np.ndarray:
        return self._predicted(as_network(self._trained_part(network)), rows)

    def _trained_part(self, network: WholeImageNet) -> torch.nn.Module:
        return network.head if self.settings.cached_copies else network

    def _predicted(self, predict: Network, rows: np.ndarray) -> np.ndarray:
        batches = np.array_split(rows, -(-len(rows) // _BATCH))
        if self.settings.cached_copies:
            logits = np.concatenate([predict(np.stack([self.inputs[row][0] for row in batch])) for batch in batches])
            return torch.from_numpy(logits).softmax(1).numpy()
        stacks = (np.stack([self.inputs[row] for row in batch]).transpose(0, 3, 1, 2) for batch in batches)
        return np.concatenate([predict(stack.astype(np.float32)) for stack in stacks])[:, : self.labels.max() + 1]

    def _balanced(self, rows: np.ndarray) -> np.ndarray:
        """The smaller classes are repeated, which unlike cutting the larger ones wastes no image."""
        labels = self.labels[rows]
        return np.concatenate([np.resize(rows[labels == label], np.bincount(labels).max()) for label in set(labels)])


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits, labels.long(), label_smoothing=_LABEL_SMOOTHING)
