"""The findings, drawn on the displayed image."""

import cv2
import numpy as np

from cad.analysis import Analysis
from cad.findings import Assessment, Box, Finding, Result
from cad.images.geometry import AxisMap, resized
from cad.images.heat import COLOURS

FOCUS_TEXT = "the score comes from here; no lesion is marked"
FOCUS_COLOUR = (255, 255, 255)

_LONGEST_SIDE = 1600
_SHORTEST_LONG_SIDE = 640
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def overlay(analysis: Analysis, heading: str = "") -> np.ndarray:
    """A BGR picture. A whole-image model has no marks, so it gets its heat map."""
    assert analysis.scan is not None
    pixels, result = analysis.scan.pixels, analysis.result
    height, width = pixels.shape[:2]
    scale = np.clip(max(height, width), _SHORTEST_LONG_SIDE, _LONGEST_SIDE) / max(height, width)
    canvas = resized(pixels, max(1, round(width * scale)), max(1, round(height * scale)))
    canvas = canvas if canvas.ndim == 3 else cv2.cvtColor(canvas, cv2.COLOR_GRAY2BGR)
    to_canvas = AxisMap((canvas.shape[1] / width, canvas.shape[0] / height))
    if result.classification and (heat := analysis.heat[Box(0, 0, width, height)]):
        canvas = heat.drawn_on(canvas, to_canvas)
    taken = [_label(canvas, heading + caption(result), 0, 0, (255, 255, 255), [])]
    boxes = [[round(corner) for corner in to_canvas.box(finding.box)] for finding in result.findings]
    for finding, (x0, y0, x1, y1) in zip(result.findings, boxes, strict=True):
        cv2.rectangle(canvas, (x0, y0), (x1, y1), COLOURS[finding.diagnosis], 1 if finding.outline else 2)
        if finding.outline:
            points = np.rint(to_canvas.points(finding.outline) - 0.5).astype(np.int32)
            cv2.polylines(canvas, [points], True, COLOURS[finding.diagnosis], 2, cv2.LINE_AA)
    for number, (finding, (x0, _, _, y1)) in enumerate(zip(result.findings, boxes, strict=True), 1):
        taken.append(_label(canvas, describe(number, finding), x0, y1 + 4, COLOURS[finding.diagnosis], taken))
    if result.focus:
        x0, y0, x1, y1 = (round(corner) for corner in to_canvas.box(result.focus))
        _draw_corners(canvas, x0, y0, x1, y1)
        _label(canvas, FOCUS_TEXT, x0, y1 + 4, FOCUS_COLOUR, taken)
    return canvas


def caption(result: Result) -> str:
    if found := result.classification:
        return f"{found.label} ({found.probabilities[found.label]:.2f}); orange speaks for it, blue against"
    return verdict_text(result.assessment, result.malignancy)


def verdict_text(assessment: Assessment | None, malignancy: float | None) -> str:
    return str(assessment) + ("" if malignancy is None else f", malignancy {malignancy:.3f}")


def describe(number: int, finding: Finding) -> str:
    found = f"{number} {finding.type}" + ("" if finding.confidence is None else f" {finding.confidence:.2f}")
    if finding.pattern:
        found += f" | {finding.pattern}" + (f", {finding.specks} specks" if finding.specks else "")
    return found if finding.malignancy is None else f"{found} | {finding.diagnosis} ({finding.malignancy:.2f})"


def _draw_corners(canvas: np.ndarray, x0: int, y0: int, x1: int, y1: int) -> None:
    """Corners alone, so that the area does not look like a finding's box."""
    arm = max(min(x1 - x0, y1 - y0) // 4, 2)
    for x, across in ((x0, arm), (x1, -arm)):
        for y, down in ((y0, arm), (y1, -arm)):
            corner = np.array([(x + across, y), (x, y), (x, y + down)], np.int32)
            # The black rim keeps them visible on dense tissue.
            cv2.polylines(canvas, [corner], False, (0, 0, 0), 4)
            cv2.polylines(canvas, [corner], False, FOCUS_COLOUR, 2)


def _label(
    canvas: np.ndarray, text: str, x: int, y: int, colour: tuple[int, int, int], taken: list[tuple[int, ...]]
) -> tuple[int, ...]:
    """Writes at (x, y), moved to stay in the picture and off earlier labels. Returns the area that it took."""
    size = max(0.45, len(canvas) / 2200)
    size *= min(1, max(canvas.shape[1] - 8, 1) / cv2.getTextSize(text, _FONT, size, 1)[0][0])
    (text_width, text_height), below = cv2.getTextSize(text, _FONT, size, 1)
    width, height = text_width + 8, text_height + below + 6
    x = max(0, min(x, canvas.shape[1] - width))
    for x0, y0, x1, y1 in sorted(taken, key=lambda area: area[1]):
        if x < x1 and x0 < x + width and y < y1 and y0 < y + height:
            y = y1
    y = max(0, min(y, len(canvas) - height))
    canvas[y : y + height, x : x + width] //= 4
    cv2.putText(canvas, text, (x + 4, y + text_height + 3), _FONT, size, colour, 1, cv2.LINE_AA)
    return x, y, x + width, y + height
