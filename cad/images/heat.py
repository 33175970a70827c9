"""Heat maps: what each place adds to a score."""

from dataclasses import dataclass

import cv2
import numpy as np

from cad.findings import Diagnosis
from cad.images.geometry import AxisMap

HEAT_SIZE = 32
# Blue, green, red. Orange, sky blue and yellow stay apart for colour-blind readers.
COLOURS = {Diagnosis.MALIGNANT: (0, 120, 255), Diagnosis.BENIGN: (233, 180, 86), None: (66, 228, 240)}
_MOST_OPACITY = 0.6


@dataclass(frozen=True)
class HeatMap:
    values: np.ndarray  # float32; above zero, the place raised the score
    to_input: AxisMap

    def layer(self, from_input: AxisMap, width: int, height: int) -> np.ndarray:
        """A BGRA picture to lay over the image: orange where the score was raised and blue where it was lowered."""
        smooth = cv2.GaussianBlur(self.values, (0, 0), 0.8)
        scaled = smooth / (np.abs(smooth).max() or 1)
        heat = self.to_input.then(from_input).image(scaled, width, height, cv2.BORDER_REPLICATE)
        colours = np.array([COLOURS[Diagnosis.BENIGN], COLOURS[Diagnosis.MALIGNANT]], np.uint8)[(heat > 0).astype(int)]
        return np.dstack([colours, np.rint(255 * _MOST_OPACITY * np.square(heat)).astype(np.uint8)])

    def drawn_on(self, picture: np.ndarray, from_input: AxisMap) -> np.ndarray:
        """The layer over a grey or BGR picture."""
        layer = self.layer(from_input, picture.shape[1], picture.shape[0])
        opacity = layer[..., 3].astype(np.float32) / 255
        base = picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        return cv2.blendLinear(np.ascontiguousarray(layer[..., :3]), base, opacity, 1 - opacity)
