"""What a DICOM header says about kind, side, view and size. Real headers lack parts and hold nonsense."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from pydicom import Dataset, uid

from cad.errors import ImageError, OtherForm, WrongKind
from cad.findings import MAKER

# Scanned film and computed radiography come under the general X-ray modalities.
_MODALITIES = {"", "MG", "RG", "CR", "DX", "OT", "SC", "DF"}
_FOR_PROCESSING = {
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
    uid.BreastProjectionXRayImageStorageForProcessing,
}
_OTHER_BODY_PARTS = {"ABDOMEN", "CSPINE", "FOOT", "HAND", "HEAD", "HIP", "KNEE", "LSPINE", "PELVIS", "SKULL"}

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
_UNFAMILIAR_MODIFIER_CODES = {
    "spot compression": ("399055006", "R-102D7"),
    "magnification": ("399163009", "R-102D6"),
    "implant": ("399209000", "R-102D5"),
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
_MAGNIFIED_VIEW = 1.4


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
        return [float(value) for value in values_of(dataset, keyword)]
    except (TypeError, ValueError):
        return []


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


def check_kind(dataset: Dataset, any_modality: bool) -> None:
    sop_class = text_of(dataset, "SOPClassUID") or text_of(dataset.file_meta, "MediaStorageSOPClassUID")
    if text_of(dataset, "Manufacturer") == MAKER.upper():
        raise WrongKind("a DICOM object that cad wrote")
    if (modality := text_of(dataset, "Modality")) not in _MODALITIES and not any_modality:
        raise WrongKind(f"modality {modality}, not a mammogram")
    if (body_part := text_of(dataset, "BodyPartExamined")) in _OTHER_BODY_PARTS:
        raise WrongKind(f"an image of the body part {body_part}, not a mammogram")
    if text_of(dataset, "PresentationIntentType") == "FOR PROCESSING" or sop_class in _FOR_PROCESSING:
        raise OtherForm("a raw FOR PROCESSING image; use its FOR PRESENTATION twin")
    frames = int(max(numbers_of(dataset, "NumberOfFrames"), default=1))
    is_slice = sop_class == uid.BreastTomosynthesisImageStorage and not _is_synthetic_2d(dataset)
    if frames > 1 or is_slice:
        raise OtherForm(f"a tomosynthesis or other volume ({frames} frames); only 2D images are analysed")
    if "PixelData" not in dataset:
        name = uid.UID(sop_class).name
        is_known_or_whole = name != sop_class or "SOPInstanceUID" in dataset
        if "Rows" in dataset or "Image Storage" in name or not (sop_class and is_known_or_whole):
            raise ImageError("the DICOM image has no pixel data: the file is truncated or only a header")
        raise WrongKind(f"a DICOM object without pixels ({name})")


def read_side(dataset: Dataset) -> tuple[str | None, str]:
    frame_anatomy = [
        anatomy
        for group in values_of(dataset, "SharedFunctionalGroupsSequence")
        for anatomy in values_of(group, "FrameAnatomySequence")
    ]
    for keyword in ("ImageLaterality", "FrameLaterality", "Laterality"):
        for holder in (dataset, *frame_anatomy):
            if (side := text_of(holder, keyword)) in ("L", "R"):
                return side, keyword
    return None, "not in the header"


def read_view(dataset: Dataset) -> tuple[str | None, str]:
    codes = {text_of(item, "CodeValue") for item in values_of(dataset, "ViewCodeSequence")}
    for view, known in VIEW_CODES.items():
        if codes.intersection(known):
            return view, "ViewCodeSequence"
    if (position := text_of(dataset, "ViewPosition")) in VIEW_CODES:
        return position, "ViewPosition"
    return None, "not in the header"


def read_pixel_mm(dataset: Dataset) -> tuple[float | None, str]:
    longest_side = max(dataset.Rows, dataset.Columns)
    for spacing, source in _spacings(dataset):
        is_square = bool(spacing) and max(spacing) <= 1.02 * min(spacing)
        if is_square and _MIN_PIXEL_MM <= spacing[0] <= _MAX_FIELD_MM / longest_side:
            return round(sum(spacing) / len(spacing), 6), source
    return None, "no plausible spacing in the header; sizes are in pixels only"


def unfamiliar_views(dataset: Dataset) -> list[str]:
    modifiers = {
        text_of(modifier, "CodeValue")
        for view in values_of(dataset, "ViewCodeSequence")
        for modifier in values_of(view, "ViewModifierCodeSequence")
    }
    kinds = {kind for kind, codes in _UNFAMILIAR_MODIFIER_CODES.items() if modifiers.intersection(codes)}
    by_header = {
        "stereotactic": any(
            word in text_of(dataset, "ImageType") for word in ("STEREO", "PREFIRE", "POSTFIRE", "POSTBIOPSY")
        ),
        "synthetic 2D": _is_synthetic_2d(dataset),
        "implant": text_of(dataset, "BreastImplantPresent") == "YES",
        "magnification": (_magnification(dataset) or 1) >= _MAGNIFIED_VIEW,
    }
    kinds.update(kind for kind, present in by_header.items() if present)
    return sorted(kinds)


def read_study(dataset: Dataset) -> str | None:
    study = text_of(dataset, "StudyInstanceUID")
    return hashlib.sha256(study.encode(errors="replace")).hexdigest()[:16] if study else None


def _is_synthetic_2d(dataset: Dataset) -> bool:
    return "GENERATED_2D" in text_of(dataset, "ImageType")


def _magnification(dataset: Dataset) -> float | None:
    lowest, highest = _MAGNIFICATION_RANGE
    factors = numbers_of(dataset, "EstimatedRadiographicMagnificationFactor")
    return next((factor for factor in factors if lowest <= factor <= highest), None)


def _spacings(dataset: Dataset) -> Iterator[tuple[list[float], str]]:
    """Row and column spacings, the most trustworthy first."""
    stated, at_detector = numbers_of(dataset, "PixelSpacing"), numbers_of(dataset, "ImagerPixelSpacing")
    if text_of(dataset, "PixelSpacingCalibrationType"):
        yield stated, "calibrated PixelSpacing"
    if factor := _magnification(dataset):
        yield [mm / factor for mm in at_detector], f"ImagerPixelSpacing / magnification factor {factor:g}"
    yield at_detector, "ImagerPixelSpacing"
    yield stated, "PixelSpacing"
    yield numbers_of(dataset, "NominalScannedPixelSpacing"), "NominalScannedPixelSpacing"
