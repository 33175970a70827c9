"""Keeps a fine-tuned detector from forgetting what its new data cannot teach: there the starting weights teach."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from cad.datasets.cases import Case
from cad.findings import LesionType
from cad.networks.fused_yolo import MODEL1_HEADS, MODEL2_HEAD, FusedYolo
from cad.training.outcomes import has_both_outcomes


class Memory:
    """The starting network's answers to each batch, as targets for the outputs that no label reaches.

    Args:
        network: With its starting weights.
        cases: The train split.
        has_map: Whether the starting weights had a cancer map.
    """

    def __init__(self, network: FusedYolo, cases: Sequence[Case], has_map: bool) -> None:
        boxed = {lesion.type for case in cases for lesion in case.lesions if lesion.type in case.annotated}
        self._types = [index for index, kind in enumerate(LesionType) if kind not in boxed]
        is_taught = {
            "cancer_map": has_both_outcomes(cases),
            "density": len({case.density for case in cases} - {None}) > 1,
            "oblique": {case.view for case in cases} >= {"CC", "MLO"},
        }
        self._outputs = [name for name, taught in is_taught.items() if has_map and not taught]
        self._teacher = copy.deepcopy(network).eval() if self._types or self._outputs else None
        self._answers: dict[str, Any] = {}

    @torch.no_grad()
    def shown(self, layers: Tensor) -> Tensor:
        """Notes the answers to a batch, and hands the batch on."""
        if self._teacher:
            self._answers = self._teacher.raw_outputs(layers)
        return layers

    def loss(self, outputs: dict[str, Any]) -> Tensor | float:
        """`outputs` are the training network's, for the batch last shown."""
        losses = [smooth_l1_loss(outputs[name], self._answers[name]) for name in self._outputs]
        # A type's own head in Model 1, and its score in Model 2.
        scores = [(name, 0) for name, kind in MODEL1_HEADS.items() if kind in self._types]
        scores += [(MODEL2_HEAD, kind) for kind in self._types]
        losses += [_head_loss(outputs["heads"][name], self._answers["heads"][name], row) for name, row in scores]
        return sum(losses)


def _head_loss(own: dict[str, Tensor], taught: dict[str, Tensor], row: int) -> Tensor:
    scores = taught["scores"][:, row].sigmoid()
    score_loss = binary_cross_entropy_with_logits(own["scores"][:, row], scores, reduction="sum")
    # A box matters only where the teacher sees a lesion.
    box_losses = smooth_l1_loss(own["boxes"], taught["boxes"], reduction="none").mean(dim=1)
    return 0.25 * (score_loss + (box_losses * scores).sum()) / scores.sum().clamp(min=len(scores))
