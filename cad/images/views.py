"""Tells a picture of several views, of which only the largest would be read."""

import cv2
import numpy as np

from cad.images.breast import Breast
from cad.images.silhouette import Silhouette

# How far the outline must dip between two views, as a share of the lower peak. One breast only narrows from its
# chest wall on, but along that wall it may have a waist, below the shoulder or above the belly.
_MIN_DIP_BESIDE, _MIN_DIP_ABOVE = 0.27, 0.52
# A second view against the largest. Labels, a shoulder or a belly are smaller.
_MIN_AREA, _MIN_LENGTH = 0.2, 0.55
_MIN_ASPECT = 0.14  # film edges are thinner
_MAX_WHITE = 0.5  # and whiter


def has_several_views(breast: Breast) -> bool:
    """Side by side or above each other, apart or touching."""
    pieces = breast.foreground.copy()
    pieces[:, _valleys(pieces.sum(axis=0, dtype=int), _MIN_DIP_BESIDE)] = 0
    pieces[_valleys(pieces.sum(axis=1, dtype=int), _MIN_DIP_ABOVE)] = 0
    if _count_breasts(pieces, breast.overview) > 1:
        return True
    if (seam := _seam(pieces.sum(axis=0, dtype=int))) is None:
        return False
    pieces[:, seam] = 0
    return _count_breasts(pieces, breast.overview) > 1


def _valleys(heights: np.ndarray, min_dip: float) -> np.ndarray:
    """The lowest place between each two peaks."""
    lower_peak = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    deep = np.flatnonzero(heights < (1 - min_dip) * lower_peak)
    runs = np.split(deep, np.flatnonzero(np.diff(deep) > 1) + 1)
    return np.array([run[heights[run].argmin()] for run in runs if run.size], int)


def _seam(heights: np.ndarray) -> int | None:
    """Where two chest walls may meet: the highest column, inside a region that narrows to both sides."""
    columns = np.flatnonzero(heights)
    if not columns.size:
        return None
    first, last, width = columns[0], columns[-1], columns[-1] - columns[0]
    highest = np.flatnonzero(heights >= 0.98 * heights.max())
    seam = int(highest[len(highest) // 2])
    narrows = max(heights[first + width // 24], heights[last - width // 24]) < 0.75 * heights.max()
    return seam if narrows and first + width // 6 < seam < last - width // 6 else None


def _count_breasts(pieces: np.ndarray, picture: np.ndarray) -> int:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(pieces, connectivity=4)
    areas = stats[1:, cv2.CC_STAT_AREA]
    if len(areas) < 2:
        return len(areas)
    lengths = stats[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    is_large = (areas >= _MIN_AREA * areas.max()) & (lengths >= _MIN_LENGTH * lengths[areas.argmax()])
    return sum(_is_view(labels == label, picture) for label in np.flatnonzero(is_large) + 1)


def _is_view(piece: np.ndarray, picture: np.ndarray) -> bool:
    if np.mean(picture[piece] > 0.92 * picture.max()) > _MAX_WHITE:
        return False
    mask = piece.astype(np.uint8)
    return any(shape.is_rounded and shape.aspect > _MIN_ASPECT for shape in map(Silhouette.of, (mask, mask.T)))
