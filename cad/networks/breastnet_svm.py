"""BreastNet-SVM. Each feature network ends in its own malignancy logit, which trains it and is one more feature."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from cad.config import ClassifierShape
from cad.networks.backbone import create_backbone, standardised
from cad.stages.classify import SHAPE_FEATURES

_CONVOLUTIONS = ((32, 32), (64, 64), (128, 128, 128))
_DENSE_WIDTHS = (128, 32)
_EMPTY_BORDER = 28  # ROI pixels: the margin, which the mask blanks anyway


class BreastNet(nn.Module):
    """The paper's thirteen layers on the segmented mass. (n, 2, 227, 227), the ROI and its mask, to (n, 33)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.width = size, _DENSE_WIDTHS[-1] + 1
        layers: list[nn.Module] = []
        inputs = 1
        for group in _CONVOLUTIONS:
            for outputs in group:
                # The paper has no normalisation, but without it the network barely leaves a constant.
                layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
                inputs = outputs
            layers.append(nn.MaxPool2d(2))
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
        centre = roi[..., _EMPTY_BORDER:-_EMPTY_BORDER, _EMPTY_BORDER:-_EMPTY_BORDER]
        grey, mask = (avg_pool2d(interpolate(centre, 3 * self.size, mode="bilinear"), 3) / 255).split(1, dim=1)
        # Standardised within the mask; otherwise the silhouette drowns the faint pattern inside it.
        area = mask.sum(dim=(2, 3), keepdim=True) + 1
        contrast = grey - (grey * mask).sum(dim=(2, 3), keepdim=True) / area
        spread = ((contrast.square() * mask).sum(dim=(2, 3), keepdim=True) / area).sqrt()
        features = self.layers(contrast / (spread + 0.01) * mask)
        return torch.cat([features, self.logit(features)], 1)


class SurroundingsNet(nn.Module):
    """An ImageNet backbone on the whole ROI, since a margin cannot be seen at 32 pixels. To (n, width)."""

    def __init__(self, name: str, stages: int, size: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = create_backbone(name, pretrained, (stages - 1,))
        channels = self.backbone.feature_info.channels()[0]
        self.size, self.width = size, channels + 1
        self.norm, self.dropout, self.logit = nn.LayerNorm(channels), nn.Dropout(0.2), nn.Linear(channels, 1)

    def forward(self, roi: Tensor) -> Tensor:
        (maps,) = self.backbone(standardised(interpolate(roi[:, :1], self.size, mode="bilinear")))
        # Each place is normalised first, so that a few huge activations cannot drown the rest.
        features = self.norm(maps.permute(0, 2, 3, 1)).mean(dim=(1, 2))
        return torch.cat([features, self.logit(self.dropout(features))], 1)


class BreastNetSvm(nn.Module):
    """The ROI with its mask, and (n, 5) shape features, to (n,) calibrated probabilities."""

    def __init__(self, shape: ClassifierShape, pretrained: bool = False) -> None:
        super().__init__()
        self.breastnet = BreastNet(shape.breastnet_size)
        self.surroundings = None
        # The widths of the feature groups, in order.
        self.groups = [self.breastnet.width - 1, 1]
        if shape.backbone:
            self.surroundings = SurroundingsNet(shape.backbone, shape.backbone_stages, shape.backbone_size, pretrained)
            self.groups += [self.surroundings.width - 1, 1, SHAPE_FEATURES]
        # A linear SVM, with its feature scaling folded in, and Platt's sigmoid.
        self.svm_weights = nn.Parameter(torch.zeros(sum(self.groups)))
        self.svm_bias = nn.Parameter(torch.zeros(1))
        self.calibration = nn.Parameter(torch.tensor([1.0, 0.0]))

    def features(self, roi: Tensor, shape: Tensor) -> Tensor:
        if self.surroundings is None:
            return self.breastnet(roi)
        return torch.cat([self.breastnet(roi), self.surroundings(roi), shape], 1)

    def forward(self, roi: Tensor, shape: Tensor) -> Tensor:
        margin = (self.features(roi, shape) * self.svm_weights).sum(1) + self.svm_bias
        return (margin * self.calibration[0] + self.calibration[1]).sigmoid()
