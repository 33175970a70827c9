"""Lesions with their surroundings, as the outlining and scoring recipes train on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cad.datasets.cases import Case, Lesion
from cad.findings import Box
from cad.images.frame import Frame
from cad.images.geometry import AxisMap
from cad.stages.roi import ROI_SIZE, expanded
from cad.training.augment import appearance, augmented, random_turn
from cad.training.run import Run

FREE_TURN_SHARE = 0.6


@dataclass(frozen=True)
class Patch:
    dataset: str
    patient: str
    lesion: Lesion
    frame: Frame  # only the part that a jittered ROI can reach
    mask: np.ndarray | None  # 0 to 255, the size of the frame


def read_patches(
    run: Run, cases: Sequence[Case], is_usable: Callable[[Lesion], bool], masks: bool, fine: bool = False
) -> list[Patch]:
    """The usable lesions, with their `masks` if asked, from the working frame or else the `fine` one."""

    def patches_of(case: Case) -> list[Patch]:
        lesions = [lesion for lesion in case.lesions if is_usable(lesion)]
        boxes = [lesion.box for lesion in lesions]
        frame = case.fine_frame(boxes).normalised() if fine else case.frame(boxes)
        return [_patch(case, lesion, frame, masks) for lesion in lesions]

    return [patch for patches in run.prepared(patches_of, cases, "reading") for patch in patches]


def jittered(box: Box, most: float, random: np.random.Generator) -> Box:
    """A box as a detector or a user might give it: from exact to loose."""
    spread = most * np.clip(random.uniform(-0.3, 1.3), 0, 1)
    shifts = np.clip(random.normal(0, spread, 4), -0.3, 0.3) * (box.width, box.height, box.width, box.height)
    return Box(*(np.array(box) + shifts).tolist())


class RoiAugmenter:
    def __init__(self) -> None:
        self.transform = appearance()

    def __call__(self, layers: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The first layer holds grey levels. The others are masks, which only turn with it."""
        turn, centre = random_turn(random, FREE_TURN_SHARE), np.full(2, (ROI_SIZE - 1) / 2)
        matrix = np.c_[turn, centre - turn @ centre]
        grey, *masks = (cv2.warpAffine(one, matrix, one.shape, borderMode=cv2.BORDER_REFLECT) for one in layers)
        return np.stack([augmented(self.transform, random, image=grey)["image"], *masks])


def _patch(case: Case, lesion: Lesion, frame: Frame, masks: bool) -> Patch:
    reach = expanded(expanded(frame.from_input.box(lesion.box))).clipped(*frame.pixels.shape[::-1])
    x0, y0, x1, y1 = (round(corner) for corner in reach)
    from_input = frame.from_input.then(AxisMap((1, 1), (-x0, -y0)))
    part = Frame(frame.pixels[y0:y1, x0:x1].copy(), frame.tissue[y0:y1, x0:x1].copy(), from_input, frame.input_size)
    mask = from_input.image(lesion.read_mask(frame.input_size), x1 - x0, y1 - y0) if masks else None
    return Patch(case.dataset, case.patient, lesion, part, mask)
