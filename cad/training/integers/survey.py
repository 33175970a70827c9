"""Measures the values that pass through a backbone, since they decide how it is best rounded."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import unfold

from cad.networks.backbone import standardised


class Outputs:
    """The range and the mean of each channel that a module puts out."""

    def __init__(self) -> None:
        self._lows: list[Tensor] = []
        self._highs: list[Tensor] = []
        self._means: list[Tensor] = []

    def add(self, features: Tensor) -> None:
        self._lows.append(features.amin(dim=(0, 2, 3)))
        self._highs.append(features.amax(dim=(0, 2, 3)))
        self._means.append(features.mean(dim=(0, 2, 3)))

    @property
    def high(self) -> Tensor:
        return torch.stack(self._highs).amax(dim=0)

    @property
    def mean(self) -> Tensor:
        return torch.stack(self._means).mean(dim=0)

    @property
    def reach(self) -> Tensor:
        """The greatest distance from the mean."""
        return (torch.stack(self._lows + self._highs) - self.mean).abs().amax(dim=0)


class Inputs:
    """The mean and the covariance of the values that a convolution weighs, for each of its groups."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: Any = 0.0
        self._products: Any = 0.0

    def add(self, convolution: Any, features: Tensor) -> None:
        # Neighbouring places say much the same, so a large map is thinned out.
        stride = math.ceil(features.shape[2] / 40)
        (windows,) = unfold(features, convolution.kernel_size, padding=convolution.padding, stride=stride)
        values = windows.unflatten(0, (convolution.groups, -1)).double()
        self._count += 1
        self._sums += values.mean(dim=2)
        self._products += values @ values.mT / values.shape[2]

    @property
    def mean(self) -> Tensor:
        """(groups, inputs)."""
        return (self._sums / self._count).float()

    @property
    def covariance(self) -> Tensor:
        """(groups, inputs, inputs)."""
        mean = self._sums / self._count
        return self._products / self._count - mean[:, :, None] * mean[:, None, :]


class Survey:
    """Runs the backbone, and notes the inputs of its convolutions and the outputs of its normalisations and blocks.

    Args:
        backbone: An EfficientNet, on the CPU.
        samples: Each is (1, 1, height, width), in grey levels.
    """

    def __init__(self, backbone: Any, samples: Iterable[Tensor]) -> None:
        self.inputs: dict[nn.Module, Inputs] = defaultdict(Inputs)
        self.outputs: dict[nn.Module, Outputs] = defaultdict(Outputs)
        blocks = [block for stage in backbone.blocks for block in stage]
        layers = [one for one in backbone.modules() if isinstance(one, nn.Conv2d | nn.BatchNorm2d)]
        hooks = [module.register_forward_hook(self._note) for module in blocks + layers]
        for sample in samples:
            backbone(standardised(sample))
        for hook in hooks:
            hook.remove()

    def _note(self, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            self.inputs[module].add(module, inputs[0])
        else:
            self.outputs[module].add(output)
