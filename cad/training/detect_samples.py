"""The detector's samples: a whole breast or a closer look at it, with all that its labels teach."""

import math
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from cad.config.inference import DetectorShape
from cad.config.training import DetectTraining
from cad.datasets.cases import Case
from cad.findings import SOFT_TISSUE, Box, LesionType
from cad.images.frame import FRAME_HEIGHT
from cad.images.geometry import resized, warped
from cad.stages.detect import detector_layers
from cad.training.clusters import add_cluster
from cad.training.loop import Sample
from cad.training.outcomes import map_targets, may_hide_a_cancer, scanner_of, trait_targets
from cad.training.run import from_small_sets
from cad.training.stored_frame import StoredFrame

# One place in an epoch. Each time, one of its frames fills it.
Pool = Sequence[StoredFrame]

_TYPES = list(LesionType)
_LESION_SLOTS = 32
_WHOLE_SCALES, _CLOSE_SCALES = (0.85, 1.08), (0.85, 1.5)
_STRETCH = 1.12
_MOST_SQUEEZE = 0.85  # of a wide breast's width, before it is shrunk as a whole
_TILT = 0.12  # radians, as a standard deviation
_MIN_VISIBLE_SHARE = 0.35
_SMALLEST_BOX = 10  # frame pixels: a smaller box rarely holds an anchor
_CLUSTER_TRIES = 4
_COARSE_FACTORS = (2.5, 5.0)  # frame pixels in one pixel of a coarsened sample
_HEALTHY_PER_CANCER = 1.4
_LEAST_HEALTHY_SHARE = 0.25


def epoch_pools(frames: Sequence[StoredFrame]) -> list[Pool]:
    """What one epoch shows.

    A box teaches more than an outcome, so boxed images come twice, and those of a small data set three times.
    The others take turns at a number of places that follows their scanner's cancers. So an archive's healthy
    majority does not drown its cancers, and the scanner gives little away about the outcome.
    """
    boxed = [one for one in frames if any(not lesion.model_labelled for lesion in one.case.lesions)]
    scarce = from_small_sets(boxed, [one.case.dataset for one in boxed])
    pools: list[Pool] = [[one] for one in 2 * boxed + scarce]
    boxed_paths = {one.path for one in boxed}
    by_scanner = defaultdict(list)
    for one in frames:
        by_scanner[scanner_of(one.case)].append(one)
    for members in by_scanner.values():
        unboxed = [one for one in members if one.path not in boxed_paths]
        healthy = [one for one in unboxed if not one.case.malignant]
        pools += [[one] for one in unboxed if one.case.malignant]
        wanted = max(_HEALTHY_PER_CANCER * (len(members) - len(healthy)), _LEAST_HEALTHY_SHARE * len(healthy))
        places = min(math.ceil(wanted), len(healthy))
        pools += [healthy[place::places] for place in range(places)]
    return pools


class BreastDrawer:
    """Warps at the frame's scale, and then reduces the sample as inference reduces the frame."""

    def __init__(self, settings: DetectTraining, shape: DetectorShape) -> None:
        self.settings, self.shape = settings, shape
        self.sample_size = (settings.crop_size, shape.height)
        self.reduction = shape.height / FRAME_HEIGHT
        self.size = (round(settings.crop_size / self.reduction), FRAME_HEIGHT)

    def __call__(self, pool: Pool, random: np.random.Generator) -> Sample:
        """The layers, then the targets of `FusedYoloLoss`, `map_loss` and `trait_loss`."""
        stored = pool[int(random.integers(len(pool)))]
        case, pixels = stored.case, stored.load().pixels
        is_whole = may_hide_a_cancer(case) or random.random() >= self._close_share(case)
        matrix, offset = self._placement(np.array(pixels.shape[::-1]), stored.hulls, is_whole, random)
        sample = warped(pixels, matrix, offset, self.size)
        boxes = [_box_around(hull @ matrix.T + offset) for hull in stored.hulls]
        typed = [(lesion.type, box) for lesion, box in zip(case.lesions, boxes, strict=True)]
        annotated = set(case.annotated)
        if random.random() < self.settings.coarsened_share:
            sample = _coarsened(sample, random.uniform(*_COARSE_FACTORS))
            annotated.discard(LesionType.CALCIFICATION)
        elif LesionType.CALCIFICATION in annotated and random.random() < self.settings.drawn_cluster_share:
            drawn = (add_cluster(sample, random) for _ in range(_CLUSTER_TRIES))
            typed += [(LesionType.CALCIFICATION, box) for box in drawn if box]
        reduced = [Box(*(corner * self.reduction for corner in box)) for box in boxes]
        return (
            detector_layers(sample, *self.sample_size, self.shape),
            *self._box_targets(typed, annotated),
            *map_targets(case, list(zip(case.lesions, reduced, strict=True)), self.sample_size, is_whole),
            trait_targets(case, is_whole),
        )

    def _close_share(self, case: Case) -> float:
        """Cancers without a box are always shown whole. So are most healthy images, or the framing would tell."""
        return self.settings.lesion_crop_share * (1 if case.lesions else 0.35)

    def _box_targets(self, boxes: list[tuple[LesionType | None, Box]], annotated: set[LesionType]) -> Sample:
        rows = []
        for kind, whole in boxes:
            visible = whole.clipped(*self.size)
            if min(visible.width, visible.height) < 3:
                continue
            if kind is None:
                # An asymmetry is neither a mass nor its absence.
                annotated -= set(SOFT_TISSUE)
            elif visible.width * visible.height >= _MIN_VISIBLE_SHARE * whole.width * whole.height:
                rows.append([*np.divide(visible, self.size * 2), _TYPES.index(kind)])
        rows = [row for row in rows if _TYPES[int(row[4])] in annotated][:_LESION_SLOTS]
        slots = np.full((_LESION_SLOTS, 5), -1, np.float32)
        slots[: len(rows)] = np.reshape(rows, (-1, 5))
        return slots, np.array([kind in annotated for kind in _TYPES])

    def _placement(
        self, frame_size: np.ndarray, hulls: list[np.ndarray], is_whole: bool, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and offset that take the frame to the sample."""
        size = np.array(self.size)
        stretch = _STRETCH ** random.uniform(-1, 1)
        zoom = np.exp(random.uniform(*np.log(_WHOLE_SCALES if is_whole else _CLOSE_SCALES)))
        scale = zoom * np.array([stretch, 1 / stretch])
        if is_whole:
            scale[0] *= np.clip(size[0] / (frame_size[0] * scale[0]), _MOST_SQUEEZE, 1)
            # The frame has a margin, so a little may be cut off.
            scale *= min(1, *(1.06 * size / (frame_size * scale)))
        turns_freely = not is_whole and random.random() < self.settings.free_turn_share
        angle = random.uniform(-180, 180) if turns_freely else np.degrees(random.normal(0, _TILT))
        matrix = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] * scale

        slack = (frame_size * scale - size) / 2
        shift = random.uniform(-np.abs(slack), np.abs(slack))
        if random.random() < 0.6:
            shift[0] = slack[0]  # the chest wall at the edge, as in inference
        offset = size / 2 + shift - matrix @ frame_size / 2
        if hulls and not is_whole:
            points = hulls[random.integers(len(hulls))] @ matrix.T + offset
            inset = random.uniform(8, 0.2 * size[0])
            offset += np.maximum(inset - points.min(axis=0), 0) - np.maximum(points.max(axis=0) + inset - size, 0)

        is_mirrored = random.random(2) < (0.5, 0.25)
        return np.where(is_mirrored[:, None], -matrix, matrix), np.where(is_mirrored, size - offset, offset)


def _coarsened(pixels: np.ndarray, factor: float) -> np.ndarray:
    height, width = pixels.shape
    return resized(resized(pixels, round(width / factor), round(height / factor)), width, height)


def _box_around(points: np.ndarray) -> Box:
    centre, half = (points.min(axis=0) + points.max(axis=0)) / 2, np.maximum(np.ptp(points, axis=0), _SMALLEST_BOX) / 2
    return Box(*(centre - half).tolist(), *(centre + half).tolist())
