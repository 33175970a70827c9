"""The source image's header, made fit to build on, and what every object takes from it."""

import copy
import hashlib
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset, FileMetaDataset, config, uid
from pydicom.valuerep import DA, TM, validate_value

import cad
from cad.errors import CadError
from cad.findings import MAKER, DicomObject, Result
from cad.images.dicom_header import numbers_of, text_of, values_of

ALGORITHM = "cad"
RESEARCH_NOTE = "For research use only"

# Every object must have these, if only empty.
_IDENTITY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_IDENTITY_IF_GIVEN = (
    *("SpecificCharacterSet", "IssuerOfPatientID", "StudyDescription"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
_PIXEL_FORMAT = ("Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "BitsStored")
_FIRST_SERIES_NUMBER = 9001


@dataclass(frozen=True)
class Source:
    header: Dataset  # as it was read
    # What highdicom gets: real headers lack what it demands and hold what it refuses.
    reference: Dataset
    result: Result

    @classmethod
    def of(cls, header: Dataset, result: Result) -> "Source":
        reference = Dataset()
        reference.file_meta = FileMetaDataset()
        reference.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        reference.Modality = "MG"
        for keyword in (*_IDENTITY, *_PIXEL_FORMAT):
            setattr(reference, keyword, header.get(keyword) if keyword in _PIXEL_FORMAT else "")
        reference.SOPClassUID = _uid(header, "SOPClassUID") or uid.DigitalMammographyXRayImageStorageForPresentation
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
            if not _uid(header, keyword):
                raise CadError(f"the header has no {keyword}, so nothing can refer to this image")
            setattr(reference, keyword, _uid(header, keyword))
        if "LOSSY" in text_of(header, "ImageType") or text_of(header, "LossyImageCompression") == "01":
            reference.LossyImageCompression = "01"
        return cls(header, reference, result)

    @property
    def version(self) -> str:
        return cad.__version__ + (f"+{self.result.model.sha256[:12]}" if self.result.model else "")

    @property
    def orientation(self) -> list[str] | None:
        letters = text_of(self.header, "PatientOrientation").split()
        return letters if len(letters) == 2 and set("".join(letters)) <= set("APRLHF") else None

    def uid_for(self, *purpose: object) -> uid.UID:
        """The same for the same result, so that a second run adds no duplicates to a PACS."""
        outcome = {**self.result.to_dict(), "source": None}
        seed = repr((self.reference.SOPInstanceUID, self.version, outcome, purpose))
        return uid.UID(f"2.25.{int.from_bytes(hashlib.sha256(seed.encode()).digest()[:16])}")

    def new_series(self, kind: DicomObject) -> dict[str, Any]:
        """The arguments that all of highdicom's objects share."""
        image = self.result.image
        view = [image.side, image.view] if image else []
        return {
            "series_instance_uid": self.uid_for(kind, "series"),
            "series_number": _FIRST_SERIES_NUMBER + list(DicomObject).index(kind),
            "series_description": " ".join(filter(None, ["cad", kind.removeprefix("cad-"), *view, "- research only"])),
            "sop_instance_uid": self.uid_for(kind),
            "instance_number": int(min(max([1, *numbers_of(self.header, "InstanceNumber")]), 2**31 - 1)),
            "manufacturer": MAKER,
            "manufacturer_model_name": ALGORITHM,
            "software_versions": self.version,
            "device_serial_number": "none",
            "content_qualification": "RESEARCH",
        }

    def join_study(self, new: Dataset) -> None:
        for keyword in (*_IDENTITY, *_IDENTITY_IF_GIVEN):
            if self.valid(keyword):
                new[keyword] = copy.deepcopy(self.header[keyword])

    def valid(self, keyword: str) -> Any:
        """The source's value, or None for an absent one, or a date, time or sex that is none."""
        if not (values := values_of(self.header, keyword)):
            return None
        kind = self.header[keyword].VR
        if kind in ("DA", "TM"):
            try:
                validate_value(kind, str(values[0]), config.RAISE)
                (DA if kind == "DA" else TM)(str(values[0]))
            except ValueError:
                return None
        return None if keyword == "PatientSex" and values[0] not in ("M", "F", "O") else values[0]


def _uid(header: Dataset, keyword: str) -> str:
    in_meta = text_of(header.file_meta, f"MediaStorage{keyword}") if keyword.startswith("SOP") else ""
    return next(map(str, values_of(header, keyword)), in_meta)
