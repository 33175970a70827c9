"""Transfer learning: any timm or torchvision backbone, and the 512-256 head."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torchvision import models
from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

from cad.errors import CadError, UsageError, first_line
from cad.networks.backbone import create_backbone

_TORCHVISION = "torchvision:"
_HEAD_WIDTHS = (512, 256)
_DROPOUT = 0.3


class Backbone(nn.Module):
    """RGB in 0..1 to one (n, channels, rows, rows) feature map."""

    def __init__(self, name: str, stages: int | None, size: int, pretrained: bool) -> None:
        super().__init__()
        statistics = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
        if name.startswith(_TORCHVISION):
            self.body = _from_torchvision(name.removeprefix(_TORCHVISION), size, pretrained)
        else:
            self.body = create_backbone(name, pretrained, (stages - 1 if stages else -1,), channels=3, size=size)
            statistics = {key: self.body.pretrained_cfg.get(key, usual) for key, usual in statistics.items()}
        self.mean, self.deviation = statistics.values()
        self.has_channels_last = getattr(self.body, "output_fmt", "NCHW") == "NHWC"

    def forward(self, rgb: Tensor) -> Tensor:
        found = self.body(
            (rgb - rgb.new_tensor(self.mean)[:, None, None]) / rgb.new_tensor(self.deviation)[:, None, None]
        )
        (maps,) = found.values() if isinstance(found, dict) else found
        return maps.permute(0, 3, 1, 2) if self.has_channels_last else maps


def transfer_head(inputs: int, classes: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, width in pairwise((inputs, *_HEAD_WIDTHS)):
        dense = nn.Linear(before, width)
        nn.init.kaiming_uniform_(dense.weight)
        layers += [dense, nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(_DROPOUT)]
    return [*layers, nn.Linear(_HEAD_WIDTHS[-1], classes)]


def _from_torchvision(name: str, size: int, pretrained: bool) -> nn.Module:
    """Cut after its last feature map."""
    if name not in models.list_models(models):
        raise UsageError(f"torchvision has no classifier named '{name}'")
    if name.startswith("vit_"):
        raise UsageError(f"torchvision's {name} gives no feature map; take timm's, such as vit_base_patch16_224")
    try:
        model = models.get_model(name, weights="DEFAULT" if pretrained else None).eval()
    except OSError as error:
        raise CadError(f"cannot download torchvision's weights for {name}: {first_line(error)}") from error
    # Some have side outputs, which only training computes.
    model.AuxLogits = model.aux1 = model.aux2 = None
    model.aux_logits = False
    nodes = [node for node in get_graph_node_names(model)[1] if not node.startswith("avgpool")]
    with torch.no_grad():
        outputs = create_feature_extractor(model, nodes)(torch.zeros(1, 3, size, size))
    maps = [node for node, output in outputs.items() if getattr(output, "ndim", 0) == 4 and output.shape[2] > 1]
    return create_feature_extractor(model, maps[-1:])
