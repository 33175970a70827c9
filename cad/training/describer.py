"""Fits the layers that name a lesion's shape, margin and BI-RADS category, and tells which are worth reporting."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from cad.datasets.descriptors import DESCRIPTOR_CLASSES, described
from cad.runtime import NamedNetwork
from cad.training.scoring_samples import Outlined

_PENALTY = 0.1
_NEVER = -1e4  # the score of a class that no lesion has
_FEWEST_TO_FIT, _FEWEST_TO_JUDGE = 30, 20


@torch.no_grad()
def fit_describers(layers: nn.ModuleDict, features: np.ndarray, items: Sequence[Outlined]) -> None:
    """Changes each layer that has enough labels. Each item's `features` come from networks that never saw it."""
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    for name, layer in layers.items():
        assert isinstance(layer, nn.Linear)
        classes = DESCRIPTOR_CLASSES[name]
        words = [described(item.patch.lesion)[name] for item in items]
        truth = [classes.index(word) for word in words if word]
        if len(truth) < _FEWEST_TO_FIT or len(set(truth)) < 2:
            continue
        rows = (features[[bool(word) for word in words]] - centre) / spread
        fitted = LogisticRegression(C=_PENALTY, max_iter=1000).fit(rows, truth)
        weights, biases = np.zeros(layer.weight.shape), np.full(len(classes), _NEVER)
        biases[fitted.classes_] = 0
        # With two classes the library gives only the second one's score, against 0 for the first.
        scored = fitted.classes_[-len(fitted.coef_) :]
        weights[scored] = fitted.coef_ / spread
        biases[scored] = fitted.intercept_ - weights[scored] @ centre
        layer.weight.copy_(torch.from_numpy(weights))
        layer.bias.copy_(torch.from_numpy(biases))


def descriptor_accuracies(network: NamedNetwork, items: Sequence[Outlined]) -> dict[str, tuple[float, float]]:
    """For each descriptor that enough `items` have: the network's accuracy, and that of always the commonest class."""
    outputs = [network(*item.inputs()) for item in items]
    accuracies = {}
    for name, classes in DESCRIPTOR_CLASSES.items():
        pairs = [
            (word, classes[output[name].argmax()])
            for item, output in zip(items, outputs, strict=True)
            if name in output and (word := described(item.patch.lesion)[name])
        ]
        if len(pairs) >= _FEWEST_TO_JUDGE:
            commonest = max(Counter(word for word, _ in pairs).values())
            accuracies[name] = sum(word == called for word, called in pairs) / len(pairs), commonest / len(pairs)
    return accuracies
