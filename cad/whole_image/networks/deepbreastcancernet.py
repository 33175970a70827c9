"""DeepBreastCancerNet's convolutions: GoogLeNet with leaky ReLUs, then the last four convolutions of MobileNetV2."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]

# The paper's table gives no branch widths, so these are GoogLeNet's: the 1×1, the 3×3's reduction and output,
# the 5×5's reduction and output, and the pooling's projection. A pooling comes before each stage.
_STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)
# In the inception modules and the stem, then in the closing convolutions.
_ACTIVATIONS: dict[str, tuple[Activation, Activation]] = {
    "both": (nn.LeakyReLU, nn.ReLU6),
    "leaky": (nn.LeakyReLU, nn.LeakyReLU),
    "clipped": (nn.ReLU6, nn.ReLU6),
}


class Inception(nn.Module):
    def __init__(self, inputs: int, widths: tuple[int, ...], activation: Activation) -> None:
        super().__init__()
        plain, reduced3, wide3, reduced5, wide5, pooled = widths
        self.width = plain + wide3 + wide5 + pooled
        self.branches = nn.ModuleList(
            [
                _conv(inputs, plain, 1, activation),
                _conv(inputs, reduced3, 1, activation) + _conv(reduced3, wide3, 3, activation),
                _conv(inputs, reduced5, 1, activation) + _conv(reduced5, wide5, 5, activation),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), *_conv(inputs, pooled, 1, activation)),
            ]
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self.branches], 1)


def deepbreastcancernet(activations: str) -> nn.Sequential:
    inner, closing = _ACTIVATIONS[activations]
    layers = [
        *_conv(3, 64, 7, inner, stride=2),
        nn.MaxPool2d(3, 2, 1),
        nn.LocalResponseNorm(5),
        *_conv(64, 64, 1, inner),
        *_conv(64, 192, 3, inner),
        nn.LocalResponseNorm(5),
    ]
    width = 192
    for stage in _STAGES:
        layers.append(nn.MaxPool2d(3, 2, 1))
        for widths in stage:
            layers.append(module := Inception(width, widths, inner))
            width = module.width
    for outputs, kernel, activation in (
        (960, 1, closing),
        (960, 3, closing),
        (320, 1, nn.Identity),
        (1280, 1, closing),
    ):
        convolution = nn.Conv2d(
            width, outputs, kernel, padding=kernel // 2, groups=width if kernel > 1 else 1, bias=False
        )
        layers += [convolution, nn.BatchNorm2d(outputs), activation()]
        width = outputs
    return nn.Sequential(*layers)


def _conv(inputs: int, outputs: int, kernel: int, activation: Activation, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    # Nothing normalises these 20 layers, so with torch's default the signal would die out.
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, activation())
