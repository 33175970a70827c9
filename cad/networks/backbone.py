"""ImageNet backbones."""

import logging
from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from cad.errors import CadError, UsageError, first_line

GREY_MEAN, GREY_SPREAD = 115, 58


def standardised(grey_levels: Tensor) -> Tensor:
    return (grey_levels - GREY_MEAN) / GREY_SPREAD


def create_backbone(
    name: str,
    pretrained: bool,
    stages: Sequence[int],
    channels: int = 1,
    size: int | None = None,
    drop_path: float = 0.0,
) -> Any:
    """A module that returns the feature maps of the given stages."""
    if not timm.is_model(name):
        raise UsageError(f"timm knows no backbone named '{name}'")
    # timm warns that the ImageNet head goes unused, which is the point here.
    logging.getLogger("timm").setLevel(logging.ERROR)
    # A transformer is built for one size.
    has_one_size = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    options: dict[str, Any] = {"img_size": size} if size and has_one_size else {}
    if drop_path:
        options["drop_path_rate"] = drop_path
    try:
        backbone: Any = timm.create_model(
            name, pretrained, in_chans=channels, features_only=True, out_indices=tuple(stages), **options
        )
    except Exception as error:  # the hub's client, the network and timm each have their own
        hint = "; without a network, use `--from shipped`" if pretrained else ""
        raise CadError(f"cannot load the backbone {name}: {first_line(error).rstrip('.')}{hint}") from error
    # EfficientNets and MobileNets would keep, and compute, the blocks after the last stage that is asked for.
    if "stage" in (last := backbone.feature_info.get_dicts()[-1]) and hasattr(backbone, "blocks"):
        del backbone.blocks[last["stage"] :]
    for part in backbone.modules():
        if type(part) is nn.Conv2d and part.groups > 1 and part.stride != (1, 1):
            part.__class__ = _StridedDepthwise
    return backbone


class _StridedDepthwise(nn.Conv2d):
    """Trains in float32 on a CPU, where its backward pass in bfloat16 takes ten times as long."""

    def forward(self, features: Tensor) -> Tensor:
        if not (features.is_cpu and features.requires_grad and features.dtype == torch.bfloat16):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).bfloat16()


def backbone_parts(backbone: nn.Module, names: Sequence[str]) -> list[nn.Module]:
    """The named submodules. `depthwise` stands for all depthwise convolutions."""
    parts = {name: [part] for name, part in backbone.named_modules()}
    # On a CPU, the gradients of these few weights take longer than all the rest of a step.
    parts["depthwise"] = [one for one in backbone.modules() if isinstance(one, nn.Conv2d) and one.groups > 1]
    if unknown := [name for name in names if name not in parts]:
        known = ", ".join(name for name, _ in backbone.named_children())
        raise UsageError(f"frozen names '{unknown[0]}', but the backbone's parts are {known} and depthwise")
    return [part for name in names for part in parts[name]]
