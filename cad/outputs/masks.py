"""An outline as a 1-bit PNG of the input's size."""

from collections.abc import Sequence

import cv2

from cad.findings import ImageInfo, Point
from cad.stages.roi import polygon_mask


def mask_png(outline: Sequence[Point], image: ImageInfo) -> bytes:
    mask = polygon_mask(outline, image.width, image.height)
    return cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
