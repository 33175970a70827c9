"""BreastNet-SVM. Each feature network ends in its own malignancy logit, which trains it and is one more feature.

The SVM is linear, so its margin splits into what each place of the ROI adds: that is the heat map.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

from cad.config.inference import ClassifierShape
from cad.datasets.cases import DESCRIPTORS
from cad.datasets.descriptors import DESCRIPTOR_CLASSES
from cad.images.heat import HEAT_SIZE
from cad.networks.backbone import create_backbone, standardised
from cad.networks.heat import spread, through_dense, weights_before
from cad.stages.classify import SHAPE_FEATURES
from cad.stages.roi import ROI_SIZE

_CONVOLUTIONS = ((32, 32), (64, 64), (128, 128, 128))
_DENSE_WIDTHS = (128, 32)
_EMPTY_BORDER = 28  # ROI pixels: the margin, which the mask blanks anyway
# The risk that the BI-RADS category stands for, and each descriptor of shape and margin.
SIDE_TASKS = 1 + len(DESCRIPTORS)
# The last of the SVM's features: the side tasks, the logit and the outline's measures.
DESCRIBING_FEATURES = SIDE_TASKS + 1 + SHAPE_FEATURES


class BreastNet(nn.Module):
    """The paper's thirteen layers on the segmented mass. (n, 2, 227, 227), the ROI and its mask, to (n, 33)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.groups = size, [_DENSE_WIDTHS[-1], 1]
        layers: list[nn.Module] = []
        inputs = 1
        for group in _CONVOLUTIONS:
            for outputs in group:
                # The paper has no normalisation, but without it the network barely leaves a constant.
                layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
                inputs = outputs
            layers.append(nn.MaxPool2d(2))
        self.convolutional_layers = len(layers)
        layers.append(nn.Flatten())
        inputs *= (size // 8) ** 2
        for outputs in _DENSE_WIDTHS:
            layers += [nn.Dropout(0.2), nn.Linear(inputs, outputs), nn.ReLU()]
            inputs = outputs
        self.layers, self.logit = nn.Sequential(*layers), nn.Linear(inputs, 1)
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, roi: Tensor) -> Tensor:
        return self.explained(roi, roi.new_zeros(sum(self.groups)))[0]

    def explained(self, roi: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and what each place adds to their weighted sum."""
        centre = _without_border(roi, _EMPTY_BORDER)
        grey, mask = (avg_pool2d(interpolate(centre, 3 * self.size, mode="bilinear"), 3) / 255).split(1, dim=1)
        # Standardised within the mask; otherwise the silhouette drowns the faint pattern inside it.
        area = mask.sum(dim=(2, 3), keepdim=True) + 1
        contrast = grey - (grey * mask).sum(dim=(2, 3), keepdim=True) / area
        deviation = ((contrast.square() * mask).sum(dim=(2, 3), keepdim=True) / area).sqrt()
        layers = list(self.layers)
        features = contrast / (deviation + 0.01) * mask
        for layer in layers[: self.convolutional_layers]:
            features = layer(features)
        maps = features
        features, steps = through_dense(layers[self.convolutional_layers :], maps)
        weights = weights_before(steps, weights[:-1] + weights[-1] * self.logit.weight)
        heat = (maps * weights.reshape(maps.shape)).sum(1, keepdim=True)
        return torch.cat([features, self.logit(features)], 1), _over_the_roi(heat, _EMPTY_BORDER)


class SurroundingsNet(nn.Module):
    """An ImageNet backbone on the mass in its surroundings, since a margin cannot be seen at 32 pixels."""

    def __init__(self, name: str, shape: ClassifierShape, pretrained: bool) -> None:
        super().__init__()
        self.shape = shape
        self.backbone = create_backbone(name, pretrained, (shape.backbone_stages - 1,))
        channels = self.backbone.feature_info.channels()[0]
        width = channels * (2 if shape.pool_in_outline else 1)
        self.groups = [width, *([1, len(DESCRIPTORS)] if shape.side_tasks else []), 1]
        self.norm, self.dropout, self.logit = nn.LayerNorm(channels), nn.Dropout(0.2), nn.Linear(width, 1)
        self.side = nn.Linear(width, SIDE_TASKS) if shape.side_tasks else None
        self.heads = [head for head in (self.side, self.logit) if head]
        # Random heads would pull the pretrained features about before they had learned anything.
        for head in self.heads:
            nn.init.zeros_(head.weight)

    def forward(self, roi: Tensor) -> Tensor:
        return self.explained(roi, roi.new_zeros(sum(self.groups)))[0]

    def explained(self, roi: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and what each place adds to their weighted sum."""
        seen = _without_border(roi, self.shape.backbone_border)
        grey, mask = interpolate(seen, self.shape.backbone_size, mode="bilinear").split(1, dim=1)
        (maps,) = self.backbone(standardised(grey))
        # Each place is normalised first, so that a few huge activations cannot drown the rest.
        maps = self.norm(maps.permute(0, 2, 3, 1))
        rows = maps.shape[1]
        parts = maps / rows**2
        if self.shape.pool_in_outline:
            # Widened by half a cell, so that the margin counts as much as the core.
            fine = interpolate(mask / 255, 4 * rows, mode="bilinear")
            inside = avg_pool2d(max_pool2d(fine, 3, 1, 1), 4).permute(0, 2, 3, 1) + 1e-3
            parts = torch.cat([parts, maps * inside / inside.sum(dim=(1, 2), keepdim=True)], 3)
        pooled = parts.sum(dim=(1, 2))
        width = self.groups[0]
        weights = weights[:width] + weights[width:] @ torch.cat([head.weight for head in self.heads])
        features = torch.cat([pooled, *(head(self.dropout(pooled)) for head in self.heads)], 1)
        return features, _over_the_roi((parts * weights).sum(3)[:, None], self.shape.backbone_border)


class BreastNetSvm(nn.Module):
    """The ROI with its mask, and (n, 5) shape features, to the named outputs that `stages.classify` reads."""

    def __init__(self, shape: ClassifierShape, pretrained: bool = False) -> None:
        super().__init__()
        self.breastnet = BreastNet(shape.breastnet_size)
        self.surroundings = SurroundingsNet(shape.backbone, shape, pretrained) if shape.backbone else None
        # The widths of the feature groups, in order.
        self.groups = self.breastnet.groups + ([*self.surroundings.groups, SHAPE_FEATURES] if self.surroundings else [])
        # A linear SVM, with its feature scaling folded in, and Platt's sigmoid.
        self.svm_weights = nn.Parameter(torch.zeros(sum(self.groups)))
        self.svm_bias = nn.Parameter(torch.zeros(1))
        self.calibration = nn.Parameter(torch.tensor([1.0, 0.0]))
        named = DESCRIPTOR_CLASSES if self.surroundings and shape.side_tasks else {}
        self.describers = nn.ModuleDict(
            {name: nn.Linear(DESCRIBING_FEATURES, len(words)) for name, words in named.items()}
        )
        for parameter in self.describers.parameters():
            nn.init.zeros_(parameter)

    def explained(self, roi: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
        """The SVM's features, and what each place adds to its margin."""
        first = sum(self.breastnet.groups)
        features, heat = self.breastnet.explained(roi, self.svm_weights[:first])
        if self.surroundings is None:
            return features, heat
        more_features, more_heat = self.surroundings.explained(roi, self.svm_weights[first:-SHAPE_FEATURES])
        return torch.cat([features, more_features, shape], 1), heat + more_heat

    def forward(self, roi: Tensor, shape: Tensor) -> dict[str, Tensor]:
        features, heat = self.explained(roi, shape)
        margin = (features * self.svm_weights).sum(1, keepdim=True) + self.svm_bias
        slope, intercept = self.calibration[0], self.calibration[1]
        outputs = {"malignancy": (margin[:, 0] * slope + intercept).sigmoid(), "heat": slope * heat[:, 0]}
        return outputs | {name: layer(features[:, -DESCRIBING_FEATURES:]) for name, layer in self.describers.items()}


def _without_border(roi: Tensor, border: int) -> Tensor:
    return roi[..., border : ROI_SIZE - border, border : ROI_SIZE - border]


def _over_the_roi(heat: Tensor, border: int) -> Tensor:
    return spread(heat, round(border * HEAT_SIZE / ROI_SIZE))
