"""Trains Associated-ResUNets."""

from collections.abc import Sequence

import albumentations as A
import cv2
import numpy as np
import torch
from segmentation_models_pytorch.losses import DiceLoss, JaccardLoss
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cad.config import SegmenterShape, SegmentTraining
from cad.datasets.cases import Lesion
from cad.evaluation.segmentation import dice
from cad.findings import SOFT_TISSUE, Box
from cad.images.frame import AxisMap, Frame
from cad.images.polygons import polygon_mask
from cad.models import Network
from cad.networks.associated_resunets import AssociatedResUNets
from cad.stages.roi import ROI_SIZE, cut_roi
from cad.stages.segment import outline, segmenter_input
from cad.training.augment import appearance, augmented, hull_of, random_turn
from cad.training.export import export, load_parameters
from cad.training.lesions import FREE_TURN_SHARE, Patch, jittered, read_patches, shifted
from cad.training.loop import Sample, Task, fit
from cad.training.publish import Trained, publish
from cad.training.run import Run, from_small_sets

NAME = "segment"

_DETECTED_SHARE = 0.3
_OVERLAP_LOSSES = (DiceLoss("binary"), JaccardLoss("binary"))


class RoiDrawer:
    def __init__(self, settings: SegmentTraining, shape: SegmenterShape) -> None:
        self.settings, self.shape, self.transform = settings, shape, A.Compose(appearance())

    def __call__(self, patch: Patch, random: np.random.Generator) -> Sample:
        frame, mask, true_box = _turned(patch, random_turn(random, FREE_TURN_SHARE))
        is_detected = random.random() < _DETECTED_SHARE
        spread = self.settings.detected_jitter
        box = shifted(true_box, spread, random) if is_detected else jittered(true_box, self.settings.box_jitter, random)
        roi = cut_roi(frame, box)
        grey, region = segmenter_input(roi, box, self.shape.detected_box_level if is_detected else 255)
        layers = np.stack([augmented(self.transform, random, image=grey)["image"], region])
        return layers, roi.from_input.image(mask, ROI_SIZE, ROI_SIZE)[None] > 127


def train_segmenter(run: Run, settings: SegmentTraining) -> None:
    train, val = run.splits(lambda case: any(map(_has_mask, case.lesions)), "mass or distortion with a mask")
    torch.manual_seed(settings.schedule.seed)
    start = run.starting_model(NAME)
    shape = SegmenterShape(**start.manifest.network) if start else settings.network
    shape = shape.model_copy(update={"detected_box_level": settings.network.detected_box_level})
    network = AssociatedResUNets(shape)
    if start:
        load_parameters(network, start)
    train_patches, val_patches = (read_patches(run, cases, _has_mask, masks=True) for cases in (train, val))

    def validate(predict: Network) -> dict[str, float]:
        exact, loose = (_mean_dice(val_patches, predict, jitter) for jitter in (0, settings.box_jitter))
        return {"score": (exact + loose) / 2, "Dice, true boxes": exact, "Dice, jittered boxes": loose}

    items = train_patches + 2 * from_small_sets(train_patches, [patch.dataset for patch in train_patches])
    task = Task(NAME, network, items, RoiDrawer(settings, shape), _loss, validate, settings.schedule)
    history = fit(task, run, run.fingerprint(settings, start))
    example = task.draw(val_patches[0], np.random.default_rng(0))[0]
    exported = export(network, {"roi": example[None].astype(np.float32)})
    trained = Trained(NAME, exported.content, shape, {}, validate(exported.network), {NAME: history})
    publish(run, trained, settings, train + val, start)


def _turned(patch: Patch, turn: np.ndarray) -> tuple[Frame, np.ndarray, Box]:
    """A frame that is its own input, with the lesion's mask and upright box in it."""
    assert patch.mask is not None
    box, side = patch.frame.from_input.box(patch.lesion.box), max(patch.mask.shape)
    offset = side / 2 - turn @ box.centre
    matrix = np.c_[turn, offset + turn @ (0.5, 0.5) - 0.5]
    pixels = cv2.warpAffine(patch.frame.pixels, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
    hull = hull_of(box, patch.mask) @ turn.T + offset
    frame = Frame(pixels, np.ones_like(pixels), AxisMap((1, 1)), (side, side))
    return frame, cv2.warpAffine(patch.mask, matrix, (side, side)), Box(*hull.min(axis=0), *hull.max(axis=0))


def _has_mask(lesion: Lesion) -> bool:
    return lesion.type in SOFT_TISSUE and lesion.mask is not None


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    logits = logits.contiguous()
    overlap = sum(loss(logits, truth) for loss in _OVERLAP_LOSSES)
    return overlap + binary_cross_entropy_with_logits(logits, truth)


def _mean_dice(patches: Sequence[Patch], predict: Network, box_jitter: float) -> float:
    random = np.random.default_rng(0)
    scores = []
    for patch in patches:
        assert patch.mask is not None
        points = outline(patch.frame, jittered(patch.lesion.box, box_jitter, random), predict)
        scores.append(
            dice(polygon_mask(patch.frame.from_input.points(points), *patch.mask.shape[::-1]), patch.mask > 127)
        )
    return float(np.mean(scores))
