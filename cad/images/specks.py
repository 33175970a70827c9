"""Carries calcifications down to the detector's scale, where averaging would erase them."""

import cv2
import numpy as np

from cad.images.geometry import resized

_SPECK_SIGMA = 0.9  # frame pixels, about 0.2 mm
_NOISE_WINDOW = (41, 41)
# In grey levels. Without it, rounding steps in a flat region would count as specks.
_NOISE_FLOOR = 0.15
_LEVELS_PER_NOISE = 24


def with_specks(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """(2, height, width): the grey levels reduced, and the strongest speck that each reduced pixel stands for."""
    strongest = cv2.dilate(speck_map(pixels), np.ones((2, 2), np.uint8))
    return np.stack([resized(pixels, width, height), cv2.resize(strongest, (width, height))])


def speck_map(pixels: np.ndarray) -> np.ndarray:
    """How sharply each pixel peaks, against the noise around it, in its flattest direction: so vessels drop out."""
    smooth = cv2.GaussianBlur(pixels.astype(np.float32), (5, 5), _SPECK_SIGMA)
    across, down = (cv2.Sobel(smooth, -1, dx, 2 - dx, ksize=1, scale=0.5) for dx in (2, 0))
    curvature = across + down
    flattest = curvature + cv2.magnitude(across - down, cv2.Sobel(smooth, -1, 1, 1, ksize=1, scale=0.25))
    noise = cv2.blur(np.abs(curvature), _NOISE_WINDOW) + _NOISE_FLOOR
    return cv2.divide(flattest, noise, scale=-_LEVELS_PER_NOISE, dtype=cv2.CV_8U)
