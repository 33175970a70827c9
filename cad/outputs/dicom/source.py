"""What an object is about, an image or an exam, and the identity that follows from it."""

import copy
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydicom import Dataset, uid

import cad
from cad.exams import Breast, Exam
from cad.findings import MAKER, DicomObject, Finding, Link, Mark, Result, Stage, Status
from cad.outputs.dicom.reference import IDENTITY, PIXEL_FORMAT, REQUIRED_IDENTITY, stage_of

ALGORITHM = "cad"
RESEARCH_NOTE = "For research use only"

_FIRST_SERIES_NUMBER = 9001
_HANGING_ORDER = [("R", "CC"), ("L", "CC"), ("R", "MLO"), ("L", "MLO")]
# What the objects say of an image. Paths, times and the file's encoding must not change a UID.
_SAID_OF_AN_IMAGE = ("status", "image", "assessment", "malignancy", "findings", "density", "focus")


@dataclass(frozen=True, eq=False)
class Source:
    """One image and its result."""

    reference: Dataset
    result: Result

    @property
    def version(self) -> str:
        return cad.__version__ + (f"+{self.result.model.sha256[:12]}" if self.result.model else "")

    @property
    def stage(self) -> Stage:
        return stage_of(self.reference)

    @property
    def is_analysed(self) -> bool:
        return self.result.status == Status.ANALYSED

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.result.side, self.result.view]))

    @property
    def number(self) -> int:
        """Its place in a series. Each view often has a series of its own, and so the instance number 1."""
        view = (self.result.side, self.result.view)
        if view in _HANGING_ORDER:
            return _HANGING_ORDER.index(view) + 1
        return len(_HANGING_ORDER) + self.reference.InstanceNumber

    @cached_property
    def stand_in(self) -> Dataset:
        """What highdicom gets. It is always a plain mammogram, since highdicom demands much of an enhanced image."""
        image = Dataset()
        image.file_meta = self.reference.file_meta
        image.Modality, image.SOPClassUID = "MG", uid.DigitalMammographyXRayImageStorageForPresentation
        for keyword in REQUIRED_IDENTITY:
            setattr(image, keyword, "")
        uids = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
        for keyword in (*uids, *PIXEL_FORMAT, "LossyImageCompression"):
            if keyword in self.reference:
                image[keyword] = self.reference[keyword]
        return image

    @cached_property
    def content(self) -> list[Any]:
        fields = self.result.to_dict()
        return [self.reference.SOPInstanceUID, self.version, self.stage, [fields[key] for key in _SAID_OF_AN_IMAGE]]

    def tracking_uid(self, finding: Finding | None) -> uid.UID:
        """By which all objects know one finding, or with None, the image's focus or its lack of findings."""
        place = finding and [finding.type, *map(float, finding.box)]
        return uid_from(self.reference.SOPInstanceUID, self.version, place)

    def identity(self, kind: DicomObject) -> dict[str, Any]:
        return _identity(self, kind, self.content, self.number)


@dataclass(frozen=True)
class ExamSource:
    """An exam, with those of its images that lie in one study."""

    exam: Exam
    by_place: dict[int, Source]  # by the place in the exam's images

    @cached_property
    def images(self) -> list[Source]:
        """In an order that does not depend on names or arrival, the analysed ones first."""
        return sorted(
            self.by_place.values(), key=lambda one: (not one.is_analysed, one.number, one.reference.SOPInstanceUID)
        )

    @property
    def analysed(self) -> list[Source]:
        return [source for source in self.images if source.is_analysed]

    @property
    def version(self) -> str:
        return self.images[0].version

    @property
    def links(self) -> list[Link]:
        return [link for link in self.exam.links if {link.cc.image, link.mlo.image} <= self.by_place.keys()]

    def at(self, mark: Mark) -> tuple[Source, Finding]:
        source = self.by_place[mark.image]
        return source, source.result.findings[mark.finding]

    def link_of(self, source: Source, finding: Finding) -> Link | None:
        return next((link for link in self.links if (source, finding) in map(self.at, (link.cc, link.mlo))), None)

    def identity(self, kind: DicomObject, sources: Sequence[Source]) -> dict[str, Any]:
        """For an object about `sources`, which are some or all of the images."""
        exam = self.exam
        parts: list[Exam | Breast] = [exam, *exam.breasts]
        verdicts = [[part.assessment, part.malignancy, part.complete, part.note] for part in parts]
        return _identity(self.images[0], kind, [verdicts, exam.density, [source.content for source in sources]], 1)


def uid_from(*seed: object) -> uid.UID:
    """The same for the same seed, so that a second run adds no duplicates to a PACS."""
    digest = hashlib.sha256(json.dumps(seed, default=float).encode()).digest()
    return uid.UID(f"2.25.{int.from_bytes(digest[:16])}")


def join_study(new: Dataset, sources: Sequence[Source]) -> None:
    """Gives a finished object the patient and study of its sources, and their true SOP classes."""
    for keyword in IDENTITY:
        if keyword in sources[0].reference:
            new[keyword] = copy.deepcopy(sources[0].reference[keyword])
    classes = {one.reference.SOPInstanceUID: one.reference.SOPClassUID for one in sources}
    if any(one.reference.SOPClassUID != one.stand_in.SOPClassUID for one in sources):
        for item in (item for element in new.iterall() if element.VR == "SQ" for item in element.value):
            if item.get("ReferencedSOPInstanceUID") in classes:
                item.ReferencedSOPClassUID = classes[item.ReferencedSOPInstanceUID]


def _identity(source: Source, kind: DicomObject, content: list[Any], number: int) -> dict[str, Any]:
    """The arguments that all of highdicom's objects share. A series has one maker, so other weights start another."""
    return {
        "series_instance_uid": uid_from(source.reference.StudyInstanceUID, source.version, kind),
        "series_number": _FIRST_SERIES_NUMBER + list(DicomObject).index(kind),
        "series_description": f"cad {kind.removeprefix('cad-')} - research only",
        "sop_instance_uid": uid_from(content, kind),
        "instance_number": number,
        "manufacturer": MAKER,
        "manufacturer_model_name": ALGORITHM,
        "software_versions": source.version,
        "device_serial_number": "none",
        "content_qualification": "RESEARCH",
    }
