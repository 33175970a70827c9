"""Runs both YOLO models on each turn of the frame and fuses their boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cad.config.inference import DetectorShape, Fusion, Turn
from cad.findings import Box, Density, Finding, LesionType
from cad.images.frame import Frame
from cad.images.geometry import AxisMap, resized
from cad.images.specks import with_specks
from cad.runtime import NamedNetwork
from cad.stages.cancer_map import MAP_STRIDE, CancerMap
from cad.stages.fusion import box_iou, by_confidence, fuse, lesion_groups, merge_types, stable_boxes

# The lowest confidence that is reported as a candidate at all.
MIN_CONFIDENCE = 0.01
# In the manifest: the grades from which the density is b, c and d.
DENSITY_THRESHOLDS = [f"density {density}" for density in list(Density)[1:]]

# The network's output `boxes` is (17, anchors): a box and a score for each of Model 1's two heads,
# then Model 2's box and its three scores. These are the rows of the box and of the score.
MODEL1_ROWS = {LesionType.MASS: (0, 4), LesionType.DISTORTION: (5, 9)}
MODEL2_ROWS = {kind: (10, 14 + index) for index, kind in enumerate(LesionType)}

_STRIDE = 32
_FAINTEST_COUNTERPART = 0.001
_MAX_ANCHORS = 300
_SAME_BOX_IOU = 0.6
_TISSUE_REACH = 0.015  # of the height: the mask can miss the dark fat under the skin

# Every turn is an optional transposition followed by optional flips of x and y.
_TURN_STEPS = {
    Turn.ORIGINAL: (False, False, False),
    Turn.FLIP_HORIZONTAL: (False, True, False),
    Turn.FLIP_VERTICAL: (False, False, True),
    Turn.ROTATE_90: (True, True, False),
    Turn.ROTATE_180: (False, True, True),
    Turn.ROTATE_270: (True, False, True),
}


@dataclass(frozen=True)
class Detection:
    # All candidates in input coordinates, the most confident first. The calcifications are Model 2's alone.
    findings: list[Finding]
    # These three are None with a detector that has no cancer map.
    cancer_map: CancerMap | None = None
    density_grade: float | None = None  # from about 0 for a to about 3 for d
    oblique: float | None = None  # the log odds of MLO against CC

    @property
    def offered_calcifications(self) -> list[Finding]:
        """The pipeline joins them with the speck model's."""
        return [finding for finding in self.findings if finding.type == LesionType.CALCIFICATION]


def detect(
    frame: Frame, network: NamedNetwork, shape: DetectorShape, turns: Sequence[Turn], fusion: Fusion
) -> Detection:
    """All that the detector makes of a breast.

    Args:
        frame: The breast.
        network: The fused YOLO models.
        shape: What the network was built for.
        turns: The ways in which it is shown the frame.
        fusion: The agreement between the turns that a box needs.
    """
    frame_height, frame_width = frame.pixels.shape
    width = max(1, round(frame_width * shape.height / frame_height))
    layers = detector_layers(frame.pixels, width, shape.height, shape)
    layers = np.pad(layers, [(0, 0), (0, 0), (0, max(-width % _STRIDE, 2 * _STRIDE - width))])
    outputs = [network(turned(layers, turn)[None].astype(np.float32)) for turn in turns]
    to_frame = AxisMap((frame_width / width, frame_height / shape.height))
    fused = _fused([output["boxes"][0] for output in outputs], turns, layers.shape[1:], fusion)
    findings = _findings(fused, frame, to_frame)
    if not shape.cancer_map:
        return Detection(findings)
    maps = [turned_back(output["cancer_map"][0], turn) for output, turn in zip(outputs, turns, strict=True)]
    to_input = AxisMap((MAP_STRIDE, MAP_STRIDE)).then(to_frame).then(frame.from_input.inverse())
    density_grade, oblique = (float(np.mean([output[name] for output in outputs])) for name in ("density", "oblique"))
    return Detection(findings, CancerMap(np.mean(maps, axis=0), to_input), density_grade, oblique)


def _fused(
    outputs: Sequence[np.ndarray], turns: Sequence[Turn], size: tuple[int, ...], fusion: Fusion
) -> dict[LesionType, np.ndarray]:
    """Both models' masses and distortions, and Model 2's stable calcifications."""

    def in_each_turn(rows: tuple[int, int]) -> list[np.ndarray]:
        pairs = zip(turns, outputs, strict=True)
        return [boxes_turned_back(_distinct_boxes(output, *rows), turn, size) for turn, output in pairs]

    model2 = {kind: in_each_turn(MODEL2_ROWS[kind]) for kind in LesionType}
    fused = {kind: fuse(in_each_turn(rows), model2[kind], fusion) for kind, rows in MODEL1_ROWS.items()}
    masses, distortions = merge_types(fused[LesionType.MASS], fused[LesionType.DISTORTION])
    calcifications = stable_boxes(model2[LesionType.CALCIFICATION], fusion.model2_iou)
    return {LesionType.MASS: masses, LesionType.CALCIFICATION: calcifications, LesionType.DISTORTION: distortions}


def _findings(fused: dict[LesionType, np.ndarray], frame: Frame, to_frame: AxisMap) -> list[Finding]:
    to_input = frame.from_input.inverse()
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


def turned(pixels: np.ndarray, turn: Turn) -> np.ndarray:
    transposed, flip_x, flip_y = _TURN_STEPS[turn]
    return (pixels.swapaxes(-1, -2) if transposed else pixels)[..., :: -1 if flip_y else 1, :: -1 if flip_x else 1]


def turned_back(cells: np.ndarray, turn: Turn) -> np.ndarray:
    transposed, flip_x, flip_y = _TURN_STEPS[turn]
    cells = cells[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
    return cells.T if transposed else cells


def boxes_turned_back(boxes: np.ndarray, turn: Turn, frame_shape: tuple[int, ...]) -> np.ndarray:
    transposed, flip_x, flip_y = _TURN_STEPS[turn]
    height, width = frame_shape[::-1] if transposed else frame_shape
    boxes = boxes.copy()
    if flip_x:
        boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
    if flip_y:
        boxes[:, [1, 3]] = height - boxes[:, [3, 1]]
    return boxes[:, [1, 0, 3, 2, 4]] if transposed else boxes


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
