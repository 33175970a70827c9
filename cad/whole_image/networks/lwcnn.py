"""LWCNN's convolutions: five small blocks."""

from itertools import pairwise

from torch import nn

_WIDTHS = (3, 8, 16, 32, 16, 8)


def lwcnn() -> nn.Sequential:
    return nn.Sequential(
        *(
            nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.LeakyReLU(), nn.MaxPool2d(2)
            )
            for inputs, outputs in pairwise(_WIDTHS)
        )
    )
