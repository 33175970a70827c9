"""From stored DICOM values to what a radiologist sees: padding, rescale, one VOI, one inversion.

Headers in the field give the wrong polarity, and VOIs that do not fit the data, so both are checked on a sample.
"""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from cad.images.dicom_header import frame_numbers, holder_of, numbers_of, text_of, values_of
from cad.images.dicom_voi import Voi, destroys_tissue
from cad.images.levels import grey_levels, sample, tissue_range, to_display
from cad.images.lookup_table import LookupTable
from cad.images.polarity import INVERTED_WARNING, is_inverted, without_white_border
from cad.images.scan import Depth, Scan

_UNUSABLE_VOI = "the header's VOI (its window or LUT) was unusable"
_CHECKED_SIDE = 300


def display(dataset: Dataset, stored: np.ndarray, any_kind: bool = False) -> Scan:
    """The displayed image, with how and why it is displayed so. `any_kind` trusts the header: it may be no breast."""
    steps = _StoredValues.of(dataset, stored.dtype)
    examples = sample(stored, _CHECKED_SIDE)
    values, padding = steps.rescaled(examples), steps.is_padding(examples)
    table = read_table(dataset, "VOILUTSequence")
    offered = [voi for voi in (table and Voi.of_table(table), Voi.of_window(dataset)) if voi]
    is_monochrome1 = text_of(dataset, "PhotometricInterpretation") == "MONOCHROME1"

    def shown(voi: Voi, low_is_bright: bool, values: np.ndarray, padding: np.ndarray | bool) -> np.ndarray:
        brightness = voi.brightness(values)
        return np.where(padding, 0, 1 - brightness if low_is_bright != voi.descends else brightness)

    low_is_bright = is_monochrome1 != bool(offered and offered[0].descends)
    own = Voi.of_range(*tissue_range(values, low_is_bright, padding))
    corrected = not any_kind and is_inverted(grey_levels(shown(own, low_is_bright, values, False)), padding)
    if corrected:
        low_is_bright = not low_is_bright
        own = Voi.of_range(*tissue_range(values, low_is_bright, padding))
    plain = grey_levels(shown(own, low_is_bright, values, padding))
    usable = (
        voi
        for voi in offered
        if any_kind or not destroys_tissue(grey_levels(shown(voi, low_is_bright, values, padding)), plain)
    )
    voi = next(usable, None)
    if voi is None:
        examples = sample(stored)
        voi = Voi.of_range(*tissue_range(steps.rescaled(examples), low_is_bright, steps.is_padding(examples)))

    warnings = [INVERTED_WARNING] if corrected else []
    if offered and voi is not offered[0]:
        warnings.append(f"{_UNUSABLE_VOI}: it hides the tissue, so it was passed over")
    elif table and table.bits > table.declared_bits:
        warnings.append(f"{_UNUSABLE_VOI} as declared: its LUT was read with {table.bits} bits instead")
    inverted = low_is_bright != voi.descends
    reason = "by the pixels, against the header" if corrected else "as the header says"
    depth = Depth(stored, lambda part: shown(voi, low_is_bright, steps.rescaled(part), steps.is_padding(part)))
    pixels = to_display(stored, depth.brightness)
    return Scan(
        without_white_border(pixels) if corrected else pixels,
        warnings=tuple(warnings),
        own_window=voi.own_window,
        voi_table=voi.table,
        inverted=inverted,
        depth=depth if stored.itemsize > 1 else None,
        decisions={
            "padding": "stored values {} to {} are black".format(*steps.padding) if steps.padding else "none",
            "display": voi.description,
            "inversion": f"{'once' if inverted else 'none'}, {reason}",
        },
    )


def read_table(dataset: Dataset, sequence: str) -> LookupTable | None:
    """The first LUT of the image's "VOILUTSequence" or "ModalityLUTSequence"."""
    items = values_of(holder_of(dataset, sequence), sequence)
    if not items:
        return None
    intercept = frame_numbers(dataset, "RescaleIntercept")
    return LookupTable.parse(
        values_of(items[0], "LUTDescriptor"),
        values_of(items[0], "LUTData"),
        big_endian=dataset.original_encoding[1] is False,
        signed_input=numbers_of(dataset, "PixelRepresentation") == [1] or min(intercept, default=0) < 0,
    )


@dataclass(frozen=True)
class _StoredValues:
    """What the header says of the values before the VOI."""

    padding: tuple[int, int] | None
    table: LookupTable | None
    slope: float
    intercept: float

    @classmethod
    def of(cls, dataset: Dataset, dtype: np.dtype) -> "_StoredValues":
        slope, intercept = frame_numbers(dataset, "RescaleSlope"), frame_numbers(dataset, "RescaleIntercept")
        rescale = (slope[0], intercept[0]) if slope and intercept and slope[0] else (1.0, 0.0)
        return cls(_padding_range(dataset, dtype), read_table(dataset, "ModalityLUTSequence"), *rescale)

    def is_padding(self, stored: np.ndarray) -> np.ndarray:
        if not self.padding:
            return np.zeros(stored.shape, bool)
        return (stored >= self.padding[0]) & (stored <= self.padding[1])

    def rescaled(self, stored: np.ndarray) -> np.ndarray:
        if self.table:
            return self.table.entries[self.table.positions(stored)].astype(np.float64)
        return stored * np.float64(self.slope) + self.intercept


def _padding_range(dataset: Dataset, dtype: np.dtype) -> tuple[int, int] | None:
    value = numbers_of(dataset, "PixelPaddingValue")
    if not value:
        return None
    # Writers mix up US and SS here, so the ends are read as the pixels' own type.
    ends = np.array(value + numbers_of(dataset, "PixelPaddingRangeLimit"), np.int64).astype(dtype)
    return int(ends.min()), int(ends.max())
