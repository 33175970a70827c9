"""Model 1 for calcifications: it says whether one peak of the fine frame is a speck."""

import torch
from torch import Tensor, nn

from cad.config.inference import SpeckShape
from cad.stages.specks import PATCH_LAYERS

_NEAR_CELLS, _FAR_CELLS = 3 * 3, 4 * 4  # what the branches leave of a patch


class SpeckNet(nn.Module):
    """(n, 3, 13, 13) patches to (n, 1) log odds. One branch sees the peak, and one the vessel or skin around it."""

    def __init__(self, shape: SpeckShape) -> None:
        super().__init__()
        width = shape.speck_width
        self.near = nn.Sequential(_layer(1, width), _layer(width, width, stride=2), _layer(width, width), nn.Flatten())
        self.far = nn.Sequential(_layer(PATCH_LAYERS - 1, width, stride=2), _layer(width, width), nn.Flatten())
        self.head = nn.Sequential(
            nn.Linear(width * (_NEAR_CELLS + _FAR_CELLS), 3 * width), nn.ReLU(), nn.Linear(3 * width, 1)
        )

    def forward(self, patches: Tensor) -> Tensor:
        return self.head(torch.cat([self.near(patches[:, :1]), self.far(patches[:, 1:])], dim=1))


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(convolution, nn.ReLU())
