"""Trains Associated-ResUNets."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import cv2
import numpy as np
import torch
from segmentation_models_pytorch.losses import DiceLoss, JaccardLoss
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cad.config.inference import SegmenterShape
from cad.config.training import SegmentTraining
from cad.datasets.cases import Case, Lesion
from cad.evaluation.segmentation import dice
from cad.findings import SOFT_TISSUE, Box
from cad.images.frame import Frame
from cad.images.geometry import AxisMap, warped
from cad.images.polygons import polygon_mask
from cad.networks.associated_resunets import AssociatedResUNets
from cad.runtime import Network
from cad.stages.roi import ROI_SIZE, box_corners, cut_roi
from cad.stages.segment import outline
from cad.training.augment import appearance, augmented, hull_of, random_turn
from cad.training.export import export, load_parameters
from cad.training.lesions import FREE_TURN_SHARE, Patch, jittered, read_patches
from cad.training.loop import Sample, Task, fit
from cad.training.publish import Trained, publish
from cad.training.run import Run, from_small_sets

NAME = "segment"

_OVERLAP_LOSSES = (DiceLoss("binary"), JaccardLoss("binary"))


class RoiDrawer:
    def __init__(self, box_jitter: float) -> None:
        self.box_jitter, self.transform = box_jitter, appearance()

    def __call__(self, patch: Patch, random: np.random.Generator) -> Sample:
        frame, mask, true_box = _turned(patch, random_turn(random, FREE_TURN_SHARE))
        box = jittered(true_box, self.box_jitter, random)
        roi = cut_roi(frame, box)
        grey, region = roi.with_region(box_corners(box))
        layers = np.stack([augmented(self.transform, random, image=grey)["image"], region])
        return layers, roi.from_input.image(mask, ROI_SIZE, ROI_SIZE)[None] > 127


def train_segmenter(run: Run, settings: SegmentTraining) -> None:
    cases, train, val = read_masked(run)
    torch.manual_seed(settings.schedule.seed)
    start = run.starting_model(NAME)
    shape = SegmenterShape(**start.manifest.network) if start else settings.network
    network = AssociatedResUNets(shape)
    if start:
        load_parameters(network, start)
    task = outlining_task(NAME, network, train, val, settings)
    history = fit(task, run, run.fingerprint(settings, start))
    example = task.draw(val[0], np.random.default_rng(0))[0]
    exported = export(network, {"roi": example[None].astype(np.float32)})
    trained = Trained(NAME, exported.content, shape, {}, task.validate(exported.network), {NAME: history})
    publish(run, trained, settings, cases, start)


def read_masked(run: Run) -> tuple[list[Case], list[Patch], list[Patch]]:
    """The cases that have masks, and their train and val lesions."""
    train, val = run.splits(lambda case: any(map(_has_mask, case.lesions)), "mass or distortion with a mask")
    return train + val, read_patches(run, train, _has_mask, masks=True), read_patches(run, val, _has_mask, masks=True)


def outlining_task(
    name: str, network: nn.Module, train: list[Patch], val: list[Patch], settings: SegmentTraining
) -> Task:
    def validate(predict: Network) -> dict[str, float]:
        outlined = partial(outline, network=predict)
        exact, loose = (mean_dice(val, outlined, jitter) for jitter in (0, settings.box_jitter))
        return {"score": (exact + loose) / 2, "Dice, true boxes": exact, "Dice, jittered boxes": loose}

    items = train + 2 * from_small_sets(train, [patch.dataset for patch in train])
    return Task(name, network, items, RoiDrawer(settings.box_jitter), _loss, validate, settings.schedule)


def _turned(patch: Patch, turn: np.ndarray) -> tuple[Frame, np.ndarray, Box]:
    """A frame that is its own input, with the lesion's mask and upright box in it."""
    assert patch.mask is not None
    box, side = patch.frame.from_input.box(patch.lesion.box), max(patch.mask.shape)
    offset = side / 2 - turn @ box.centre
    pixels = warped(patch.frame.pixels, turn, offset, (side, side), cv2.BORDER_REFLECT)
    hull = hull_of(box, patch.mask) @ turn.T + offset
    frame = Frame(pixels, np.ones_like(pixels), AxisMap((1, 1)), (side, side))
    return frame, warped(patch.mask, turn, offset, (side, side)), Box(*hull.min(axis=0), *hull.max(axis=0))


def _has_mask(lesion: Lesion) -> bool:
    return lesion.type in SOFT_TISSUE and lesion.mask is not None


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    logits = logits.contiguous()
    overlap = sum(loss(logits, truth) for loss in _OVERLAP_LOSSES)
    return overlap + binary_cross_entropy_with_logits(logits, truth)


def mean_dice(patches: Sequence[Patch], outlined: Callable[[Frame, Box], Iterable], box_jitter: float) -> float:
    random = np.random.default_rng(0)
    scores = []
    for patch in patches:
        assert patch.mask is not None
        points = outlined(patch.frame, jittered(patch.lesion.box, box_jitter, random))
        scores.append(
            dice(polygon_mask(patch.frame.from_input.points(points), *patch.mask.shape[::-1]), patch.mask > 127)
        )
    return float(np.mean(scores))
