"""Secondary Capture of one image: the overlay, for viewers that read nothing else."""

import cv2
from highdicom import ReferencedImageSequence, sc
from pydicom import Dataset

from cad.analysis import Analysis
from cad.findings import DicomObject
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, Source
from cad.outputs.overlay import overlay


def secondary_capture(source: Source, analysis: Analysis) -> Dataset:
    picture = cv2.cvtColor(overlay(analysis, f"{RESEARCH_NOTE}. This image alone: "), cv2.COLOR_BGR2RGB)
    capture = sc.SCImage(
        picture,
        "RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        study_instance_uid=source.reference.StudyInstanceUID,
        # highdicom demands one, and takes no oblique directions.
        patient_orientation=("A", "F"),
        **source.identity(DicomObject.SECONDARY_CAPTURE),
    )
    capture.PatientOrientation = source.reference.get("PatientOrientation", [])
    capture.SourceImageSequence = ReferencedImageSequence([source.stand_in])
    capture.DerivationDescription = f"The image, resized, with the marks of {ALGORITHM} {source.version}"
    # The series holds both breasts, so the side belongs to the image.
    capture.BodyPartExamined, capture.ImageLaterality = "BREAST", source.result.side or ""
    capture.ImageComments = RESEARCH_NOTE
    return capture
