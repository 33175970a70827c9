"""Augmented crops for the detector. A crop costs a fraction of a whole image and holds as much to learn."""

from dataclasses import dataclass
from pathlib import Path

import albumentations as A
import numpy as np

from cad.config import DetectTraining
from cad.datasets.cases import Case
from cad.findings import Box, LesionType
from cad.images.frame import AxisMap, Frame
from cad.training.augment import appearance, augmented
from cad.training.loop import Sample

_TYPES = list(LesionType)
_LESION_SLOTS = 32
_SCALE_RANGE = (0.75, 1.35)
_STRETCH = 1.1
_MIN_VISIBLE_SHARE = 0.35
_SMALLEST_BOX = 6  # pixels: a smaller box rarely holds an anchor
_TISSUE_POINTS = 64


@dataclass(frozen=True)
class StoredFrame:
    """A frame on disk, so that memory does not grow with the data set."""

    case: Case
    path: Path
    from_input: AxisMap
    input_size: tuple[int, int]
    tissue_points: np.ndarray

    @classmethod
    def store(cls, case: Case, height: int, path: Path) -> "StoredFrame":
        frame = case.frame().at_height(height)
        np.save(path, np.stack([frame.pixels, frame.tissue]))
        rows, columns = np.nonzero(frame.tissue[::4, ::4])
        # False marks arise in bright tissue, so crops go there more often.
        weights = frame.pixels[::4, ::4][rows, columns] + 32.0
        chosen = np.random.default_rng(0).choice(len(rows), _TISSUE_POINTS, p=weights / weights.sum())
        return cls(case, path, frame.from_input, frame.input_size, 4 * np.column_stack([columns, rows])[chosen])

    def load(self) -> Frame:
        pixels, tissue = np.load(self.path)
        return Frame(pixels, tissue, self.from_input, self.input_size)


class CropDrawer:
    def __init__(self, settings: DetectTraining) -> None:
        self.size, self.lesion_share = settings.crop_size, settings.lesion_crop_share
        self.transform = A.Compose(
            [A.SquareSymmetry(p=1), *appearance()], bbox_params=A.BboxParams("albumentations", clip=True)
        )

    def __call__(self, stored: StoredFrame, random: np.random.Generator) -> Sample:
        """The crop, its lesions and the types that it is annotated for, as `FusedYoloLoss` takes them."""
        case = stored.case
        lesions = [(lesion.type, stored.from_input.box(lesion.box)) for lesion in case.lesions]
        pixels = stored.load().pixels
        targets = [box for kind, box in lesions if kind in case.annotated]
        to_crop = self._place(targets, stored.tissue_points, pixels.shape, random)
        annotated = set(case.annotated)
        rows = []
        for kind, box in lesions:
            whole = _at_least(to_crop.box(box), _SMALLEST_BOX)
            visible = whole.clipped(self.size, self.size)
            if min(visible.width, visible.height) < 2:
                continue
            if kind is None:
                # An asymmetry is neither a mass nor its absence.
                annotated -= {LesionType.MASS, LesionType.DISTORTION}
            elif visible.width * visible.height >= _MIN_VISIBLE_SHARE * min(whole.width * whole.height, self.size**2):
                rows.append([*(corner / self.size for corner in visible), _TYPES.index(kind)])
        rows = [row for row in rows if _TYPES[int(row[4])] in annotated][:_LESION_SLOTS]

        crop = to_crop.image(pixels, self.size, self.size)
        changed = augmented(self.transform, random, image=crop, bboxes=np.array(rows, np.float32).reshape(-1, 5))
        slots = np.full((_LESION_SLOTS, 5), -1, np.float32)
        slots[: len(changed["bboxes"])] = np.reshape(changed["bboxes"], (-1, 5))
        return (
            np.ascontiguousarray(changed["image"])[None],
            slots,
            np.array([kind in annotated for kind in _TYPES]),
        )

    def _place(
        self, boxes: list[Box], tissue_points: np.ndarray, shape: tuple[int, ...], random: np.random.Generator
    ) -> AxisMap:
        stretch = _STRETCH ** random.uniform(-1, 1)
        scale = np.exp(random.uniform(*np.log(_SCALE_RANGE))) * np.array([stretch, 1 / stretch])
        if boxes and random.random() < self.lesion_share:
            box = boxes[random.integers(len(boxes))]
            room = np.maximum(self.size - scale * (box.width, box.height), 0.2 * self.size) / 2
            anchor, shift = np.array(box.centre), random.uniform(-room, room) * 0.9
        else:
            anchor, shift = random.choice(tissue_points), random.uniform(-0.15, 0.15, 2) * self.size
        # Staying inside the frame wastes no pixels, and puts its edges where inference has them.
        slack = self.size - scale * shape[::-1]
        offset = np.clip(self.size / 2 + shift - anchor * scale, np.minimum(slack, 0), np.maximum(slack, 0))
        return AxisMap(tuple(scale), tuple(offset))


def _at_least(box: Box, side: float) -> Box:
    (x, y), half_width, half_height = box.centre, max(box.width, side) / 2, max(box.height, side) / 2
    return Box(x - half_width, y - half_height, x + half_width, y + half_height)
