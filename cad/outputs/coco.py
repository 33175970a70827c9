"""A run's findings as one COCO file."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import cad
from cad.files import text_file
from cad.findings import Finding, LesionType, Result, Status
from cad.stages.roi import box_corners

_CATEGORY_IDS = {kind: number for number, kind in enumerate(LesionType, 1)}


@contextmanager
def coco_file(path: Path) -> Iterator[Callable[[Result], None]]:
    """Yields a function that adds a result. In COCO an image without annotations is normal, so the rest stand apart."""
    images: list[dict[str, Any]] = []
    not_analysed = []
    annotation_ids = count(1)

    def add(result: Result) -> None:
        if result.status != Status.ANALYSED or result.image is None:
            not_analysed.append({"file_name": result.source, "status": result.status, "reason": result.reason})
            return
        size = {"width": result.image.width, "height": result.image.height}
        verdict = {"assessment": result.assessment, "malignancy": result.malignancy}
        images.append({"id": len(images) + 1, "file_name": result.source, **size, **verdict})
        for finding, number in zip(result.findings, annotation_ids, strict=False):
            file.write("," * (number > 1) + json.dumps({"id": number, "image_id": len(images), **_fields(finding)}))

    with text_file(path) as file:
        file.write('{"annotations": [')
        yield add
        rest = {
            "images": images,
            "categories": [{"id": number, "name": kind} for kind, number in _CATEGORY_IDS.items()],
            "info": {"description": "Findings of cad, for research", "version": cad.__version__},
            "not_analysed": not_analysed,
        }
        file.write(f"], {json.dumps(rest).removeprefix('{')}\n")


def _fields(finding: Finding) -> dict[str, Any]:
    box, polygon = finding.box, finding.outline or box_corners(finding.box)
    return {
        "category_id": _CATEGORY_IDS[finding.type],
        "bbox": [box.x0, box.y0, round(box.width, 3), round(box.height, 3)],
        "segmentation": [[value for point in polygon for value in point]],
        "area": round(cv2.contourArea(np.array(polygon, np.float32)), 1),
        "iscrowd": 0,
        "score": 1.0 if finding.confidence is None else finding.confidence,
        "diameter_mm": finding.diameter_mm,
        "malignancy": finding.malignancy,
        "diagnosis": finding.diagnosis,
    }
