"""The files that one image gets."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2

from cad.analysis import Analysis
from cad.findings import DicomObject, Format, Result, Stage, Status
from cad.images.polygons import mask_png, polygon_mask
from cad.outputs.overlay import overlay
from cad.outputs.report.pictures import Pictures, report_pictures


class Rendered(NamedTuple):
    result: Result  # with a warning for each format that this input cannot give
    files: dict[str, bytes]  # by the ending that follows the input's name; the report's pictures by their path
    pictures: Pictures | None


def render(
    analysis: Analysis,
    path: Path,
    stage: Stage,
    formats: Collection[Format],
    dicom_objects: Collection[DicomObject],
    key: str,
) -> Rendered:
    """`key` names the report's pictures."""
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
    if dicom_objects and result.status != Status.SKIPPED:
        # highdicom takes most of a second to import.
        from cad.outputs.dicom.objects import dicom_files

        objects, warnings = dicom_files(analysis, path, stage, dicom_objects)
        files |= {f".{kind}.dcm": content for kind, content in objects.items()}
        result = replace(result, warnings=(*result.warnings, *warnings))
    if Format.JSON in formats:
        files[".json"] = f"{result.to_json()}\n".encode()
    return Rendered(result, files, pictures)


def _overlay_png(analysis: Analysis) -> bytes:
    return cv2.imencode(".png", overlay(analysis))[1].tobytes()
