"""Fuses the boxes that two models found in several views of one image.

A set of boxes is an (n, 5) array of x0, y0, x1, y1 and confidence, the most confident first.
"""

from collections.abc import Sequence

import numpy as np

from cad.config.inference import Fusion

_SAME_LESION_IOU = 0.3
# A box that lies mostly inside another marks the same lesion, however small their IoU.
_SAME_LESION_COVER = 0.7


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _iou(*_areas(first, second))


def same_lesion(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared, first_areas, second_areas = _areas(first, second)
    covered = shared > _SAME_LESION_COVER * np.minimum(first_areas, second_areas)
    return covered | (_iou(shared, first_areas, second_areas) > _SAME_LESION_IOU)


def by_confidence(boxes: np.ndarray) -> np.ndarray:
    return boxes[np.argsort(-boxes[:, 4], kind="stable")]


def lesion_groups(boxes: np.ndarray) -> list[np.ndarray]:
    """Row indices, one group per lesion, each led by its most confident box."""
    overlaps = same_lesion(boxes, boxes) | np.eye(len(boxes), dtype=bool)
    free = np.ones(len(boxes), bool)
    groups = []
    for leader in range(len(boxes)):
        if free[leader]:
            groups.append(np.flatnonzero(overlaps[leader] & free))
            free[groups[-1]] = False
    return groups


def stable_boxes(views: Sequence[np.ndarray], min_iou_score: float) -> np.ndarray:
    """One model's boxes whose IoU score passes, each averaged with its counterparts.

    The IoU score is a box's mean IoU with its counterpart in every other view. A missing one scores 0.
    """
    passed = [np.empty((0, 5))]
    for own_index, own in enumerate(views):
        counterparts = [_counterparts(own, other) for index, other in enumerate(views) if index != own_index]
        iou_scores = np.mean([ious for _, ious in counterparts], axis=0) if counterparts else np.ones(len(own))
        averaged = _averaged(np.stack([own, *(boxes for boxes, _ in counterparts)]))
        passed.append(averaged[iou_scores > min_iou_score])
    return _one_per_lesion(np.concatenate(passed))


def fuse(model1_views: Sequence[np.ndarray], model2_views: Sequence[np.ndarray], settings: Fusion) -> np.ndarray:
    """Model 1's stable boxes, averaged with Model 2's where they agree, and Model 2's that none covers."""
    kept = stable_boxes(model1_views, settings.model1_iou)
    offered = stable_boxes(model2_views, settings.model2_iou)
    agree = same_lesion(kept, offered)
    for index in np.flatnonzero(agree.any(axis=1)):
        kept[index] = _averaged(np.stack([kept[index], offered[agree[index].argmax()]]))
    return _one_per_lesion(np.concatenate([kept, offered[~agree.any(axis=0)]]))


def merge_types(masses: np.ndarray, distortions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One box per lesion, of the more confident type. Evidence for either type is evidence for the lesion."""
    tagged = [np.column_stack([boxes, np.full(len(boxes), tag)]) for tag, boxes in enumerate((masses, distortions))]
    boxes = by_confidence(np.concatenate(tagged))
    merged = np.empty((0, 6))
    for group in lesion_groups(boxes):
        leader, members = boxes[group[0]].copy(), boxes[group]
        other_type = members[members[:, 5] != leader[5], 4].max(initial=0)
        leader[4] = 1 - (1 - leader[4]) * (1 - other_type)
        merged = np.vstack([merged, leader])
    merged = by_confidence(merged)
    return merged[merged[:, 5] == 0, :5], merged[merged[:, 5] == 1, :5]


def _areas(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of every pair's intersection, and of the two sets, shaped to broadcast against it."""
    (x0, y0, x1, y1), (left, top, right, bottom) = first.T[:4, :, None], np.ascontiguousarray(second.T[:4])
    widths, heights = np.minimum(x1, right) - np.maximum(x0, left), np.minimum(y1, bottom) - np.maximum(y0, top)
    return np.maximum(widths, 0) * np.maximum(heights, 0), (x1 - x0) * (y1 - y0), (right - left) * (bottom - top)


def _iou(shared: np.ndarray, first_areas: np.ndarray, second_areas: np.ndarray) -> np.ndarray:
    return shared / np.maximum(first_areas + second_areas - shared, 1e-9)


def _counterparts(own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best-overlapping box of another view for each box, and their IoU. A missing one is all zeros."""
    choices = np.concatenate([np.zeros((1, 5)), other])
    ious = box_iou(own, choices)
    return choices[ious.argmax(axis=1)], ious.max(axis=1)


def _averaged(agreeing: np.ndarray) -> np.ndarray:
    """Over the first axis: corners weighted by confidence, and the mean confidence."""
    confidences = agreeing[..., 4:]
    corners = (agreeing[..., :4] * confidences).sum(axis=0) / confidences.sum(axis=0)
    return np.concatenate([corners, confidences.mean(axis=0)], axis=-1)


def _one_per_lesion(boxes: np.ndarray) -> np.ndarray:
    boxes = by_confidence(boxes)
    return boxes[[group[0] for group in lesion_groups(boxes)]]
