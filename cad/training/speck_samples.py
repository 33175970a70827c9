"""The peaks of training images, each labelled as a speck or not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cad.datasets.cases import Case, Lesion
from cad.findings import Box, LesionType
from cad.images.fine_frame import FineFrame
from cad.stages.calcifications import are_inside
from cad.stages.specks import Peaks, find_peaks
from cad.training.drawn_specks import real_stamp, with_drawn_specks

_SAME_SPECK = 1.6  # pixels between a speck and its peak
_BESIDE_A_SPECK = 4
# A box says only that some of its peaks are specks. These stand out enough to be taken for them.
_SURE_CONTRAST = 5.5
_MOST_FROM_A_BOX = 15
_STAMP_CONTRAST = 9
# An image with more marks has many specks without one too, so it gives no false peaks.
_MANY_MARKS = 10
# The strongest false peaks are vessels, skin, dust and film edges, and are all kept. The others are much alike.
_ALL_KEPT, _SHARE_KEPT = 150, 0.3


@dataclass(frozen=True)
class LabelledPeaks:
    real: np.ndarray  # patches, in float16
    drawn: np.ndarray
    false: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["LabelledPeaks"]) -> "LabelledPeaks":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))


def is_cluster(lesion: Lesion) -> bool:
    """The tables box clusters and plainly benign calcifications alike. Only the category tells them apart."""
    return lesion.type == LesionType.CALCIFICATION and lesion.birads not in ("1", "2")


def real_stamps(case: Case, marks: Sequence[Box]) -> list[np.ndarray]:
    """The clearest real specks of an image, cut out. `marks` are its single calcifications."""
    fine = case.fine_frame()
    peaks = find_peaks(fine)
    is_clear = _are_known_specks(peaks, fine, case, marks) & (peaks.contrasts > _STAMP_CONTRAST)
    return [real_stamp(fine.pixels, point) for point in peaks.points[is_clear][:_MOST_FROM_A_BOX]]


def labelled_peaks(
    case: Case, marks: Sequence[Box], stamps: Sequence[np.ndarray], random: np.random.Generator
) -> LabelledPeaks | None:
    """Those of the image as it is, and with specks drawn in. None if it is too coarse for specks.

    Args:
        case: An image that is annotated for calcifications.
        marks: Its single calcifications, as far as they are known.
        stamps: Real specks to paste.
        random: Decides what is drawn.
    """
    fine = case.fine_frame()
    if not fine.can_show_specks:
        return None
    peaks = find_peaks(fine)
    real = peaks.patches[_are_known_specks(peaks, fine, case, marks)]
    false = [_thinned(peaks.patches[_are_unmarked(peaks, fine, case, marks)], random)]

    fine, points = with_drawn_specks(fine, stamps, random)
    peaks = find_peaks(fine)
    distances = np.linalg.norm(peaks.points[:, None] - points, axis=2).min(axis=1, initial=np.inf)
    is_false = _are_unmarked(peaks, fine, case, marks) & (distances > _BESIDE_A_SPECK)
    false.append(_thinned(peaks.patches[is_false], random))
    false = [patches[:0] for patches in false] if len(marks) > _MANY_MARKS else false
    drawn = peaks.patches[distances < _SAME_SPECK]
    return LabelledPeaks(*(patches.astype(np.float16) for patches in (real, drawn, np.concatenate(false))))


def _are_known_specks(peaks: Peaks, fine: FineFrame, case: Case, marks: Sequence[Box]) -> np.ndarray:
    known = np.zeros(len(peaks.points), bool)
    for mark in marks:
        known[np.flatnonzero(_are_inside(peaks, fine, mark))[:1]] = True
    for lesion in filter(is_cluster, case.lesions):
        is_sure = _are_inside(peaks, fine, lesion.box) & (peaks.contrasts > _SURE_CONTRAST)
        known[np.flatnonzero(is_sure)[:_MOST_FROM_A_BOX]] = True
    return known


def _are_unmarked(peaks: Peaks, fine: FineFrame, case: Case, marks: Sequence[Box]) -> np.ndarray:
    """The peaks of a plainly benign calcification count: its rim and its corners must not pass for a cluster."""
    boxes = [*marks, *(lesion.box for lesion in case.lesions if is_cluster(lesion))]
    return ~np.any([np.zeros(len(peaks.points), bool), *(_are_inside(peaks, fine, box) for box in boxes)], axis=0)


def _are_inside(peaks: Peaks, fine: FineFrame, box: Box) -> np.ndarray:
    return are_inside(peaks.points, fine.from_input.box(box), _SAME_SPECK)


def _thinned(patches: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return patches[(np.arange(len(patches)) < _ALL_KEPT) | (random.random(len(patches)) < _SHARE_KEPT)]
