"""The report's pictures of one image. They are files, so that the page loads only those in view."""

from collections.abc import Sequence
from typing import TypedDict

import cv2
import numpy as np

from cad.analysis import Analysis
from cad.findings import Box
from cad.images.geometry import AxisMap, resized

PICTURE_FOLDER = "cad-report-pictures"

_LONGEST_SIDE = 2400
_CROP_SIDE = 384
_CROP_REACH = 0.8  # from the centre, as a share of the box's longer side
_CROP_MARGIN = 0.012  # of the image's longer side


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


def report_pictures(analysis: Analysis, key: str, further: Sequence[Box] = ()) -> tuple[Pictures, dict[str, bytes]]:
    """What the page must know of them, and the files by their path from the page."""
    assert analysis.scan is not None
    pixels, frame, files = analysis.scan.pixels, analysis.frame, {}

    def stored(name: str, picture: np.ndarray) -> str:
        path = f"{PICTURE_FOLDER}/{key[:2]}/{key}{name}.jpg"
        files[path] = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, 88))[1].tobytes()
        return path

    def crop(number: int, box: Box) -> Crop:
        (x, y), half = box.centre, _CROP_REACH * max(box.width, box.height) + _CROP_MARGIN * max(pixels.shape)
        square = Box(*(round(corner, 1) for corner in (x - half, y - half, x + half, y + half)))
        to_crop = AxisMap.from_box_to_size(square, _CROP_SIDE, _CROP_SIDE)
        plain, heat = to_crop.image(pixels, _CROP_SIDE, _CROP_SIDE), analysis.heat.get(box)
        with_heat = stored(f"-{number}-heat", heat.drawn_on(plain, to_crop)) if heat else None
        return {"square": square, "plain": stored(f"-{number}", plain), "heat": with_heat}

    height, width = pixels.shape[:2]
    # A whole factor is many times faster to reduce by.
    factor = -(-max(height, width) // _LONGEST_SIDE)
    whole = Box(0, 0, width, height)
    shown = resized(pixels, max(1, width // factor), max(1, height // factor))
    heat = analysis.heat[whole] if analysis.result.classification else None
    to_shown = AxisMap.from_box_to_size(whole, shown.shape[1], shown.shape[0])
    boxes = [*(finding.box for finding in analysis.result.findings), *further]
    pictures: Pictures = {
        "whole": stored("", shown),
        "heat": stored("-heat", heat.drawn_on(shown, to_shown)) if heat else None,
        "breast": frame.box_in_input if frame else whole,
        "chest_on_right": bool(frame.from_input.scale[0] < 0) if frame else None,
        "crops": [crop(number, box) for number, box in enumerate(boxes, 1)],
    }
    return pictures, files
