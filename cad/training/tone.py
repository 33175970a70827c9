"""Tone and sharpness changes for a whole batch, on the training device, so that a GPU does not wait for them.

They span the gap between scanned film and the vendors' processing.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

_AIR_LEVEL = 8
_TREND_CELL = 32  # pixels


def varied_tone(layers: Tensor) -> Tensor:
    """Changes the grey levels of (n, layers, height, width), each image in its own way. Other layers stay."""
    layers = layers.clone()
    grey = layers[:, :1]
    tissue = (grey / _AIR_LEVEL - 1).clamp(0, 1)
    for change, chance in _CHANGES:
        # Drawn on the CPU, since asking a GPU which images it chose would make it wait.
        chosen = torch.nonzero(torch.rand(len(grey)) < chance)[:, 0].to(grey.device)
        if len(chosen):
            grey[chosen] = change(grey[chosen], tissue[chosen]).clamp(0, 255)
    return layers


def _vendor_processed(grey: Tensor, tissue: Tensor) -> Tensor:
    """What digital systems do and film does not: level out the breast's thickness, and raise local contrast."""
    # Air has no part in the trend, or the skin would get a halo.
    trend = _enlarged(_means(grey * tissue, _TREND_CELL) / (_means(tissue, _TREND_CELL) + 1e-3), grey)
    return tissue * (100 + _drawn(grey, 0.4, 1.0) * (trend - 120) + _drawn(grey, 1.0, 2.0) * (grey - trend))


def _with_other_local_contrast(grey: Tensor, tissue: Tensor) -> Tensor:
    return torch.lerp(grey, _enlarged(_means(grey, 4), grey), _drawn(grey, -0.9, 0.3))


def _with_other_sharpness(grey: Tensor, tissue: Tensor) -> Tensor:
    return torch.lerp(grey, _enlarged(avg_pool2d(grey, 2), grey), _drawn(grey, -0.6, 1.0))


def _with_other_gamma(grey: Tensor, tissue: Tensor) -> Tensor:
    return 255 * (torch.log((grey + 0.01) / 255) * _drawn(grey, -0.4, 0.5).exp()).exp()


def _with_other_window(grey: Tensor, tissue: Tensor) -> Tensor:
    return grey * _drawn(grey, 0.8, 1.2) + tissue * _drawn(grey, -18, 18)


def _with_noise(grey: Tensor, tissue: Tensor) -> Tensor:
    return grey + tissue * _drawn(grey, 1, 6) * torch.randn_like(grey)


# Each with the share of the images that get it.
_CHANGES = (
    (_vendor_processed, 0.25),
    (_with_other_local_contrast, 0.35),
    (_with_other_sharpness, 0.4),
    (_with_other_gamma, 0.7),
    (_with_other_window, 0.7),
    (_with_noise, 0.25),
)


def _means(values: Tensor, cell: int) -> Tensor:
    """For each cell of `cell` pixels, the mean over it and its eight neighbours."""
    return avg_pool2d(avg_pool2d(values, cell), 3, stride=1, padding=1, count_include_pad=False)


def _enlarged(coarse: Tensor, like: Tensor) -> Tensor:
    return interpolate(coarse, like.shape[2:], mode="bilinear")


def _drawn(batch: Tensor, low: float, high: float) -> Tensor:
    """A value from the range for each image."""
    return low + (high - low) * torch.rand(len(batch), 1, 1, 1, device=batch.device)
