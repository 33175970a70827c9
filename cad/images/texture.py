"""The texture of a bright region, and whether it is that of tissue."""

from dataclasses import dataclass

import cv2
import numpy as np

from cad.images.breast import Breast

_NO_DETAIL = 0.0002
_MAX_BACKGROUND_DETAIL = 0.008
_RIM = np.ones((13, 13), np.uint8)
_SURROUNDINGS = (21, 21)
_DEEP_RIM = np.ones((25, 25), np.uint8)


@dataclass(frozen=True)
class Texture:
    """Detail is fine change, as a share of the brightest tissue."""

    typical: float  # the median detail in the region
    strongest: float  # its 98th percentile
    flat: float  # the share of the region without detail
    layering: float  # vertical over horizontal change
    background: float  # the typical detail beside the region

    @classmethod
    def of(cls, breast: Breast, leaving_out: np.ndarray | None = None) -> "Texture":
        """`leaving_out` marks pixels of the preview that are no tissue."""
        grey = breast.preview.astype(np.float32)
        pattern = (grey - cv2.GaussianBlur(grey, (0, 0), 2)) / max(breast.levels[1], 1)
        detail = np.abs(pattern)
        inside = _interior(breast.mask if leaving_out is None else breast.mask & ~leaving_out, _RIM)
        outside = cv2.dilate(breast.mask, _RIM) == 0
        typical, strongest = np.percentile(detail[inside], [50, 98]).tolist()
        down, across = (np.abs(cv2.Sobel(pattern, -1, dx, 1 - dx, ksize=1)[inside]).mean() for dx in (0, 1))
        return cls(
            typical,
            strongest,
            flat=float(np.mean(detail[inside] < _NO_DETAIL)),
            layering=float(down / across) if across else 1.0,
            background=float(np.percentile(detail[outside], 60)) if outside.any() else 0.0,
        )

    @property
    def has_empty_background(self) -> bool:
        return self.background <= _MAX_BACKGROUND_DETAIL


def shading(breast: Breast) -> float:
    """How much the grey varies between large areas, as a share of the brightest tissue."""
    return float(cv2.GaussianBlur(breast.preview, (0, 0), 10).std()) / max(breast.levels[1], 1)


def strand_brightness(breast: Breast) -> float:
    """Above zero, thin lines are brighter than their surroundings, as ligaments and vessels are. Typically 0.28."""
    smooth = cv2.GaussianBlur(breast.preview.astype(np.float32), (0, 0), 1)
    across, down = (cv2.Sobel(smooth, -1, dx, 2 - dx, ksize=1) for dx in (2, 0))
    ridge = -(across + down)
    ridge -= cv2.blur(ridge, _SURROUNDINGS)
    elongation = cv2.magnitude(across - down, cv2.Sobel(smooth, -1, 1, 1, ksize=1, scale=0.5))
    # Against the local contrast, so that a few hard edges do not outvote the tissue.
    votes = ridge * elongation / np.square(cv2.blur(elongation, _SURROUNDINGS) + 0.01)
    return 4 * float(np.clip(votes[_interior(breast.mask, _DEEP_RIM)], -8, 8).mean())


def positive_evidence(breast: Breast) -> float:
    """How far the tissue alone says that dense is bright: by its strands, and by a core brighter than its thin rim.

    It is about 0.5 in a mammogram. Inverting the tissue changes its sign.
    """
    depth = cv2.distanceTransform(breast.mask, cv2.DIST_L2, 3)
    rim = (depth > 3) & (depth < max(depth.max() / 4, 6))
    if breast.mask.all() or not rim.any():
        return strand_brightness(breast)
    core = depth >= 0.4 * depth.max()
    gain = np.median(breast.preview[core]) - np.median(breast.preview[rim])
    return strand_brightness(breast) + float(gain) / (breast.levels[1] - breast.levels[0] + 1)


def _interior(mask: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Without the rim, unless nothing would be left."""
    inside = cv2.erode(mask, rim, borderValue=(0,)) > 0
    return inside if inside.any() else np.ones(mask.shape, bool)
