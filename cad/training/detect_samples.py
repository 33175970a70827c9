"""Augmented crops for the detector. A crop costs a fraction of a whole image and holds as much to learn."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cad.config.inference import DetectorShape
from cad.config.training import DetectTraining
from cad.datasets.cases import Case, Lesion
from cad.findings import SOFT_TISSUE, Box, LesionType
from cad.images.frame import FRAME_HEIGHT, Frame
from cad.images.geometry import AxisMap, warped
from cad.stages.detect import detector_layers
from cad.training.augment import appearance, augmented, hull_of, random_turn
from cad.training.clusters import add_cluster
from cad.training.loop import Sample

_TYPES = list(LesionType)
_LESION_SLOTS = 32
_SCALE_RANGE = (0.75, 1.35)
_STRETCH = 1.1
_MIN_VISIBLE_SHARE = 0.35
_SMALLEST_BOX = 10  # frame pixels: a smaller box rarely holds an anchor
_TISSUE_POINTS = 64
_CLUSTER_TRIES = 2


@dataclass(frozen=True)
class StoredFrame:
    """A frame on disk, so that memory does not grow with the data set."""

    case: Case
    path: Path
    from_input: AxisMap
    input_size: tuple[int, int]
    tissue_points: np.ndarray
    hulls: list[np.ndarray]  # of each lesion, in the frame: a turned lesion's box follows from it

    @classmethod
    def store(cls, case: Case, path: Path) -> "StoredFrame":
        frame = case.frame()
        np.save(path, np.stack([frame.pixels, frame.tissue]))
        rows, columns = np.nonzero(frame.tissue[::8, ::8])
        # False marks arise in bright tissue, so crops go there more often.
        weights = frame.pixels[::8, ::8][rows, columns] + 32.0
        chosen = np.random.default_rng(0).choice(len(rows), _TISSUE_POINTS, p=weights / weights.sum())
        hulls = [
            hull_of(frame.from_input.box(lesion.box), _mask_in(frame, lesion) if lesion.mask else None)
            for lesion in case.lesions
        ]
        return cls(case, path, frame.from_input, frame.input_size, 8 * np.column_stack([columns, rows])[chosen], hulls)

    def load(self) -> Frame:
        pixels, tissue = np.load(self.path)
        return Frame(pixels, tissue, self.from_input, self.input_size)


class CropDrawer:
    """Cuts and augments at the frame's scale, and then reduces the crop as inference reduces the frame."""

    def __init__(self, settings: DetectTraining, shape: DetectorShape) -> None:
        self.settings, self.shape = settings, shape
        self.size = round(settings.crop_size * FRAME_HEIGHT / shape.height)
        self.transform = appearance()

    def __call__(self, stored: StoredFrame, random: np.random.Generator) -> Sample:
        """The crop, its lesions and the types that it is annotated for, as `FusedYoloLoss` takes them."""
        case, pixels = stored.case, stored.load().pixels
        lesions = [(lesion.type, hull) for lesion, hull in zip(case.lesions, stored.hulls, strict=True)]
        targets = [hull for kind, hull in lesions if kind in case.annotated]
        matrix, offset = self._place(targets, stored.tissue_points, pixels.shape, random)
        crop = warped(pixels, matrix, offset, (self.size, self.size))
        boxes = [(kind, _box_around(hull @ matrix.T + offset)) for kind, hull in lesions]
        if LesionType.CALCIFICATION in case.annotated and random.random() < self.settings.drawn_cluster_share:
            drawn = (add_cluster(crop, random) for _ in range(_CLUSTER_TRIES))
            boxes += [(LesionType.CALCIFICATION, box) for box in drawn if box]
        crop = augmented(self.transform, random, image=crop)["image"]
        side = self.settings.crop_size
        return detector_layers(crop, side, side, self.shape), *self._labels(boxes, set(case.annotated))

    def _labels(self, boxes: list[tuple[LesionType | None, Box]], annotated: set[LesionType]) -> Sample:
        rows = []
        for kind, whole in boxes:
            visible = whole.clipped(self.size, self.size)
            if min(visible.width, visible.height) < 3:
                continue
            if kind is None:
                # An asymmetry is neither a mass nor its absence.
                annotated -= set(SOFT_TISSUE)
            elif visible.width * visible.height >= _MIN_VISIBLE_SHARE * min(whole.width * whole.height, self.size**2):
                rows.append([*(corner / self.size for corner in visible), _TYPES.index(kind)])
        rows = [row for row in rows if _TYPES[int(row[4])] in annotated][:_LESION_SLOTS]
        slots = np.full((_LESION_SLOTS, 5), -1, np.float32)
        slots[: len(rows)] = np.reshape(rows, (-1, 5))
        return slots, np.array([kind in annotated for kind in _TYPES])

    def _place(
        self, hulls: list[np.ndarray], tissue_points: np.ndarray, shape: tuple[int, ...], random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and offset that take the frame to the crop."""
        stretch = _STRETCH ** random.uniform(-1, 1)
        scale = np.exp(random.uniform(*np.log(_SCALE_RANGE))) * np.array([stretch, 1 / stretch])
        if hulls and random.random() < self.settings.lesion_crop_share:
            box = _box_around(hulls[random.integers(len(hulls))])
            room = np.maximum(self.size / scale - (box.width, box.height), 0.2 * self.size) / 2
            centre = box.centre + random.uniform(-room, room) * 0.8
        else:
            centre = random.choice(tissue_points) + random.uniform(-0.15, 0.15, 2) * self.size
        # Staying inside the frame wastes no pixels, and puts its edges where inference has them.
        near, far = self.size / 2 / scale, shape[::-1] - self.size / 2 / scale
        centre = np.clip(centre, np.minimum(near, far), np.maximum(near, far))
        matrix = random_turn(random, self.settings.free_turn_share) * scale
        return matrix, self.size / 2 - matrix @ centre


def _mask_in(frame: Frame, lesion: Lesion) -> np.ndarray:
    return frame.from_input.image(lesion.read_mask(frame.input_size), *frame.pixels.shape[::-1])


def _box_around(points: np.ndarray) -> Box:
    centre, half = (points.min(axis=0) + points.max(axis=0)) / 2, np.maximum(np.ptp(points, axis=0), _SMALLEST_BOX) / 2
    return Box(*(centre - half).tolist(), *(centre + half).tolist())
