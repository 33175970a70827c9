"""Secondary Capture: the overlay, for viewers that read nothing else."""

import cv2
from highdicom import ReferencedImageSequence, sc
from pydicom import Dataset

from cad.analysis import Analysis
from cad.findings import DicomObject
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, Source
from cad.outputs.overlay import overlay


def secondary_capture(source: Source, analysis: Analysis) -> Dataset:
    picture = cv2.cvtColor(overlay(analysis, f"{RESEARCH_NOTE}. cad: "), cv2.COLOR_BGR2RGB)
    capture = sc.SCImage(
        picture,
        "RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        study_instance_uid=source.reference.StudyInstanceUID,
        # highdicom demands one, and takes no oblique directions.
        patient_orientation=("A", "F"),
        **source.new_series(DicomObject.SECONDARY_CAPTURE),
    )
    capture.PatientOrientation = source.orientation or []
    capture.SourceImageSequence = ReferencedImageSequence([source.reference])
    capture.DerivationDescription = f"The image, resized, with the marks of {ALGORITHM} {source.version}"
    capture.ImageComments = RESEARCH_NOTE
    return capture
