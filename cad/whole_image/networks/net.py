"""What the whole-image systems share: a backbone, a head, and the heat map of the likeliest class."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from cad.errors import UsageError, first_line
from cad.networks.heat import spread, through_dense, weights_before
from cad.whole_image.networks.attention import AttentionPooling
from cad.whole_image.networks.deepbreastcancernet import deepbreastcancernet
from cad.whole_image.networks.lwcnn import lwcnn
from cad.whole_image.networks.transfer import Backbone, transfer_head
from cad.whole_image.settings import WholeImageShape

# For each view, the axes of (n, channels, rows, columns) that are reversed.
_FLIPS: dict[str, list[tuple[int, ...]]] = {"none": [()], "x": [(), (3,)], "both": [(), (3,), (2,), (2, 3)]}


class WholeImageNet(nn.Module):
    """(n, 3, size, size) RGB levels to (n, classes + 32²): probabilities, then the heat. In training, to logits."""

    def __init__(self, shape: WholeImageShape, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.attends, self.is_transfer = shape.attention, shape.architecture == "transfer"
        self.averages = shape.average_pooling and not shape.attention
        self.flips = _FLIPS[shape.averaged_flips]
        if self.is_transfer:
            assert shape.backbone
            self.backbone: nn.Module = Backbone(shape.backbone, shape.backbone_stages, shape.size, pretrained)
        else:
            self.backbone = lwcnn() if shape.architecture == "lwcnn" else deepbreastcancernet(shape.activations)
        try:
            with torch.no_grad():
                example = self.eval().features(torch.zeros(1, 3, shape.size, shape.size))
        except (RuntimeError, AssertionError) as error:
            raise UsageError(f"network.size {shape.size} does not suit this network: {first_line(error)}") from error
        self.head = nn.Sequential(*self._head_layers(example, classes))
        self.train()

    def maps(self, pixels: Tensor) -> Tensor:
        # A pretrained backbone standardises for itself.
        maps = self.backbone(pixels / 255 if self.is_transfer else pixels / 64 - 2)
        if not self.attends:
            return maps
        # Else the few places with huge features would take all the attention.
        return layer_norm(maps.permute(0, 2, 3, 1), maps.shape[1:2]).permute(0, 3, 1, 2)

    def features(self, pixels: Tensor) -> Tensor:
        """What the head takes."""
        return self._pooled(self.maps(pixels))

    def views(self, pixels: Tensor) -> list[Tensor]:
        """The images as they are, and then each flip that the answer is averaged over."""
        return [_flipped(pixels, axes) for axes in self.flips]

    def forward(self, pixels: Tensor) -> Tensor:
        if self.training:
            return self.head(self.features(pixels))
        maps = self.maps(torch.cat(self.views(pixels)))
        logits, steps = through_dense(self.head, self._pooled(maps))
        logits = torch.stack(logits.chunk(len(self.flips))).mean(0)
        # The likeliest class against the mean of all, since softmax ignores what they share.
        wanted = (logits == logits.amax(1, keepdim=True)).to(logits.dtype) - 1 / logits.shape[1]
        heats = self._heat(maps, weights_before(steps, wanted.repeat(len(self.flips), 1))).chunk(len(self.flips))
        heat = torch.stack([_flipped(one, axes) for one, axes in zip(heats, self.flips, strict=True)]).mean(0)
        return torch.cat([logits.softmax(1), spread(heat).flatten(1)], 1)

    @torch.no_grad()
    def scale_logits(self, factor: float) -> None:
        """The factor goes into the last layer's weights, so a calibrated model needs nothing beside them."""
        for parameter in self.head[-1].parameters():
            parameter.mul_(factor)

    def _head_layers(self, features: Tensor, classes: int) -> list[nn.Module]:
        if self.attends:
            pooling = AttentionPooling(features.shape[1])
            return [pooling, nn.Linear(pooling.width, classes)]
        width = features.numel()
        return [nn.Flatten(), *(transfer_head(width, classes) if self.is_transfer else [nn.Linear(width, classes)])]

    def _heat(self, maps: Tensor, weights: Tensor) -> Tensor:
        if isinstance(pooling := self.head[0], AttentionPooling):
            return pooling.heat(maps, weights)
        return (maps * weights.reshape(self._pooled(maps).shape)).sum(1, keepdim=True)

    def _pooled(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(2, 3), keepdim=True) if self.averages else maps


def _flipped(images: Tensor, axes: tuple[int, ...]) -> Tensor:
    return images.flip(axes) if axes else images
