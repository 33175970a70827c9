"""The files that need an image's pixels. Its JSON does not, and is written from the store."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2

from cad.analysis import Analysis
from cad.exams import shows_a_breast
from cad.files import STATE_FOLDER
from cad.findings import DicomObject, Format, Result, Stage, Status
from cad.images.polygons import mask_png, polygon_mask
from cad.outputs.overlay import overlay
from cad.outputs.report.pictures import Pictures, report_pictures

# What an exam's DICOM objects need of each image's header. It names the patient, as they do.
REFERENCE_FOLDER = f"{STATE_FOLDER}/references"


class Rendered(NamedTuple):
    result: Result  # with a warning for each format that this input cannot give
    files: dict[str, bytes]  # by their entry in `StoredFile.outputs`
    pictures: Pictures | None


def render(
    analysis: Analysis,
    path: Path,
    stage: Stage,
    formats: Collection[Format],
    dicom_objects: Collection[DicomObject],
    key: str,
) -> Rendered:
    """`key` names the report's pictures and the reference."""
    result, scan = analysis.result, analysis.scan
    files: dict[str, bytes] = {}
    pictures = None
    is_analysed = result.status == Status.ANALYSED
    # The overlay takes as long as all the other pictures.
    with ThreadPoolExecutor(1) as beside:
        drawn = beside.submit(_overlay_png, analysis) if is_analysed and Format.OVERLAY in formats else None
        if scan and Format.HTML in formats:
            pictures, files = report_pictures(analysis, key)
        if scan and is_analysed and Format.MASKS in formats:
            files |= {
                f".mask-{number}.png": mask_png(polygon_mask(finding.outline, *scan.pixels.shape[::-1]))
                for number, finding in enumerate(result.findings, 1)
                if finding.outline
            }
    if drawn:
        files[".overlay.png"] = drawn.result()
    if dicom_objects and shows_a_breast(result):
        # highdicom takes most of a second to import.
        from cad.outputs.dicom.objects import REFERENCE, image_objects

        objects, warnings = image_objects(analysis, path, stage, dicom_objects)
        files |= {f"{REFERENCE_FOLDER}/{key}" if name == REFERENCE else name: one for name, one in objects.items()}
        result = replace(result, warnings=(*result.warnings, *warnings))
    return Rendered(result, files, pictures)


def _overlay_png(analysis: Analysis) -> bytes:
    return cv2.imencode(".png", overlay(analysis))[1].tobytes()
