"""Keeps together the images that must not meet across a split: a patient's, and near-duplicates."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cad.datasets.patients import PatientsImage, pseudonym
from cad.images.geometry import resized

_SIDE = 40
# A near-duplicate must correlate this much more than the image's upper quartile does: mammograms are all much alike.
_ABOVE_THE_USUAL, _SURELY_THE_SAME = 0.45, 0.92
_BLOCK = 1024


def likeness(pixels: np.ndarray) -> np.ndarray:
    """The coarse pattern, of unit length. Neighbouring frames and copies with calipers on them share it."""
    small = resized(pixels, _SIDE, _SIDE).reshape(_SIDE, _SIDE, -1).mean(axis=2, dtype=np.float32)
    pattern = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2.5)
    # Levelled, or a breast's bright outline would make all mammograms alike.
    pattern /= cv2.GaussianBlur(np.abs(pattern), (0, 0), 1.5) + 1
    # All ultrasound has layers, and all mammograms a chest wall.
    pattern -= pattern.mean(axis=1, keepdims=True)
    pattern -= pattern.mean(axis=0, keepdims=True)
    return pattern / max(float(np.linalg.norm(pattern)), 1e-6)


def near_duplicates(
    patterns: np.ndarray, rows: np.ndarray, limit: float | None = None
) -> Iterator[tuple[int, np.ndarray]]:
    """Each of `rows` with the other rows that show the same picture, mirrored or not, if there are any.

    Args:
        patterns: One small picture of unit length for each image, as `likeness` makes them.
        rows: The images to look for.
        limit: The correlation from which two are the same. By default it follows how alike the images usually are.
    """
    plain = patterns.reshape(len(patterns), -1)
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        mirrored = patterns[block, :, ::-1].reshape(plain[block].shape)
        correlations = np.maximum(plain[block] @ plain.T, mirrored @ plain.T)
        is_alike = correlations > (limit or _limits(correlations))
        is_alike[np.arange(len(block)), block] = False
        for index in np.flatnonzero(is_alike.any(axis=1)):
            yield int(block[index]), np.flatnonzero(is_alike[index])


def _limits(correlations: np.ndarray) -> np.ndarray:
    usual = np.percentile(correlations, 75, axis=1, keepdims=True)
    return np.minimum(_ABOVE_THE_USUAL + usual.clip(min=0), _SURELY_THE_SAME)


def group_numbers(images: Sequence[PatientsImage], likenesses: Sequence[np.ndarray]) -> np.ndarray:
    """An image without a patient id joins every image that it is a near-duplicate of."""
    first: dict[str, int] = {}
    groups = np.array(
        [first.setdefault(pseudonym(one.patient), row) if one.patient else row for row, one in enumerate(images)]
    )
    unknown = np.flatnonzero([not one.patient for one in images])
    for row, alike in near_duplicates(np.array(likenesses), unknown):
        if len(joined := {groups[row], *groups[alike]}) > 1:
            groups[np.isin(groups, list(joined))] = min(joined)
    return groups


def grouped_folds(groups: np.ndarray, labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each image's fold. Groups stay whole, and each goes where its classes are scarcest, the largest first.

    Args:
        groups: Each image's group number or patient id.
        labels: Each image's class, as a number from 0 or a truth value.
        count: The number of folds.
        seed: Orders the groups of equal size.
    """
    labels = labels.astype(int)
    _, group_index = np.unique(groups, return_inverse=True)
    classes = np.zeros((group_index.max() + 1, labels.max() + 1))
    np.add.at(classes, (group_index, labels), 1)
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    filled, fold_of = np.zeros((count, classes.shape[1])), np.empty(len(classes), int)
    for group in shuffled[np.argsort(-classes[shuffled].sum(axis=1), kind="stable")]:
        fold_of[group] = np.lexsort((filled.sum(axis=1), filled @ classes[group]))[0]
        filled[fold_of[group]] += classes[group]
    return fold_of[group_index]
