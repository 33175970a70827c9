"""Runs both YOLO models on each view of the frame and fuses their boxes."""

from collections.abc import Sequence

import numpy as np

from cad.config.inference import DetectorShape, Fusion, View
from cad.findings import Box, Finding, LesionType
from cad.images.frame import Frame
from cad.images.geometry import AxisMap, resized
from cad.images.specks import with_specks
from cad.runtime import Network
from cad.stages.fusion import box_iou, by_confidence, fuse, lesion_groups, merge_types

# The lowest confidence that is reported as a candidate at all.
MIN_CONFIDENCE = 0.01

# The network's output is (22, anchors): a box and a score for each of Model 1's three heads,
# then Model 2's box and its three scores. These are the rows of the box and of the score.
MODEL1_ROWS = {kind: (5 * index, 5 * index + 4) for index, kind in enumerate(LesionType)}
MODEL2_ROWS = {kind: (15, 19 + index) for index, kind in enumerate(LesionType)}

_STRIDE = 32
_FAINTEST_COUNTERPART = 0.001
_MAX_ANCHORS = 300
_SAME_BOX_IOU = 0.6
_TISSUE_REACH = 0.015  # of the height: the mask can miss the dark fat under the skin

# Every view is an optional transposition followed by optional flips of x and y.
_VIEW_STEPS = {
    View.ORIGINAL: (False, False, False),
    View.FLIP_HORIZONTAL: (False, True, False),
    View.FLIP_VERTICAL: (False, False, True),
    View.ROTATE_90: (True, True, False),
    View.ROTATE_180: (False, True, True),
    View.ROTATE_270: (True, False, True),
}


def detect(
    frame: Frame, network: Network, shape: DetectorShape, views: Sequence[View], fusion: Fusion
) -> list[Finding]:
    """All candidates in input coordinates, the most confident first."""
    frame_height, frame_width = frame.pixels.shape
    width = max(1, round(frame_width * shape.height / frame_height))
    layers = detector_layers(frame.pixels, width, shape.height, shape)
    outputs = [_predict(to_view(layers, view), network) for view in views]

    def in_each_view(rows: tuple[int, int]) -> list[np.ndarray]:
        return [
            from_view(_distinct_boxes(output, *rows), view, layers.shape[1:])
            for view, output in zip(views, outputs, strict=True)
        ]

    fused = {
        kind: fuse(in_each_view(MODEL1_ROWS[kind]), in_each_view(MODEL2_ROWS[kind]), fusion) for kind in LesionType
    }
    fused[LesionType.MASS], fused[LesionType.DISTORTION] = merge_types(
        fused[LesionType.MASS], fused[LesionType.DISTORTION]
    )
    to_frame, to_input = AxisMap((frame_width / width, frame_height / shape.height)), frame.from_input.inverse()
    findings = []
    for kind, boxes in fused.items():
        for *corners, confidence in boxes[boxes[:, 4] >= MIN_CONFIDENCE].tolist():
            in_frame = to_frame.box(Box(*corners))
            box = Box(*(round(float(value), 1) for value in to_input.box(in_frame).clipped(*frame.input_size)))
            if min(box.width, box.height) >= 1 and _is_on_tissue(in_frame, frame.tissue):
                findings.append(Finding(kind, box, round(confidence, 4)))
    return sorted(findings, key=lambda finding: -(finding.confidence or 0))


def detector_layers(pixels: np.ndarray, width: int, height: int, shape: DetectorShape) -> np.ndarray:
    """The network's input channels, from pixels at the frame's scale."""
    return with_specks(pixels, width, height) if shape.specks else resized(pixels, width, height)[None]


def to_view(pixels: np.ndarray, view: View) -> np.ndarray:
    transposed, flip_x, flip_y = _VIEW_STEPS[view]
    return (pixels.swapaxes(-1, -2) if transposed else pixels)[..., :: -1 if flip_y else 1, :: -1 if flip_x else 1]


def from_view(boxes: np.ndarray, view: View, frame_shape: tuple[int, ...]) -> np.ndarray:
    transposed, flip_x, flip_y = _VIEW_STEPS[view]
    height, width = frame_shape[::-1] if transposed else frame_shape
    boxes = boxes.copy()
    if flip_x:
        boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
    if flip_y:
        boxes[:, [1, 3]] = height - boxes[:, [3, 1]]
    return boxes[:, [1, 0, 3, 2, 4]] if transposed else boxes


def _predict(layers: np.ndarray, network: Network) -> np.ndarray:
    bottom, right = (max(-side % _STRIDE, 2 * _STRIDE - side) for side in layers.shape[1:])
    return network(np.pad(layers, [(0, 0), (0, bottom), (0, right)])[None].astype(np.float32))[0]


def _distinct_boxes(output: np.ndarray, box_row: int, score_row: int) -> np.ndarray:
    """Non-maximum suppression, in which the anchors that see the same box vote on its corners."""
    anchors = np.flatnonzero(output[score_row] > _FAINTEST_COUNTERPART)
    boxes = by_confidence(output[:, anchors][[*range(box_row, box_row + 4), score_row]].T.astype(np.float64))
    boxes = boxes[:_MAX_ANCHORS]
    leaders = boxes[[group[0] for group in lesion_groups(boxes)]]
    votes = (box_iou(leaders, boxes) > _SAME_BOX_IOU) * boxes[:, 4]
    leaders[:, :4] = votes @ boxes[:, :4] / np.maximum(votes.sum(axis=1, keepdims=True), 1e-9)
    return leaders


def _is_on_tissue(box: Box, tissue: np.ndarray) -> bool:
    reach = round(_TISSUE_REACH * len(tissue))
    x, y = (round(value) for value in box.centre)
    return bool(tissue[max(y - reach, 0) : max(y + reach, 0), max(x - reach, 0) : max(x + reach, 0)].any())
