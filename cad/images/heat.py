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

    def drawn_on(self, picture: np.ndarray, from_input: AxisMap) -> np.ndarray:
        """Orange where the score was raised and blue where it was lowered, on a grey or BGR picture."""
        height, width = picture.shape[:2]
        smooth = cv2.GaussianBlur(self.values, (0, 0), 0.8)
        scaled = smooth / (np.abs(smooth).max() or 1)
        heat = self.to_input.then(from_input).image(scaled, width, height, cv2.BORDER_REPLICATE)
        colours = np.array([COLOURS[Diagnosis.BENIGN], COLOURS[Diagnosis.MALIGNANT]], np.uint8)[(heat > 0).astype(int)]
        opacity = _MOST_OPACITY * np.square(heat)
        base = picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        return cv2.blendLinear(colours, base, opacity, 1 - opacity)
