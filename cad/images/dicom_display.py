"""From stored DICOM values to what a radiologist sees: padding, rescale, one VOI, one inversion."""

from collections.abc import Callable

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut, apply_windowing

from cad.images.dicom_header import holder_of, numbers_of, text_of, values_of
from cad.images.levels import sample, tissue_range, to_display
from cad.images.lookup_table import LookupTable
from cad.images.scan import Scan

# Rescaled values to 0..1, before any inversion.
Voi = Callable[[np.ndarray], np.ndarray]


def display(dataset: Dataset, stored: np.ndarray) -> Scan:
    """The displayed image, with how and why it is displayed so."""
    inverted = text_of(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    padding = _padding_range(dataset, stored.dtype)

    def is_padding(values: np.ndarray) -> np.ndarray:
        return (values >= padding[0]) & (values <= padding[1]) if padding else np.zeros(values.shape, bool)

    def rescaled(values: np.ndarray) -> np.ndarray:
        is_given = values_of(dataset, "ModalityLUTSequence") or (
            numbers_of(dataset, "RescaleSlope") and numbers_of(dataset, "RescaleIntercept")
        )
        return (apply_modality_lut(values, dataset) if is_given else values).astype(np.float64)

    table = read_table(dataset, "VOILUTSequence")
    chosen, own_window = _lookup_table(table) if table else _window(holder_of(dataset, "WindowCenter")), None
    if not chosen:
        examples = sample(stored).ravel()
        own_window = _tissue_window(rescaled(examples[~is_padding(examples)]), inverted)
        chosen = _ramp(*own_window)
    voi, voi_name = chosen

    def brightness(values: np.ndarray) -> np.ndarray:
        shown = voi(rescaled(values))
        return np.where(is_padding(values), 0, 1 - shown if inverted else shown)

    return Scan(
        to_display(stored, brightness),
        own_window=own_window,
        voi_table=table,
        inverted=inverted,
        decisions={
            "padding": f"stored values {padding[0]} to {padding[1]} are black" if padding else "none",
            "display": voi_name,
            "inversion": "once, for MONOCHROME1" if inverted else "none",
        },
    )


def _padding_range(dataset: Dataset, dtype: np.dtype) -> tuple[int, int] | None:
    value = numbers_of(dataset, "PixelPaddingValue")
    if not value:
        return None
    # Writers mix up US and SS here, so the ends are read as the pixels' own type.
    ends = np.array(value + numbers_of(dataset, "PixelPaddingRangeLimit"), np.int64).astype(dtype)
    return int(ends.min()), int(ends.max())


def has_lookup_table(dataset: Dataset) -> bool:
    tables = values_of(dataset, "VOILUTSequence")
    return bool(tables and values_of(tables[0], "LUTData") and len(values_of(tables[0], "LUTDescriptor")) == 3)


def read_table(dataset: Dataset, sequence: str) -> LookupTable | None:
    """The first LUT of the image's "VOILUTSequence" or "ModalityLUTSequence"."""
    items = values_of(holder_of(dataset, sequence), sequence)
    if not items:
        return None
    intercept = numbers_of(holder_of(dataset, "RescaleIntercept"), "RescaleIntercept")
    return LookupTable.parse(
        values_of(items[0], "LUTDescriptor"),
        values_of(items[0], "LUTData"),
        big_endian=dataset.original_encoding[1] is False,
        signed_input=numbers_of(dataset, "PixelRepresentation") == [1] or min(intercept, default=0) < 0,
    )


def _lookup_table(table: LookupTable) -> tuple[Voi, str]:
    return lambda values: table.levels[table.positions(values)], f"the first VOI LUT, {table.bits} bits"


def _window(dataset: Dataset) -> tuple[Voi, str] | None:
    centres, widths = numbers_of(dataset, "WindowCenter"), numbers_of(dataset, "WindowWidth")
    function = text_of(dataset, "VOILUTFunction") or "LINEAR"
    if not centres or not widths or widths[0] <= (1 if function == "LINEAR" else 0):
        return None
    # pydicom derives the output range from the header, so it gets one whose range is known.
    window = Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
    window.WindowCenter, window.WindowWidth, window.VOILUTFunction = centres[0], widths[0], function
    return (
        lambda values: apply_windowing(values, window) / 255,
        f"{function} window 1 of {len(centres)}, centre {centres[0]:g}, width {widths[0]:g}",
    )


def _tissue_window(values: np.ndarray, inverted: bool) -> tuple[float, float]:
    sign = -1 if inverted else 1
    low, high = sorted(sign * end for end in tissue_range(sign * values))
    return low, high


def _ramp(low: float, high: float) -> tuple[Voi, str]:
    return (lambda values: (values - low) / (high - low), f"no VOI in the header; tissue range {low:g} to {high:g}")
