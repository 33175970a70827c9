"""Augmentation. The tone and sharpness changes span the gap between scanned film and vendors' processing."""

from typing import Any

import albumentations as A
import numpy as np


def appearance() -> list[Any]:
    return [
        A.RandomGamma(gamma_limit=(65, 180), p=0.7),
        A.RandomBrightnessContrast(brightness_limit=0.1, contrast_limit=0.2, p=0.7),
        A.OneOf(
            [
                A.GaussianBlur(sigma_limit=(0.4, 0.9), p=0.25),
                A.UnsharpMask(blur_limit=(15, 31), sigma_limit=(1.0, 8.0), alpha=(0.4, 1.0), threshold=0, p=0.5),
                A.CLAHE(clip_limit=(1, 2.5), tile_grid_size=(3, 3), p=0.25),
            ],
            p=0.4,
        ),
        A.GaussNoise(std_range=(0.004, 0.02), p=0.15),
    ]


def augmented(transform: A.Compose, random: np.random.Generator, **targets: Any) -> dict[str, Any]:
    transform.set_random_seed(int(random.integers(2**31)))
    return transform(**targets)
