"""Trains Associated-ResUNets."""

from collections.abc import Sequence

import numpy as np
import torch
from segmentation_models_pytorch.losses import DiceLoss, JaccardLoss
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cad.config import SegmenterShape, SegmentTraining
from cad.datasets.cases import Lesion
from cad.evaluation.segmentation import dice
from cad.findings import SOFT_TISSUE
from cad.images.polygons import polygon_mask
from cad.models import Network
from cad.networks.associated_resunets import AssociatedResUNets
from cad.stages.roi import ROI_SIZE, box_corners, cut_roi
from cad.stages.segment import outline
from cad.training.export import export, load_parameters
from cad.training.lesions import Patch, RoiAugmenter, jittered, read_patches
from cad.training.loop import Sample, Task, fit
from cad.training.publish import Trained, publish
from cad.training.run import Run

NAME = "segment"

_OVERLAP_LOSSES = (DiceLoss("binary"), JaccardLoss("binary"))


class RoiDrawer:
    def __init__(self, box_jitter: float) -> None:
        self.box_jitter, self.augment = box_jitter, RoiAugmenter()

    def __call__(self, patch: Patch, random: np.random.Generator) -> Sample:
        assert patch.mask is not None
        box = jittered(patch.lesion.box, self.box_jitter, random)
        roi = cut_roi(patch.frame, box)
        truth = patch.frame.from_input.inverse().then(roi.from_input).image(patch.mask, ROI_SIZE, ROI_SIZE)
        layers = self.augment(np.stack([*roi.with_region(box_corners(box)), truth]), random)
        return layers[:2], layers[2:] > 127


def train_segmenter(run: Run, settings: SegmentTraining) -> None:
    train, val = run.splits(lambda case: any(map(_has_mask, case.lesions)), "mass or distortion with a mask")
    torch.manual_seed(settings.schedule.seed)
    start = run.starting_model(NAME)
    shape = SegmenterShape(**start.manifest.network) if start else settings.network
    network = AssociatedResUNets(shape)
    if start:
        load_parameters(network, start)
    train_patches, val_patches = (read_patches(run, cases, _has_mask, masks=True) for cases in (train, val))

    def validate(predict: Network) -> dict[str, float]:
        exact, loose = (_mean_dice(val_patches, predict, jitter) for jitter in (0, settings.box_jitter))
        return {"score": (exact + loose) / 2, "Dice, true boxes": exact, "Dice, jittered boxes": loose}

    task = Task(NAME, network, train_patches, RoiDrawer(settings.box_jitter), _loss, validate, settings.schedule)
    history = fit(task, run, run.fingerprint(settings, start))
    example = task.draw(val_patches[0], np.random.default_rng(0))[0]
    exported = export(network, {"roi": example[None].astype(np.float32)})
    trained = Trained(NAME, exported.content, shape, {}, validate(exported.network), {NAME: history})
    publish(run, trained, settings, train + val, start)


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
