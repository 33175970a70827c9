"""Outlined lesions for the classifier, and the labels that they teach."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cad.datasets.cases import DESCRIPTORS, Lesion
from cad.findings import Box, Point
from cad.networks.breastnet_svm import SIDE_TASKS
from cad.runtime import Network
from cad.stages.classify import classifier_inputs
from cad.stages.roi import box_corners, cut_roi
from cad.stages.segment import outline
from cad.training.lesions import Patch, RoiAugmenter, jittered
from cad.training.loop import Sample
from cad.training.outcomes import BIRADS_RISK, UNKNOWN
from cad.training.run import Run

_LABEL_SMOOTHING = 0.05


@dataclass(frozen=True)
class Outlined:
    """A lesion as the classifier will meet it: boxes, the true one first, each with its predicted outline."""

    patch: Patch
    variants: list[tuple[Box, tuple[Point, ...]]]

    def inputs(self, variant: int = 0) -> list[np.ndarray]:
        return [part[None] for part in classifier_inputs(self.patch.frame, *self.variants[variant])]


def outlined(
    run: Run, patches: Sequence[Patch], segmenter: Network | None, boxes: int, jitter: float
) -> list[Outlined]:
    """Without a segmenter, each box stands for its outline."""

    def outline_of(patch: Patch, box: Box) -> tuple[Point, ...]:
        return outline(patch.frame, box, segmenter) if segmenter else tuple(box_corners(box))

    random = np.random.default_rng(0)
    items = []
    for patch in run.tracked(patches, "outlining", len(patches)):
        given = [jittered(patch.lesion.box, jitter if index else 0, random) for index in range(boxes)]
        items.append(Outlined(patch, [(box, outline_of(patch, box)) for box in given]))
    return items


def truth_of(items: Sequence[Outlined]) -> np.ndarray:
    return np.array([item.patch.lesion.malignant for item in items], bool)


class LesionDrawer:
    def __init__(self, box_jitter: float) -> None:
        self.box_jitter, self.augment = box_jitter, RoiAugmenter()

    def __call__(self, item: Outlined, random: np.random.Generator) -> Sample:
        _, points = item.variants[random.integers(len(item.variants))]
        roi = cut_roi(item.patch.frame, jittered(item.patch.lesion.box, self.box_jitter, random))
        return self.augment(roi.with_region(points), random), *_targets(item.patch.lesion)


def malignancy_loss(features: Tensor, malignant: Tensor, side_targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(features[:, -1], malignant)


def loss_with_side_tasks(features: Tensor, malignant: Tensor, side_targets: Tensor) -> Tensor:
    """A radiologist's words for a mass say much more about its look than one bit of pathology does."""
    side = binary_cross_entropy_with_logits(
        features[:, -1 - SIDE_TASKS : -1], side_targets.clamp(min=0), side_targets != UNKNOWN, reduction="none"
    ).mean(dim=0)
    return malignancy_loss(features, malignant, side_targets) + 0.7 * side[0] + 2 * side[1:].mean()


def _targets(lesion: Lesion) -> Sample:
    risk = BIRADS_RISK.get(lesion.birads, UNKNOWN)
    malignant = risk if lesion.malignant is None else abs(lesion.malignant - _LABEL_SMOOTHING)
    words = [word in lesion.descriptors if lesion.descriptors else UNKNOWN for word in DESCRIPTORS]
    return np.array(malignant, np.float32), np.array([risk, *words], np.float32)
