"""The fine frame: the breast as it is stored, at up to 2,048 rows and its full grey depth. Specks are sought in it."""

from dataclasses import dataclass

import cv2
import numpy as np

from cad.findings import Box
from cad.images.frame import FRAME_HEIGHT, TISSUE_LEVELS, Frame
from cad.images.geometry import AxisMap, cut_out, resized
from cad.images.levels import grey_levels, sample, to_display, unrounded_levels
from cad.images.scan import Scan

FINE_HEIGHT = 2048
# The model has seen no smaller pixels, so a small breast gets fewer rows.
_FINEST_MM = 0.1
# Without a pixel size, lengths are shares of the breast, which is taken to be this high.
_USUAL_BREAST_MM = 200
# A speck is a few tenths of a millimetre wide.
_COARSEST_MM = 0.3

# In cycles per pixel. An enlarged or blurred image has little in the first band against the second.
_FINEST_BAND, _MIDDLE_BAND = (0.35, 0.5), (0.1, 0.2)
_LEAST_FINE_DETAIL = 0.185
# Detail is judged at pixels of about 0.2 mm, so finer ones are halved first.
_HALVED_BELOW_MM = 0.16
_DETAIL_WINDOW_MM = 60
_STEP_LIMIT = 3  # times the mean step between pixels


@dataclass(frozen=True)
class FineFrame:
    pixels: np.ndarray  # float32, in the display's grey levels but not rounded to them
    from_input: AxisMap
    pixel_mm: float  # estimated, if the scan gives none
    frame: Frame  # the working frame, which knows where the tissue is

    @classmethod
    def of(cls, scan: Scan, frame: Frame) -> "FineFrame":
        """The part of `scan` that its working `frame` shows. It is never enlarged."""
        breast_height = FRAME_HEIGHT / abs(frame.from_input.scale[1])
        input_mm = scan.pixel_mm or _USUAL_BREAST_MM / breast_height
        scale = min(1, FINE_HEIGHT / breast_height, input_mm / _FINEST_MM)
        crop = frame.box_in_input.clipped(*frame.input_size)
        width, height = max(1, round(crop.width * scale)), max(1, round(crop.height * scale))
        pixels = _reduced(scan, crop, width, height)
        return cls(pixels, AxisMap.from_box_to_size(crop, width, height), input_mm / scale, frame)

    def tissue_levels(self, points: np.ndarray) -> np.ndarray:
        """The working frame's grey level at each (x, y) of this frame, or 0 where that is no tissue."""
        tissue = self.frame.tissue
        in_frame = self.from_input.inverse().then(self.frame.from_input).points(points)
        columns, rows = np.clip(in_frame, 0, np.array(tissue.shape[::-1]) - 1).astype(int).T
        return self.frame.pixels[rows, columns] * tissue[rows, columns]

    def normalised(self) -> Frame:
        """These pixels at the working frame's grey levels, for the classifier."""
        to_fine = self.frame.from_input.inverse().then(self.from_input)
        tissue = to_fine.image(self.frame.tissue, *self.pixels.shape[::-1])
        low, high = np.percentile(sample(self.pixels)[sample(tissue) > 0], [2, 99.5])
        gain = (TISSUE_LEVELS[1] - TISSUE_LEVELS[0]) / max(high - low, 1)
        pixels = grey_levels(((self.pixels - low) * gain + TISSUE_LEVELS[0]) / 255)
        return Frame(pixels, tissue, self.from_input, self.frame.input_size)

    @property
    def can_show_specks(self) -> bool:
        """False if the pixels are too large, or were enlarged from ones that were."""
        return self.pixel_mm <= _COARSEST_MM and self.fine_detail() >= _LEAST_FINE_DETAIL

    def fine_detail(self) -> float:
        """The power of the finest change against that of a coarser one, along the axis that has less of it."""
        moments = cv2.moments(self.frame.tissue[::8, ::8])
        middle = 8 * np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1)
        x, y = self.frame.from_input.inverse().then(self.from_input).points(middle)
        reach = _DETAIL_WINDOW_MM / 2 / self.pixel_mm
        left, top, right, bottom = (max(round(edge), 0) for edge in (x - reach, y - reach, x + reach, y + reach))
        window = self.pixels[top:bottom, left:right]
        if min(window.shape) < reach / 4:
            return 0.0
        if self.pixel_mm < _HALVED_BELOW_MM:
            window = cv2.resize(window, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return min(_fine_detail_in_rows(window), _fine_detail_in_rows(window.T))


def _reduced(scan: Scan, crop: Box, width: int, height: int) -> np.ndarray:
    if scan.depth is None:
        return resized(cut_out(scan.pixels, crop).astype(np.float32), width, height)
    stored = np.ascontiguousarray(cut_out(scan.depth.stored, crop))
    return resized(to_display(stored, scan.depth.brightness, unrounded_levels), width, height)


def _fine_detail_in_rows(window: np.ndarray) -> float:
    steps = np.diff(window, axis=1)
    # The limit and the median leave out hard edges, as of a label or a calcified cyst.
    limit = _STEP_LIMIT * np.abs(steps).mean()
    steps, length = np.clip(steps, -limit, limit), steps.shape[1]
    power = np.square(np.abs(np.fft.rfft(steps * np.hanning(length), axis=1)))
    cycles = np.fft.rfftfreq(length)
    finest, middle = (
        np.median(power[:, (low <= cycles) & (cycles < high)].mean(axis=1))
        for low, high in (_FINEST_BAND, _MIDDLE_BAND)
    )
    return float(finest / middle) if middle else 0.0
