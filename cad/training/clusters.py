"""Draws clusters of calcifications into real breasts, since the public sets hold only a few dozen."""

import cv2
import numpy as np

from cad.findings import Box

_RADII = (6, 45)  # frame pixels
_MARGIN = 4
_MIN_TISSUE_LEVEL = 45
_MIN_NOISE = 0.8  # grey levels
_CONTRASTS = (4.5, 12.0)  # of a cluster's specks, over the noise


def add_cluster(pixels: np.ndarray, random: np.random.Generator) -> Box | None:
    """Changes `pixels`, a crop at the frame's scale. None if the chosen place is not tissue."""
    radius = min(np.exp(random.uniform(*np.log(_RADII))), len(pixels) / 4 - _MARGIN)
    reach = round(radius) + 2 * _MARGIN
    left, top = (int(random.integers(side - 2 * reach)) for side in pixels.shape[::-1])
    window = pixels[top : top + 2 * reach, left : left + 2 * reach]
    if np.percentile(window, 10) < _MIN_TISSUE_LEVEL or np.percentile(window, 70) > 245:
        return None
    grey = window.astype(np.float32)
    noise = max(float((grey - cv2.GaussianBlur(grey, (0, 0), 1.5)).std()), _MIN_NOISE)
    contrast = noise * np.exp(random.uniform(*np.log(_CONTRASTS)))

    count = int(random.integers(4, 8 + round(radius)))
    spread = oblong(random, radius / 2, most=2.5)
    centres = reach + np.clip(random.normal(size=(count, 2)) @ spread, -radius, radius)
    grid = np.dstack(np.meshgrid(*[np.arange(2 * reach) + 0.5] * 2))
    for centre in centres:
        distances = (grid - centre) @ np.linalg.inv(oblong(random, random.lognormal(-0.1, 0.3), most=1.8))
        grey += contrast * random.lognormal(0, 0.35) * np.exp(-0.5 * np.square(distances).sum(axis=2))
    window[:] = np.clip(grey + 0.5, 0, 255)
    corners = np.array([centres.min(axis=0) - _MARGIN, centres.max(axis=0) + _MARGIN]) + (left, top)
    return Box(*corners.ravel().tolist())


def oblong(random: np.random.Generator, length: float, most: float) -> np.ndarray:
    """Maps a unit circle to an ellipse that lies in any direction, and is up to `most` times as long as wide."""
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 180), 1)[:, :2]
    return np.diag([length, length / random.uniform(1, most)]) @ turn
