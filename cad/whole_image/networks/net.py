"""What the three whole-image systems share: convolutions, a dense head, and the heat map of the likeliest class."""

import torch
from torch import Tensor, nn

from cad.errors import UsageError, first_line
from cad.networks.heat import spread, through_dense, weights_before
from cad.whole_image.networks.deepbreastcancernet import deepbreastcancernet
from cad.whole_image.networks.lwcnn import lwcnn
from cad.whole_image.networks.transfer import Backbone, transfer_head
from cad.whole_image.settings import WholeImageShape


class WholeImageNet(nn.Module):
    """(n, 3, size, size) RGB levels to (n, classes + 32²): probabilities, then the heat. In training, to logits."""

    def __init__(self, shape: WholeImageShape, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.averages, self.is_transfer = shape.average_pooling, shape.architecture == "transfer"
        if self.is_transfer:
            assert shape.backbone
            self.backbone: nn.Module = Backbone(shape.backbone, shape.backbone_stages, shape.size, pretrained)
        else:
            self.backbone = lwcnn() if shape.architecture == "lwcnn" else deepbreastcancernet(shape.activations)
        try:
            with torch.no_grad():
                width = self.eval().features(torch.zeros(1, 3, shape.size, shape.size)).numel()
        except (RuntimeError, AssertionError) as error:
            raise UsageError(f"network.size {shape.size} does not suit this network: {first_line(error)}") from error
        layers = transfer_head(width, classes) if self.is_transfer else [nn.Linear(width, classes)]
        self.head = nn.Sequential(nn.Flatten(), *layers)
        self.train()

    def maps(self, pixels: Tensor) -> Tensor:
        # A pretrained backbone standardises for itself.
        return self.backbone(pixels / 255 if self.is_transfer else pixels / 64 - 2)

    def features(self, pixels: Tensor) -> Tensor:
        return self._pooled(self.maps(pixels))

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.maps(pixels)
        logits, steps = through_dense(self.head, self._pooled(maps))
        if self.training:
            return logits
        # The likeliest class against the mean of all, since softmax ignores what they share.
        wanted = (logits == logits.amax(1, keepdim=True)).to(logits.dtype) - 1 / logits.shape[1]
        heat = (maps * weights_before(steps, wanted).reshape(self._pooled(maps).shape)).sum(1, keepdim=True)
        return torch.cat([logits.softmax(1), spread(heat).flatten(1)], 1)

    def _pooled(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(2, 3), keepdim=True) if self.averages else maps
