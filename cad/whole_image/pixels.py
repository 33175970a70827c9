"""A whole image as the whole-image classifiers see it, in training and in use."""

import cv2
import numpy as np

from cad.images.geometry import resized
from cad.whole_image.settings import WholeImageShape


def network_input(pixels: np.ndarray, shape: WholeImageShape) -> np.ndarray:
    """(size, size, 3) RGB levels, from a grey or BGR image."""
    square = as_rgb(resized(pixels, shape.size, shape.size))
    if shape.equalise:
        square = np.dstack([cv2.equalizeHist(channel) for channel in cv2.split(square)])
    return 255 - square if shape.complement else square


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB)
