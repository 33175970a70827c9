"""Class activation maps from the forward pass alone, so that they export and need no gradients."""

from collections.abc import Iterable

from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from cad.images.heat import HEAT_SIZE


def through_dense(layers: Iterable[nn.Module], features: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The output, and the steps that `weights_before` walks back: a matrix, or a factor for each unit."""
    steps = []
    for layer in layers:
        features = layer(features)
        if isinstance(layer, nn.Linear):
            steps.append(layer.weight)
        elif isinstance(layer, nn.BatchNorm1d):
            assert layer.running_var is not None
            steps.append((layer.weight / (layer.running_var + layer.eps).sqrt())[None, None])
        elif isinstance(layer, nn.ReLU):
            steps.append((features > 0)[None].to(features.dtype))
    return features, steps


def weights_before(steps: list[Tensor], weights: Tensor) -> Tensor:
    """With the ReLUs' pattern fixed, dense layers are one linear map. This carries weights back through it."""
    for step in reversed(steps):
        weights = weights @ step if step.ndim == 2 else weights * step[0]
    return weights


def spread(heat: Tensor, margin: int = 0) -> Tensor:
    """A coarse (n, 1, rows, rows) map at the size that is exported, inside an empty margin, with the same sum."""
    side = HEAT_SIZE - 2 * margin
    return pad(interpolate(heat, side, mode="bilinear") * (heat.shape[-1] / side) ** 2, [margin] * 4)
