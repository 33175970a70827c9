"""The steps from stored values to brightness. A presentation state replaces the image's own, so it must repeat them."""

from collections.abc import Sequence

import numpy as np
from highdicom import VOILUT, ModalityLUT
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut, apply_voi, apply_windowing

from cad.images.dicom_display import read_table
from cad.images.dicom_header import holder_of, numbers_of, text_of
from cad.images.scan import Scan

# A presentation state has one modality step and one polarity for all its images, and a VOI for each.
_SHARED = ("ModalityLUTSequence", "RescaleSlope", "RescaleIntercept", "RescaleType", "PresentationLUTShape")
_VOI = ("VOILUTSequence", "WindowCenter", "WindowWidth", "VOILUTFunction")
_WHITE = 2**16 - 1


def display_steps(header: Dataset, scan: Scan) -> Dataset:
    """The modality step, the one VOI and the polarity that the image was analysed with, in their standard form."""
    steps = Dataset()
    rescale = holder_of(header, "RescaleSlope")
    slope, intercept = numbers_of(rescale, "RescaleSlope"), numbers_of(rescale, "RescaleIntercept")
    if table := read_table(header, "ModalityLUTSequence"):
        steps.ModalityLUTSequence = [_starting_at(table.first, ModalityLUT("US", 0, table.entries))]
    elif slope and intercept and (slope[0], intercept[0]) != (1, 0):
        steps.RescaleSlope, steps.RescaleIntercept, steps.RescaleType = _decimal(slope[0]), _decimal(intercept[0]), "US"

    if scan.own_window:
        low, high = scan.own_window
        steps.WindowCenter, steps.WindowWidth = _decimal((low + high + 1) / 2), _decimal(high - low + 1)
    elif scan.voi_table:
        steps.VOILUTSequence = [_voi_table(scan.voi_table.first, scan.voi_table.levels)]
    else:
        window = holder_of(header, "WindowCenter")
        steps.WindowCenter = _decimal(numbers_of(window, "WindowCenter")[0])
        steps.WindowWidth = _decimal(numbers_of(window, "WindowWidth")[0])
        if (function := text_of(window, "VOILUTFunction")) in ("LINEAR_EXACT", "SIGMOID"):
            steps.VOILUTFunction = function
    steps.PresentationLUTShape = "INVERSE" if scan.inverted else "IDENTITY"
    return steps


def has_display_steps(reference: Dataset) -> bool:
    return "PresentationLUTShape" in reference


def common_display(references: Sequence[Dataset]) -> tuple[Dataset, list[Dataset]]:
    """The steps that all images share, and a VOI for each.

    Where they differ in rescale or polarity, each image's steps are folded into one table. So is a modality LUT,
    whose entries must fill 8 or 16 bits here.
    """
    shared = [_only(reference, _SHARED) for reference in references]
    if all(steps == shared[0] for steps in shared) and "ModalityLUTSequence" not in shared[0]:
        return shared[0], [_only(reference, _VOI) for reference in references]
    neutral = Dataset()
    neutral.PresentationLUTShape = "IDENTITY"
    return neutral, [_folded(reference) for reference in references]


def _folded(reference: Dataset) -> Dataset:
    count = 2 ** min(reference.BitsStored, 16)
    first = -count // 2 if reference.get("PixelRepresentation") else 0
    values = apply_modality_lut(np.arange(first, first + count), reference)
    voi = _only(reference, _VOI)
    # pydicom takes the range of its output from these.
    voi.PhotometricInterpretation, voi.BitsStored, voi.PixelRepresentation = "MONOCHROME2", 16, 0
    voi.file_meta = reference.file_meta
    shown = (
        apply_voi(np.rint(values).astype(np.int64), voi) if "VOILUTSequence" in voi else apply_windowing(values, voi)
    )
    levels = 1 - shown / _WHITE if reference.PresentationLUTShape == "INVERSE" else shown / _WHITE
    step = Dataset()
    step.VOILUTSequence = [_voi_table(first, levels)]
    return step


def _voi_table(first: int, levels: np.ndarray) -> Dataset:
    """Mammograms may have a LUT of 10 to 16 bits, and presentation states may not."""
    return _starting_at(first, VOILUT(0, np.rint(np.clip(levels, 0, 1) * _WHITE).astype(np.uint16)))


def _starting_at(first: int, table: Dataset) -> Dataset:
    """highdicom refuses a table that starts below zero."""
    count, _, bits = table.LUTDescriptor
    table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [count, first, bits])
    return table


def _only(reference: Dataset, keywords: Sequence[str]) -> Dataset:
    return Dataset({reference[keyword].tag: reference[keyword] for keyword in keywords if keyword in reference})


def _decimal(value: float) -> str:
    return f"{value:.9g}"
