"""Tells whether an image is of the kind that a classifier learned. The classifier itself would score anything."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from cad.images.geometry import resized
from cad.whole_image.pixels import as_rgb

_SIDE = 192
_SCALES = 4
# Added to each trait's variance: other scanners and stains differ by about this much, however alike a training set is.
_SLACK = 0.15**2


def traits(pixels: np.ndarray) -> np.ndarray:
    """Colour, and at several scales the strength, direction and evenness of the texture."""
    rgb = as_rgb(resized(pixels, _SIDE, _SIDE)).astype(np.float32)
    grey = rgb.mean(axis=2)
    tint = (rgb - grey[..., None])[..., :2].reshape(-1, 2)
    found = [*np.median(tint, axis=0) / 25, 2.5 * np.log(np.abs(tint).mean() + 3), *np.percentile(grey, [25, 75]) / 100]
    for _ in range(_SCALES):
        coarser = cv2.pyrDown(grey)
        band = grey - cv2.pyrUp(coarser)
        down, across = (np.abs(change).mean() + 0.01 for change in np.gradient(band))
        weak, typical, strong = np.log(np.percentile(np.abs(band), [30, 60, 98]) + 0.05)
        found += [typical, typical - weak, 2 * (strong - typical), 4 * np.log(down / across)]
        grey = coarser
    return np.array(found)


@dataclass(frozen=True)
class Kind:
    centre: np.ndarray
    whitening: np.ndarray
    usual: float  # the distance that 99% of the training images stay within

    @classmethod
    def learned(cls, rows: np.ndarray) -> "Kind":
        """`rows` holds the traits of each image."""
        variances, axes = np.linalg.eigh(np.cov(rows, rowvar=False, ddof=0) + _SLACK * np.eye(rows.shape[1]))
        centre, whitening = rows.mean(axis=0), axes / np.sqrt(variances)
        distances = np.linalg.norm((rows - centre) @ whitening, axis=1)
        # A few examples fit their own spread too well, so the limit never falls below what is typical of many.
        return cls(centre, whitening, max(float(np.percentile(distances, 99)), rows.shape[1] ** 0.5))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Kind":
        return cls(np.array(stored["centre"]), np.array(stored["whitening"]), stored["usual"])

    def to_dict(self) -> dict[str, Any]:
        arrays = {"centre": self.centre, "whitening": self.whitening}
        return {**{name: array.round(4).tolist() for name, array in arrays.items()}, "usual": round(self.usual, 4)}

    def strangeness(self, image_traits: np.ndarray) -> float:
        """Below 1 for 99% of the training images."""
        return float(np.linalg.norm((image_traits - self.centre) @ self.whitening)) / self.usual
