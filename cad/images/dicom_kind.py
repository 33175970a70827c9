"""What kind of image a DICOM header announces. Messages hold only words from this file, never the header's own."""

import re

from pydicom import Dataset, uid

from cad.errors import ImageError, OtherForm, WrongKind
from cad.findings import MAKER
from cad.images.dicom_file import DAMAGED
from cad.images.dicom_header import holder_of, magnification, numbers_of, text_of, values_of

# Scanned film and computed radiography come under the general X-ray modalities.
_MODALITIES = {"", "MG", "RG", "CR", "DX", "OT", "SC", "DF"}
_OTHER_MODALITIES = {"CT", "MR", "US", "PT", "NM", "XA", "RF", "SM", "ES", "XC", "SR", "PR", "KO", "SEG", "DOC"}
_OTHER_BODY_PARTS = {"ABDOMEN", "CSPINE", "FOOT", "HAND", "HEAD", "HIP", "KNEE", "LSPINE", "PELVIS", "SKULL"}
_FOR_PROCESSING = {
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
    uid.BreastProjectionXRayImageStorageForProcessing,
}
_TOMOSYNTHESIS = {uid.BreastTomosynthesisImageStorage, uid.BreastProjectionXRayImageStorageForPresentation}

# Values of ImageType: those of PS3.3 C.8.11.7.1.4, and vendors' older ones.
_TOMOSYNTHESIS_TYPES = {"TOMO_PROJ", "PROJECTION", "TOMOSYNTHESIS", "VOLUME"}
_CONTRAST_TYPES = {"SUBTRACTION", "ADDITION", "RECOMBINED", "HIGH_ENERGY"}
_UNFAMILIAR_TYPES = {
    "stereotactic": ("STEREO", "PREFIRE", "POSTFIRE", "POSTBIOPSY"),
    "post-marker": ("POSTMARKER",),
    "scout": ("SCOUT",),
    "contrast-enhanced": ("POST_CONTRAST",),
    "synthetic 2D": ("GENERATED_2D",),
}
# Each concept has a SNOMED CT code and an older SRT one.
_SPECIMEN_CODES = {"127457009", "G-8310"}
_UNFAMILIAR_MODIFIER_CODES = {
    "spot compression": ("399055006", "R-102D7"),
    "magnification": ("399163009", "R-102D6"),
    "implant": ("399209000", "R-102D5"),
}
_MAGNIFIED_VIEW = 1.4


def check_kind(dataset: Dataset, any_modality: bool) -> None:
    """Raises for an object that is not analysed. It needs the header only."""
    if text_of(dataset, "Manufacturer") == MAKER.upper():
        raise WrongKind("a DICOM object that cad wrote")
    if not any_modality:
        _check_modality(dataset)
    if (body_part := text_of(dataset, "BodyPartExamined")) in _OTHER_BODY_PARTS:
        raise WrongKind(f"an image of the body part {body_part}, not a mammogram")
    if _is_specimen(dataset):
        raise WrongKind("an image of a tissue specimen, not a mammogram")
    _check_form(dataset)


def check_has_pixels(dataset: Dataset) -> None:
    if "PixelData" in dataset:
        return
    sop_class = _sop_class(dataset)
    is_known = sop_class.name != sop_class
    is_whole = is_known or (sop_class.is_valid and "SOPInstanceUID" in dataset)
    if "Rows" in dataset or "Image Storage" in sop_class.name or not is_whole:
        raise ImageError("the DICOM image has no pixel data: the file is damaged, truncated or only a header")
    raise WrongKind(f"a DICOM object without pixels ({sop_class.name if is_known else 'of a private class'})")


def unfamiliar_views(dataset: Dataset) -> list[str]:
    """The ways in which the view is unlike the training images."""
    modifiers = {
        text_of(modifier, "CodeValue")
        for view in values_of(dataset, "ViewCodeSequence")
        for modifier in values_of(view, "ViewModifierCodeSequence")
    }
    kinds = {kind for kind, codes in _UNFAMILIAR_MODIFIER_CODES.items() if modifiers.intersection(codes)}
    image_type = " ".join(_image_type(dataset))
    kinds.update(kind for kind, words in _UNFAMILIAR_TYPES.items() if any(word in image_type for word in words))
    if text_of(dataset, "BreastImplantPresent") == "YES":
        kinds.add("implant")
    if (magnification(dataset) or 1) >= _MAGNIFIED_VIEW:
        kinds.add("magnification")
    return sorted(kinds)


def _check_modality(dataset: Dataset) -> None:
    modality = text_of(dataset, "Modality")
    if modality in _MODALITIES:
        return
    if modality in _OTHER_MODALITIES:
        raise WrongKind(f"modality {modality}, not a mammogram")
    if "Mammography" in _sop_class(dataset).name or not re.fullmatch(r"[A-Z0-9_ ]{1,16}", modality):
        raise ImageError(f"{DAMAGED}: its Modality is not valid")
    raise WrongKind("another modality, not a mammogram")


def _check_form(dataset: Dataset) -> None:
    sop_class, image_type = _sop_class(dataset), _image_type(dataset)
    if text_of(dataset, "PresentationIntentType") == "FOR PROCESSING" or sop_class in _FOR_PROCESSING:
        raise OtherForm("a raw FOR PROCESSING image; use its FOR PRESENTATION twin")
    if max(numbers_of(dataset, "NumberOfFrames"), default=1) > 1:
        raise OtherForm("several frames, as of tomosynthesis or a cine loop; only 2D images are analysed")
    if (sop_class in _TOMOSYNTHESIS or image_type & _TOMOSYNTHESIS_TYPES) and "GENERATED_2D" not in image_type:
        raise OtherForm("a tomosynthesis projection or slice; only 2D mammograms are analysed")
    if image_type & _CONTRAST_TYPES:
        raise OtherForm("a contrast subtraction or high-energy image; use its low-energy twin")


def _is_specimen(dataset: Dataset) -> bool:
    codes = {text_of(view, "CodeValue") for view in values_of(dataset, "ViewCodeSequence")}
    words = {*_image_type(dataset), text_of(dataset, "ViewPosition"), text_of(dataset, "BodyPartExamined")}
    return bool(codes & _SPECIMEN_CODES) or "SPECIMEN" in words


def _image_type(dataset: Dataset) -> set[str]:
    return {*text_of(dataset, "ImageType").split(), *text_of(holder_of(dataset, "FrameType"), "FrameType").split()}


def _sop_class(dataset: Dataset) -> uid.UID:
    return uid.UID(text_of(dataset, "SOPClassUID") or text_of(dataset.file_meta, "MediaStorageSOPClassUID"))
