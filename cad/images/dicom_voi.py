"""The VOI step of DICOM's display: the header's LUT or window, and whether it leaves the tissue visible."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_windowing

from cad.images.dicom_header import frame_numbers, holder_of, text_of
from cad.images.lookup_table import LookupTable

_FUNCTIONS = ("LINEAR", "LINEAR_EXACT", "SIGMOID")
# On the image shown over its own range, tissue is brighter than the first and not yet saturated at the second.
_TISSUE_LEVELS = (30, 250)
_THICK = np.ones((9, 9), np.uint8)
# A vendor's window may leave the fat nearly black. Lesions are bright, so less may be lost at that end.
_MAX_WHITE_SHARE, _MAX_BLACK_SHARE = 0.1, 0.5
_MIN_GREY_LEVELS = 40
_MIN_SIDE = 100  # pixels; a smaller image shows no breast to judge by


@dataclass(frozen=True)
class Voi:
    brightness: Callable[[np.ndarray], np.ndarray]  # rescaled values to 0..1, before any inversion
    description: str
    table: LookupTable | None = None
    own_window: tuple[float, float] | None = None

    @classmethod
    def of_table(cls, table: LookupTable) -> "Voi":
        return cls(lambda values: table.levels[table.positions(values)], f"the first VOI LUT, {table.bits} bits", table)

    @classmethod
    def of_range(cls, low: float, high: float) -> "Voi":
        description = f"no usable VOI in the header; tissue range {low:g} to {high:g}"
        return cls(lambda values: (values - low) / (high - low), description, own_window=(low, high))

    @classmethod
    def of_window(cls, dataset: Dataset) -> "Voi | None":
        """The header's first window, if it has a valid one. An unknown function is taken as LINEAR."""
        centres, widths = frame_numbers(dataset, "WindowCenter"), frame_numbers(dataset, "WindowWidth")
        named = text_of(holder_of(dataset, "WindowCenter"), "VOILUTFunction")
        function = named if named in _FUNCTIONS else "LINEAR"
        if not centres or not widths or widths[0] <= (1 if function == "LINEAR" else 0):
            return None
        # pydicom derives the output range from the header, so it gets one whose range is known.
        window = Dataset()
        window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
        window.WindowCenter, window.WindowWidth, window.VOILUTFunction = centres[0], widths[0], function
        return cls(
            lambda values: apply_windowing(values, window) / 255,
            f"{function} window 1 of {len(centres)}, centre {centres[0]:g}, width {widths[0]:g}",
        )

    @property
    def descends(self) -> bool:
        """A LUT may itself invert the image."""
        return self.table is not None and bool(self.table.entries[0] > self.table.entries[-1])


def destroys_tissue(shown: np.ndarray, plain: np.ndarray) -> bool:
    """Whether `shown`, by a VOI, loses what `plain`, over the image's own range, has. Both are 8-bit samples."""
    darkest, brightest = _TISSUE_LEVELS
    is_tissue = (cv2.erode(plain, _THICK) > darkest) & (plain < brightest)
    if max(plain.shape) < _MIN_SIDE or not is_tissue.any():
        return False
    levels = shown[is_tissue]
    if np.mean(levels >= 253) > _MAX_WHITE_SHARE or np.mean(levels <= 2) > _MAX_BLACK_SHARE:
        return True
    return _span(levels) < min(_MIN_GREY_LEVELS, _span(plain[is_tissue]) / 2)


def _span(levels: np.ndarray) -> float:
    return float(np.ptp(np.percentile(levels, [2, 99.5])))
