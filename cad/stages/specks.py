"""Finds single calcifications: a cheap filter picks the peaks of the fine frame, and a small network judges each."""

from dataclasses import dataclass

import cv2
import numpy as np

from cad.images.fine_frame import FineFrame
from cad.runtime import Network

PATCH_SIZE = 13
# The grey levels around a peak, then at a quarter of the scale the grey levels and the strongest peaks.
PATCH_LAYERS = 3
CELL = 4  # pixels in one step of that coarser scale

_SPECK_SIGMA = 0.75
_BACKGROUND = (5, 5)
_NEIGHBOURS, _WHOLE_CELL = np.ones((3, 3), np.uint8), np.ones((CELL, CELL), np.uint8)
_NOISE_CELLS = (7, 7)
# In grey levels. Without it, rounding steps in a flat region would count as specks.
_NOISE_FLOOR = 0.06
_LEAST_CONTRAST = 2.8  # over the noise
# In the working frame. The tissue's mask can take in some of the black around it.
_DARKEST_TISSUE = 14
_MOST_PEAKS = 800
_DIRECTIONS = np.array([(0, 2), (2, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1)])
# Each layer is linear up to this many times the noise, and logarithmic above.
_LINEAR_RANGES = np.array([8, 20, 4], np.float32)[:, None, None]


@dataclass(frozen=True)
class Peaks:
    points: np.ndarray  # (n, 2): x and y in the fine frame, the likeliest first
    contrasts: np.ndarray  # over the noise around each
    patches: np.ndarray  # (n, PATCH_LAYERS, PATCH_SIZE, PATCH_SIZE): the network's input

    def log_odds(self, network: Network) -> np.ndarray:
        """That each is a speck."""
        return network(self.patches)[:, 0] if len(self.points) else np.empty(0, np.float32)


def find_peaks(fine: FineFrame) -> Peaks:
    """The points of the tissue that stand out most from their surroundings."""
    rows, columns = (side // CELL for side in fine.pixels.shape)
    pixels = fine.pixels[: rows * CELL, : columns * CELL]
    detail = detail_of(pixels)
    noise = noise_of(detail)
    floor = cv2.resize(_LEAST_CONTRAST * noise, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST)
    y, x = np.divmod(np.flatnonzero(detail >= cv2.max(cv2.dilate(detail, _NEIGHBOURS), floor)), pixels.shape[1])

    points, own_noise = np.column_stack([x, y]) + 0.5, noise[y // CELL, x // CELL]
    levels = fine.tissue_levels(points)
    # A peak on an edge or a strand is flat in one direction.
    rank = (detail[y, x] + _least_fall(detail, y, x)) / own_noise
    kept = np.flatnonzero(levels >= _DARKEST_TISSUE)
    kept = kept[np.argsort(-rank[kept], kind="stable")[:_MOST_PEAKS]]
    y, x, own_noise = y[kept], x[kept], own_noise[kept]

    surroundings = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)
    strongest = cv2.dilate(detail, _WHOLE_CELL)[CELL // 2 :: CELL, CELL // 2 :: CELL]
    coarser = (_around(layer, y // CELL, x // CELL) for layer in (surroundings, strongest))
    patches = np.stack([_around(pixels, y, x), *coarser], axis=1)
    patches[:, :2] -= patches[:, :2].mean(axis=(2, 3), keepdims=True)
    patches = np.arcsinh(patches / (own_noise[:, None, None, None] * _LINEAR_RANGES))
    # The surroundings also say how dense the tissue is.
    patches[:, 1] += levels[kept, None, None] / np.float32(128) - 1
    return Peaks(points[kept], detail[y, x] / own_noise, patches)


def detail_of(pixels: np.ndarray) -> np.ndarray:
    """How far each pixel, smoothed to the size of a speck, lies above its background."""
    smooth = cv2.GaussianBlur(pixels, (5, 5), _SPECK_SIGMA)
    return cv2.subtract(smooth, cv2.blur(smooth, _BACKGROUND))


def noise_of(detail: np.ndarray) -> np.ndarray:
    """The usual size of the detail around each cell."""
    activity = cv2.resize(np.abs(detail), None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
    # The median keeps the specks of a cluster from raising their own noise.
    return cv2.blur(cv2.medianBlur(activity, 5), _NOISE_CELLS) + _NOISE_FLOOR


def _least_fall(detail: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """How far the detail falls beside each point, in the direction in which it falls least."""
    places, steps = y * detail.shape[1] + x, _DIRECTIONS @ (detail.shape[1], 1)
    ahead, behind = (detail.take(places + sign * steps[:, None], mode="clip") for sign in (1, -1))
    return detail[y, x] - (ahead + behind).max(axis=0) / 2


def _around(pixels: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A patch centred on each point. Past the edge, the last pixel repeats."""
    steps = np.arange(PATCH_SIZE) - PATCH_SIZE // 2
    rows, columns = (np.clip(at[:, None] + steps, 0, side - 1) for at, side in zip((y, x), pixels.shape, strict=True))
    return pixels[rows[:, :, None], columns[:, None, :]]
