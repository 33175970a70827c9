"""The report's pictures of one image. They are files, so that the page loads only those in view."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import cv2
import numpy as np

from cad.analysis import Analysis
from cad.findings import Box, Diagnosis
from cad.images.geometry import AxisMap, resized
from cad.images.heat import COLOURS, HeatMap

PICTURE_FOLDER = "cad-report-pictures"

_LONGEST_SIDE = 2400
_CROP_SIDE = 384
_CROP_REACH = 0.8  # from the centre, as a share of the box's longer side
_CROP_MARGIN = 0.012  # of the image's longer side
_HEAT_SIDE = 96  # a heat map is coarse, and the browser enlarges it smoothly
_MAP_SIDE = 160
_MOST_MAP_OPACITY = 0.7


class Layer(TypedDict):
    path: str
    box: Box


class Crop(TypedDict):
    square: Box
    plain: str
    heat: str | None


class Pictures(TypedDict):
    whole: str
    heat: str | None  # of a whole-image model
    breast: Box
    chest_on_right: bool | None
    crops: list[Crop]  # of the findings, then of the further boxes
    cancer_map: NotRequired[Layer]


def report_pictures(analysis: Analysis, key: str, further: Sequence[Box] = ()) -> tuple[Pictures, dict[str, bytes]]:
    """What the page must know of them, and the files by their path from the page."""
    assert analysis.scan is not None
    pixels, frame, files = analysis.scan.pixels, analysis.frame, {}

    def stored(name: str, picture: np.ndarray) -> str:
        is_transparent = picture.shape[2:] == (4,)
        suffix, options = (".png", ()) if is_transparent else (".jpg", (cv2.IMWRITE_JPEG_QUALITY, 88))
        path = f"{PICTURE_FOLDER}/{key[:2]}/{key}{name}{suffix}"
        files[path] = cv2.imencode(suffix, picture, options)[1].tobytes()
        return path

    def heat_layer(name: str, heat: HeatMap | None, box: Box) -> str | None:
        to_layer = AxisMap.from_box_to_size(box, _HEAT_SIDE, _HEAT_SIDE)
        return stored(f"{name}-heat", heat.layer(to_layer, _HEAT_SIDE, _HEAT_SIDE)) if heat else None

    def crop(number: int, box: Box) -> Crop:
        (x, y), half = box.centre, _CROP_REACH * max(box.width, box.height) + _CROP_MARGIN * max(pixels.shape)
        square = Box(*(round(corner, 1) for corner in (x - half, y - half, x + half, y + half)))
        to_crop = AxisMap.from_box_to_size(square, _CROP_SIDE, _CROP_SIDE)
        plain = stored(f"-{number}", to_crop.image(pixels, _CROP_SIDE, _CROP_SIDE))
        return {"square": square, "plain": plain, "heat": heat_layer(f"-{number}", analysis.heat.get(box), square)}

    height, width = pixels.shape[:2]
    # A whole factor is many times faster to reduce by.
    factor = -(-max(height, width) // _LONGEST_SIDE)
    whole = Box(0, 0, width, height)
    shown = resized(pixels, max(1, width // factor), max(1, height // factor))
    boxes = [*(finding.box for finding in analysis.result.findings), *further]
    pictures: Pictures = {
        "whole": stored("", shown),
        "heat": heat_layer("", analysis.heat.get(whole), whole) if analysis.result.classification else None,
        "breast": frame.box_in_input if frame else whole,
        "chest_on_right": bool(frame.from_input.scale[0] < 0) if frame and not frame.from_input.transposed else None,
        "crops": [crop(number, box) for number, box in enumerate(boxes, 1)],
    }
    if analysis.cancer_map:
        cancer_map = analysis.cancer_map.heat()
        covered = cancer_map.to_input.box(Box(0, 0, *cancer_map.values.shape[::-1]))
        pictures["cancer_map"] = {"path": stored("-map", _tinted(cancer_map, covered)), "box": covered}
    return pictures, files


def _tinted(cancer_map: HeatMap, covered: Box) -> np.ndarray:
    """A BGRA picture, the same way round as the image. All maps have one scale, so a faint one stays faint."""
    to_layer = cancer_map.to_input.then(AxisMap.from_box_to_size(covered, _MAP_SIDE, _MAP_SIDE))
    chances = np.clip(to_layer.image(cancer_map.values, _MAP_SIDE, _MAP_SIDE, cv2.BORDER_REPLICATE), 0, 1)
    tinted = np.full((*chances.shape, 4), (*COLOURS[Diagnosis.MALIGNANT], 0), np.uint8)
    # Most cancers score far below 1, and would hardly show without the root.
    tinted[..., 3] = np.rint(255 * _MOST_MAP_OPACITY * np.sqrt(chances))
    return tinted
