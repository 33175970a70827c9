"""Builds the chosen objects for one image."""

import io
import warnings
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from pydicom import Dataset

from cad.analysis import Analysis
from cad.errors import CadError
from cad.findings import DicomObject, Stage, Status
from cad.images.dicom import read_header
from cad.images.read import is_dicom_file
from cad.outputs.dicom.cad_sr import cad_sr
from cad.outputs.dicom.measurements import measurement_report
from cad.outputs.dicom.presentation_state import presentation_state
from cad.outputs.dicom.secondary_capture import secondary_capture
from cad.outputs.dicom.segmentation import segmentation
from cad.outputs.dicom.source import Source


def dicom_files(
    analysis: Analysis, path: Path, stage: Stage, kinds: Collection[DicomObject]
) -> tuple[dict[DicomObject, bytes], list[str]]:
    """The files, and a warning for what this input cannot give."""
    result, scan = analysis.result, analysis.scan
    if not is_dicom_file(path):
        return {}, ["no DICOM output: the input is no DICOM file, so there is no study to join"]
    files, problems = {}, []
    # The libraries' warnings quote header values, and those may identify the patient.
    with warnings.catch_warnings(action="ignore"):
        try:
            source = Source.of(read_header(path), result)
        except Exception as error:  # a damaged header can make the parser raise anything
            return {}, [f"no DICOM output: {_cause(error)}"]
        builders: dict[DicomObject, Callable[[], Dataset]] = {DicomObject.CAD_SR: partial(cad_sr, source, stage)}
        # Only the CAD report can say that the analysis failed. The others would read as normal.
        if scan and result.status == Status.ANALYSED:
            builders |= {
                DicomObject.MEASUREMENTS: partial(measurement_report, source),
                DicomObject.SEGMENTATION: partial(segmentation, source),
                DicomObject.PRESENTATION_STATE: partial(presentation_state, source, scan),
                DicomObject.SECONDARY_CAPTURE: partial(secondary_capture, source, analysis),
            }
        for kind in (kind for kind in builders if kind in kinds):
            try:
                files[kind] = _encoded(source, builders[kind]())
            except Exception as error:  # one odd header must not cost the image its other outputs
                problems.append(f"no DICOM {kind}: {_cause(error)}")
    return files, problems


def _encoded(source: Source, dataset: Dataset) -> bytes:
    source.join_study(dataset)
    if dataset.Modality not in ("SR", "SEG"):
        dataset.BodyPartExamined = "BREAST"
        dataset.Laterality = source.result.image.side if source.result.image else None
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, CadError) else f"the header cannot be used ({type(error).__name__})"
