"""The paper's two YOLO models as three ultralytics heads on one backbone and neck.

Three whole YOLOs would cost three times as much per view, and the two rare types could not train a backbone.
Model 1 has no head for calcifications: the speck model is that.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate
from ultralytics.nn.modules import SPPF, C3k2, Conv, Detect
from ultralytics.utils.loss import v8DetectionLoss
from ultralytics.utils.ops import xyxy2xywh
from ultralytics.utils.tal import make_anchors

from cad.config.inference import DetectorShape
from cad.findings import SOFT_TISSUE, LesionType
from cad.networks.backbone import create_backbone, standardised
from cad.stages.cancer_map import MAP_STRIDE

_STRIDES = (8, 16, 32)
# Eight bins at stride 32 span two thirds of the breast, and halve the box branch's width.
_DISTANCE_BINS = 8
_TYPES = len(LesionType)
# The heads' names, which stored weights use too: the number of the type in Model 1, and then Model 2's.
MODEL1_HEADS = {str(index): index for index, kind in enumerate(LesionType) if kind in SOFT_TISSUE}
MODEL2_HEAD = str(_TYPES)
_SPECK_NOISE_LEVEL = 32
_AIR_LEVEL = 12
# Log odds of each cell at first. Added up over a breast, they give odds of about one to three.
_CELL_PRIOR = -8.0
_MIDDLE_GRADE = 1.5


class Neck(nn.Module):
    """YOLO11's path aggregation: top down, then bottom up."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        wide = width * 3 // 2
        self.out_channels = (width, width, width)
        self.context = nn.Sequential(Conv(channels[2], 2 * width), SPPF(2 * width, wide))
        self.down16 = C3k2(wide + channels[1], wide)
        self.down8 = C3k2(wide + channels[0], width)
        self.reduce8, self.up16 = Conv(width, width, 3, 2), C3k2(width + wide, width)
        self.reduce16, self.up32 = Conv(width, width, 3, 2), C3k2(width + wide, width)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        at32 = self.context(features[2])
        at16 = self.down16(torch.cat([interpolate(at32, scale_factor=2.0), features[1]], 1))
        out8 = self.down8(torch.cat([interpolate(at16, scale_factor=2.0), features[0]], 1))
        out16 = self.up16(torch.cat([self.reduce8(out8), at16], 1))
        return [out8, out16, self.up32(torch.cat([self.reduce16(out16), at32], 1))]


class SpeckBranch(nn.Module):
    """Finds clusters in the speck map, which an ImageNet backbone knows nothing of, and adds to the neck's output."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            [
                nn.Sequential(Conv(2, 8, 3, 2), Conv(8, 16, 3, 2), Conv(16, 32, 3, 2), Conv(32, 32, 3)),
                *(nn.Sequential(Conv(32, 32, 3, 2), Conv(32, 32, 3)) for _ in _STRIDES[1:]),
            ]
        )
        self.outputs = nn.ModuleList(nn.Conv2d(32, width, 1, bias=False) for _ in _STRIDES)
        # Silent at first, so that it can join a trained detector.
        for weight in self.outputs.parameters():
            nn.init.zeros_(weight)

    def forward(self, layers: Tensor, features: list[Tensor]) -> list[Tensor]:
        specks = (layers[:, 1:] / _SPECK_NOISE_LEVEL - 1).relu()
        own, joined = torch.cat([standardised(layers[:, :1]) / 4, specks], 1), []
        for level, output, shared in zip(self.levels, self.outputs, features, strict=True):
            own = level(own)
            joined.append(shared + output(own))
        return joined


class CancerHead(nn.Module):
    """The log odds of a cancer in each cell. Odds add up, so any region has a score, and an outcome can teach it."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(Conv(channels, 2 * width), nn.Dropout2d(0.15), Conv(2 * width, width, 3))
        self.log_odds = nn.Conv2d(width, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.hidden(features).float()
        # A thousand cells are added up, which bfloat16 is too coarse for.
        with torch.autocast(hidden.device.type, enabled=False):
            return self.log_odds(hidden)[:, 0] + _CELL_PRIOR


class BreastTraits(nn.Module):
    """(n, 2): the density as a grade from 0 to 3, and the log odds that the view is MLO and not CC."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.places = Conv(channels, 2 * width)
        self.traits = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 2))

    def forward(self, features: Tensor, grey: Tensor) -> Tensor:
        tissue = avg_pool2d((grey > _AIR_LEVEL).float(), MAP_STRIDE) + 1e-3
        pooled = (self.places(features) * tissue).sum(dim=(2, 3)) / tissue.sum(dim=(2, 3))
        return self.traits(pooled).float()


class FusedYolo(nn.Module):
    """(n, 1 or 2, height, width) to the named outputs that `stages.detect` reads.

    In training, "heads" holds each head's raw output in place of "boxes".
    """

    def __init__(self, shape: DetectorShape, pretrained: bool = False, drop_path: float = 0.0) -> None:
        super().__init__()
        self.backbone = create_backbone(shape.backbone, pretrained, (-3, -2, -1), drop_path=drop_path)
        channels, width = self.backbone.feature_info.channels(), shape.neck_width
        self.neck = Neck(channels, width)
        self.specks = SpeckBranch(width) if shape.specks else None
        self.heads: Any = nn.ModuleDict({name: _head(1, self.neck.out_channels) for name in MODEL1_HEADS})
        self.heads[MODEL2_HEAD] = _head(_TYPES, self.neck.out_channels)
        self.cancer = CancerHead(width + channels[1] + channels[2], width) if shape.cancer_map else None
        self.breast = BreastTraits(channels[1] + channels[2], width) if shape.cancer_map else None

    def forward(self, layers: Tensor) -> dict[str, Any]:
        outputs = self.raw_outputs(layers)
        return outputs if self.training else {"boxes": _decoded(outputs.pop("heads")), **outputs}

    def raw_outputs(self, layers: Tensor) -> dict[str, Any]:
        grey = layers[:, :1]
        stages = self.backbone(standardised(grey))
        features = self.neck(stages)
        with_specks = self.specks(layers, features) if self.specks else features
        heads = {
            name: head.forward_head(with_specks if name == MODEL2_HEAD else features, **head.one2many)
            for name, head in self.heads.items()
        }
        outputs: dict[str, Any] = {"heads": heads}
        if self.cancer and self.breast:
            deep = torch.cat([stages[1], interpolate(stages[2], scale_factor=2.0)], 1)
            outputs["cancer_map"] = self.cancer(torch.cat([features[1], deep], 1))
            traits = self.breast(deep, grey)
            outputs["density"] = traits[:, 0] + _MIDDLE_GRADE
            outputs["oblique"] = traits[:, 1]
        return outputs


class _HeadLoss(v8DetectionLoss):
    def bbox_decode(self, anchor_points: Tensor, pred_dist: Tensor) -> Tensor:
        distances = _distances(pred_dist.mT).mT
        return torch.cat([anchor_points - distances[..., :2], anchor_points + distances[..., 2:]], 2)


class FusedYoloLoss:
    """Ultralytics' loss for each head, blind to the types that an image is not annotated for."""

    def __init__(self, network: FusedYolo) -> None:
        gains = SimpleNamespace(box=5.0, cls=1.0, dfl=1.0)
        self.criteria = {
            name: _HeadLoss(SimpleNamespace(args=gains, model=[head], parameters=head.parameters))  # type: ignore[arg-type]
            for name, head in network.heads.items()
        }

    def __call__(self, outputs: dict[str, dict], lesions: Tensor, annotated: Tensor) -> Tensor:
        """`lesions` is (n, slots, 5): corners as shares of the crop, and the type, or -1. `annotated` is (n, 3)."""
        image, slot = torch.nonzero(lesions[..., 4] >= 0, as_tuple=True)
        boxes, kinds = xyxy2xywh(lesions[image, slot, :4]), lesions[image, slot, 4]

        def head_loss(head: str, own: Tensor, classes: Tensor, known: Tensor) -> Tensor:
            self.criteria[head].class_weights = known[:, None]
            targets = {"batch_idx": image[own].float(), "cls": classes[own], "bboxes": boxes[own]}
            # Ultralytics divides by each head's own lesions, which would let a rare type drown the others.
            share = own.sum().clamp(min=0.25) / max(len(kinds), 1)
            return self.criteria[head](outputs[head], targets)[0].sum() * share / len(lesions)

        total = head_loss(MODEL2_HEAD, kinds >= 0, kinds, annotated)
        for name, kind in MODEL1_HEADS.items():
            total = total + head_loss(name, kinds == kind, kinds * 0, annotated[:, [kind]])
        return total


def _head(types: int, channels: tuple[int, ...]) -> Detect:
    head = Detect(nc=types, reg_max=_DISTANCE_BINS, ch=channels)
    head.stride = torch.tensor(_STRIDES, dtype=torch.float32)
    head.bias_init()
    # `_distances` takes its place.
    head.dfl = nn.Identity()
    return head


def _decoded(heads: dict[str, dict]) -> Tensor:
    """(n, 17, anchors): each head's corners and scores, in float32."""
    levels = [level.float() for level in heads[MODEL2_HEAD]["feats"]]
    centres, strides = (part.T for part in make_anchors(levels, _STRIDES, 0.5))
    rows = []
    for head in heads.values():
        distances = _distances(head["boxes"].float())
        rows.append((centres - distances[:, :2]) * strides)
        rows.append((centres + distances[:, 2:]) * strides)
        rows.append(head["scores"].float().sigmoid())
    return torch.cat(rows, 1)


def _distances(bin_logits: Tensor) -> Tensor:
    """(n, 4 × bins, anchors) to (n, 4, anchors): the expected distance from each anchor to each edge, in cells."""
    # A softmax, written out: over so few bins, both torch's and the runtime's own are several times as slow.
    odds = bin_logits.unflatten(1, (4, _DISTANCE_BINS)).clamp(-60, 60).exp()
    bins = torch.arange(_DISTANCE_BINS, device=odds.device, dtype=odds.dtype)[:, None]
    return (odds * bins).sum(2) / odds.sum(2)
