"""Associated-ResUNets: two residual U-Nets in a row, the first decoder feeding the second encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from cad.config.inference import SegmenterShape
from cad.networks.backbone import standardised
from cad.stages.roi import ROI_SIZE

_DILATIONS = (1, 6, 12, 18)


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (kernel - 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False), nn.BatchNorm2d(outputs)
    )


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = conv_norm(inputs, outputs), conv_norm(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return (self.second(self.first(features).relu()) + self.shortcut(features)).relu()


class Aspp(nn.Module):
    """Four dilated 3×3 convolutions side by side, joined by a 1×1."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        width = max(outputs // 2, 1)
        self.branches = nn.ModuleList(conv_norm(inputs, width, dilation=dilation) for dilation in _DILATIONS)
        self.join = conv_norm(width * len(_DILATIONS), outputs, kernel=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.join(torch.cat([branch(features) for branch in self.branches], 1).relu()).relu()


class AttentionGate(nn.Module):
    """Weights each place of a skip connection by what the coarser level makes of it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 1)
        self.weight = nn.Conv2d(width, 1, 1)

    def forward(self, skip: Tensor, coarse: Tensor) -> Tensor:
        return skip * self.weight((self.mix(skip) + coarse).relu()).sigmoid()


class DecoderLevel(nn.Module):
    def __init__(self, coarse_width: int, width: int, attention: bool) -> None:
        super().__init__()
        self.upsample = nn.ConvTranspose2d(coarse_width, width, 2, stride=2)
        self.gate = AttentionGate(width) if attention else None
        self.block = ResidualBlock(2 * width, width)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        coarse = self.upsample(coarse)
        return self.block(torch.cat([coarse, self.gate(skip, coarse) if self.gate else skip], 1))


class ResUNet(nn.Module):
    """Returns its decoder's output at every level, the finest first."""

    def __init__(self, widths: Sequence[int], attention: bool, is_second: bool) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            ResidualBlock(finer + (width if is_second else 0), width)
            for finer, width in zip((widths[0], *widths), widths, strict=False)
        )
        self.bottleneck = Aspp(widths[-1], widths[-1])
        self.decoder = nn.ModuleList(
            DecoderLevel(coarser, width, attention)
            for coarser, width in zip((*widths[1:], widths[-1]), widths, strict=True)
        )

    def forward(self, features: Tensor, first_decoder: Sequence[Tensor] = ()) -> list[Tensor]:
        skips = []
        for level, block in enumerate(self.encoder):
            skips.append(block(torch.cat([features, first_decoder[level]], 1) if first_decoder else features))
            features = max_pool2d(skips[-1], 2)
        decoded = [self.bottleneck(features)]
        for level in reversed(range(len(skips))):
            decoded.insert(0, self.decoder[level](decoded[0], skips[level]))
        return decoded[:-1]


class AssociatedResUNets(nn.Module):
    """(n, 2, 227, 227), the ROI and its box, to (n, 1, 227, 227) logits."""

    def __init__(self, shape: SegmenterShape) -> None:
        super().__init__()
        finest = shape.widths[0]
        # 227 does not survive four halvings.
        self.inner_size = shape.inner_size
        self.stem = conv_norm(2, finest, kernel=2 + shape.stem_stride, stride=shape.stem_stride)
        self.first = ResUNet(shape.widths, shape.attention, is_second=False)
        self.second = ResUNet(shape.widths, shape.attention, is_second=True)
        self.output = nn.Sequential(Aspp(finest, finest), nn.Conv2d(finest, 1, 1))

    def forward(self, roi: Tensor) -> Tensor:
        features = self.stem(standardised(interpolate(roi, self.inner_size, mode="bilinear"))).relu()
        decoded = self.second(features, self.first(features))
        return interpolate(self.output(decoded[0]), ROI_SIZE, mode="bilinear")
