"""What a DICOM header says about side, view, orientation and size. Real headers lack parts and hold nonsense."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydicom import Dataset

from cad.images.geometry import Turn

# Each concept has a SNOMED CT code and an older SRT one.
VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    "XCCL": ("399192008", "R-1024A", "Y-X1770"),
    "XCCM": ("399101009", "R-1024B", "Y-X1771"),
}
_FUNCTIONAL_GROUPS = (
    "FrameVOILUTSequence",
    "PixelValueTransformationSequence",
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
    "FrameAnatomySequence",
    "XRayGeometrySequence",
    "XRay3DFrameTypeSequence",
)
_MAX_FIELD_MM = 450  # the largest cassettes are 430 mm long
_MIN_PIXEL_MM = 0.005
_MAGNIFICATION_RANGE = (1.0, 3.0)
_MAX_REDUCTION = 8
# Fuji names side and view only in its processing menu, as in "L MAMMOGRAPHY,CC".
_FUJI_KEYWORD = "AcquisitionDeviceProcessingDescription"
_FUJI_MENU = re.compile(r"(?P<side>[LR])\W*MAMMO")


def values_of(dataset: Dataset, keyword: str) -> list[Any]:
    """An attribute as a list, whether it is absent, empty, single, multiple or unparsable."""
    try:
        value = dataset.get(keyword)
    except ValueError:
        return []
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]


def text_of(dataset: Dataset, keyword: str) -> str:
    return " ".join(str(value).strip().upper() for value in values_of(dataset, keyword))


def numbers_of(dataset: Dataset, keyword: str) -> list[float]:
    try:
        numbers = [float(value) for value in values_of(dataset, keyword)]
    except (TypeError, ValueError):
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def holder_of(dataset: Dataset, keyword: str) -> Dataset:
    """The data set that holds `keyword`: the image's own, else an item of its first frame's functional groups.

    Enhanced objects keep their window, LUTs, rescale, spacing and laterality there. Absent everywhere: `dataset`.
    """
    if values_of(dataset, keyword):
        return dataset
    groups = values_of(dataset, "PerFrameFunctionalGroupsSequence")[:1]
    groups += values_of(dataset, "SharedFunctionalGroupsSequence")[:1]
    items = (item for group in groups for macro in _FUNCTIONAL_GROUPS for item in values_of(group, macro)[:1])
    return next((item for item in items if values_of(item, keyword)), dataset)


def frame_numbers(dataset: Dataset, keyword: str) -> list[float]:
    """The numbers of an attribute that may lie in a functional group."""
    return numbers_of(holder_of(dataset, keyword), keyword)


def read_side(dataset: Dataset) -> tuple[str | None, str]:
    for keyword in ("ImageLaterality", "FrameLaterality", "Laterality"):
        if (side := text_of(holder_of(dataset, keyword), keyword)) in ("L", "R"):
            return side, keyword
    if menu := _FUJI_MENU.match(text_of(dataset, _FUJI_KEYWORD)):
        return menu["side"], _FUJI_KEYWORD
    return None, "not in the header"


def read_view(dataset: Dataset) -> tuple[str | None, str]:
    codes = {text_of(item, "CodeValue") for item in values_of(dataset, "ViewCodeSequence")}
    for view, known in VIEW_CODES.items():
        if codes.intersection(known):
            return view, "ViewCodeSequence"
    if (position := text_of(dataset, "ViewPosition")) in VIEW_CODES:
        return position, "ViewPosition"
    for word in re.findall(r"[A-Z]+", text_of(dataset, _FUJI_KEYWORD).partition("MAMMO")[2]):
        if word in VIEW_CODES:
            return word, _FUJI_KEYWORD
    return None, "not in the header"


def read_pixel_mm(dataset: Dataset) -> tuple[float | None, str]:
    longest_side = max(dataset.Rows, dataset.Columns)
    for spacing, source in _spacings(dataset):
        is_square = bool(spacing) and max(spacing) <= 1.02 * min(spacing)
        if is_square and _MIN_PIXEL_MM <= spacing[0] <= _MAX_FIELD_MM / longest_side:
            return round(sum(spacing) / len(spacing), 6), source
    return None, "no plausible spacing in the header; sizes are in pixels only"


def read_turn(dataset: Dataset) -> Turn | None:
    """What PatientOrientation says must be done to hang the image as usual, or None if it says nothing."""
    directions = text_of(dataset, "PatientOrientation").split()
    if len(directions) != 2 or not set("".join(directions)) <= set("APLRHF"):
        return None
    along_rows, along_columns = directions
    transposed = along_columns[0] in "AP"
    if transposed == (along_rows[0] in "AP"):
        return None
    downwards = along_rows if transposed else along_columns
    # The armpit belongs at the top: the head's side of an oblique view, and the breast's own side of a CC view.
    upside_down = "H" in downwards or downwards == read_side(dataset)[0]
    return Turn(transposed, upside_down)


def read_study(dataset: Dataset) -> str | None:
    study = text_of(dataset, "StudyInstanceUID")
    return hashlib.sha256(study.encode(errors="replace")).hexdigest()[:16] if study else None


def magnification(dataset: Dataset) -> float | None:
    """The stated factor, else the ratio of the two distances, if plausible."""
    factors = frame_numbers(dataset, "EstimatedRadiographicMagnificationFactor")
    to_detector = frame_numbers(dataset, "DistanceSourceToDetector")
    to_patient = frame_numbers(dataset, "DistanceSourceToPatient")
    if to_detector and to_patient and to_patient[0] > 0:
        factors.append(to_detector[0] / to_patient[0])
    lowest, highest = _MAGNIFICATION_RANGE
    return next((factor for factor in factors if lowest <= factor <= highest), None)


def _spacings(dataset: Dataset) -> Iterator[tuple[list[float], str]]:
    """Row and column spacings, the most trustworthy first."""
    stated, at_detector = frame_numbers(dataset, "PixelSpacing"), frame_numbers(dataset, "ImagerPixelSpacing")
    if text_of(dataset, "PixelSpacingCalibrationType"):
        yield stated, "calibrated PixelSpacing"
    if stated and at_detector and _is_corrected(stated[0], at_detector[0]):
        yield stated, "PixelSpacing, which differs from ImagerPixelSpacing"
    if factor := magnification(dataset):
        yield [mm / factor for mm in at_detector], f"ImagerPixelSpacing / magnification {factor:g}"
    yield at_detector, "ImagerPixelSpacing"
    yield stated, "PixelSpacing"
    yield numbers_of(dataset, "NominalScannedPixelSpacing"), "NominalScannedPixelSpacing"


def _is_corrected(stated: float, at_detector: float) -> bool:
    """For magnification, which makes it smaller, or for a reduction of the image, which makes it larger."""
    is_plausible = at_detector / _MAGNIFICATION_RANGE[1] <= stated <= at_detector * _MAX_REDUCTION
    return is_plausible and not math.isclose(stated, at_detector, rel_tol=0.005)
