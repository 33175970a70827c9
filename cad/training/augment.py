"""Augmentation. The tone and sharpness changes span the gap between scanned film and vendors' processing."""

from typing import Any

import albumentations as A
import cv2
import numpy as np

from cad.evaluation.segmentation import ellipse_in
from cad.findings import Box

_AIR_LEVEL = 8


class VendorProcessing(A.ImageOnlyTransform):
    """What digital systems do and film does not: level out the breast's thickness, and raise local contrast."""

    def get_params(self) -> dict[str, float]:
        uniform = self.py_random.uniform
        return {"cells": uniform(8, 24), "trend_gain": uniform(0.4, 1), "detail_gain": uniform(1.2, 2.4)}

    def apply(self, image: np.ndarray, cells: float, trend_gain: float, detail_gain: float, **_: Any) -> np.ndarray:
        grey = image.reshape(image.shape[:2]).astype(np.float32)
        tissue = np.clip(grey / _AIR_LEVEL - 1, 0, 1)

        def smoothed(values: np.ndarray) -> np.ndarray:
            coarse = cv2.resize(values, (round(cells),) * 2, interpolation=cv2.INTER_AREA)
            return cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 1.5), values.shape[::-1])

        # Air has no part in the trend, or the skin would get a halo.
        trend = smoothed(grey * tissue) / (smoothed(tissue) + 1e-3)
        processed = 100 + trend_gain * (trend - 125) + detail_gain * (grey - trend)
        return np.clip(processed * tissue, 0, 255).astype(np.uint8).reshape(image.shape)


def appearance() -> A.Compose:
    steps: list[Any] = [
        VendorProcessing(p=0.25),
        A.RandomGamma(gamma_limit=(65, 180), p=0.7),
        A.RandomBrightnessContrast(brightness_limit=0.1, contrast_limit=0.2, p=0.7),
        A.OneOf(
            [
                A.GaussianBlur(sigma_limit=(0.4, 0.9), p=0.25),
                A.UnsharpMask(blur_limit=(15, 31), sigma_limit=(1.0, 8.0), alpha=(0.4, 1.0), threshold=0, p=0.5),
                A.CLAHE(clip_limit=(1, 2.5), tile_grid_size=(3, 3), p=0.25),
            ],
            p=0.35,
        ),
        A.GaussNoise(std_range=(0.002, 0.012), p=0.15),
    ]
    return A.Compose(steps)


def augmented(transform: A.Compose, random: np.random.Generator, **targets: Any) -> dict[str, Any]:
    transform.set_random_seed(int(random.integers(2**31)))
    return transform(**targets)


def random_turn(random: np.random.Generator, free_share: float) -> np.ndarray:
    """A 2×2 matrix that may mirror, and turns by right angles or, in `free_share` of the draws, by any angle."""
    angle = random.uniform(0, 2 * np.pi) if random.random() < free_share else random.integers(4) * np.pi / 2
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (random.choice([-1, 1]), 1)


def hull_of(box: Box, mask: np.ndarray | None) -> np.ndarray:
    """Points that give a lesion's box however it is turned: the mask's hull stretched to the box, or an ellipse."""
    if mask is None or not (mask > 127).any():
        return ellipse_in(box)
    points = cv2.convexHull(cv2.findNonZero((mask > 127).astype(np.uint8))).reshape(-1, 2)
    shares = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1)
    return shares * (box.width, box.height) + box[:2]
