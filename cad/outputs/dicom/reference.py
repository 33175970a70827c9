"""What the objects need of a source image's header, made fit to build on.

Real headers lack what highdicom demands and hold what it refuses. A reference is a small, clean data set that stands
in for one. It is kept beside the result, so that an exam's objects can be made when its inputs are gone.
"""

import copy
import io

import pydicom
from pydicom import Dataset, FileMetaDataset, config, uid
from pydicom.valuerep import DA, TM, validate_value

from cad.errors import CadError
from cad.findings import Stage
from cad.images.dicom_header import numbers_of, text_of, values_of
from cad.images.scan import Scan
from cad.outputs.dicom.display import display_steps
from cad.outputs.dicom.terms import code_item, view_modifiers

# Every object must have these, if only empty.
REQUIRED_IDENTITY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
IDENTITY = (
    *("SpecificCharacterSet", *REQUIRED_IDENTITY, "IssuerOfPatientID", "StudyDescription"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
PIXEL_FORMAT = ("Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "BitsStored", "PixelRepresentation")


def reference_to(header: Dataset, scan: Scan | None, stage: Stage) -> Dataset:
    """Raises CadError if the header lacks a UID.

    Args:
        header: The source's, as it was read.
        scan: The image as it was displayed, if it could be.
        stage: The command that made its result.
    """
    reference = Dataset()
    reference.file_meta = FileMetaDataset()
    reference.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    reference.SOPClassUID = _uid(header, "SOPClassUID") or uid.DigitalMammographyXRayImageStorageForPresentation
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        if not _uid(header, keyword):
            raise CadError(f"the header has no {keyword}, so nothing can refer to this image")
        setattr(reference, keyword, _uid(header, keyword))
    for keyword in (*IDENTITY, *PIXEL_FORMAT, "ContentDate", "ContentTime"):
        if _is_valid(header, keyword):
            reference[keyword] = copy.deepcopy(header[keyword])
    reference.InstanceNumber = int(min(max([1, *numbers_of(header, "InstanceNumber")]), 2**30))
    letters = text_of(header, "PatientOrientation").split()
    if len(letters) == 2 and set("".join(letters)) <= set("APRLHF"):
        reference.PatientOrientation = letters
    if "LOSSY" in text_of(header, "ImageType") or text_of(header, "LossyImageCompression") == "01":
        reference.LossyImageCompression = "01"
    reference.ViewModifierCodeSequence = [code_item(code) for code in view_modifiers(header)]
    reference.ProtocolName = stage.value
    if scan and text_of(header, "PhotometricInterpretation").startswith("MONOCHROME"):
        reference.update(display_steps(header, scan))
    return reference


def stage_of(reference: Dataset) -> Stage:
    return Stage(reference.ProtocolName)


def encoded(dataset: Dataset) -> bytes:
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def decoded(content: bytes) -> Dataset:
    return pydicom.dcmread(io.BytesIO(content))


def _is_valid(header: Dataset, keyword: str) -> bool:
    """False for an absent value, and for a date, time or sex that is none."""
    if not (values := values_of(header, keyword)):
        return False
    kind = header[keyword].VR
    if kind in ("DA", "TM"):
        try:
            validate_value(kind, str(values[0]), config.RAISE)
            (DA if kind == "DA" else TM)(str(values[0]))
        except ValueError:
            return False
    return keyword != "PatientSex" or values[0] in ("M", "F", "O")


def _uid(header: Dataset, keyword: str) -> str:
    in_meta = text_of(header.file_meta, f"MediaStorage{keyword}") if keyword.startswith("SOP") else ""
    return next(map(str, values_of(header, keyword)), in_meta)
