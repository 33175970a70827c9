"""A COCO folder: JSON files of images, categories and annotations."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from cad.datasets.importers import naming
from cad.datasets.importers.records import Download, ImageRecord, Reader, worst_pathology
from cad.errors import CadError
from cad.findings import Box


class CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None
    patient: int | str | None = None
    patient_id: int | str | None = None


class Category(BaseModel):
    id: int | str
    name: str


class Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    segmentation: list[list[float]] | dict[str, Any] | None = None


class CocoFile(BaseModel):
    images: list[CocoImage]
    categories: list[Category]
    annotations: list[Annotation]


def list_images(download: Download) -> list[Reader]:
    files = {path: coco for path in download.with_suffix(".json") if (coco := _read_file(path))}
    if not files:
        raise CadError(f"{download.folder}: no COCO file here; expected JSON with images, categories and annotations")
    by_name = defaultdict(list)
    for path in download.images:
        by_name[path.name].append(path)
    used = {(path, one.category_id) for path, coco in files.items() for one in coco.annotations}
    # Exporters add a parent category that nothing uses, and its name can be anything.
    classes = {
        (path, category.id): naming.lesion_class(category.name, download)
        for path, coco in files.items()
        for category in coco.categories
        if (path, category.id) in used or category.name.lower() in ("mass", "calcification", "distortion")
    }
    annotated = naming.annotated_types(classes.values())

    readers: list[Reader] = []
    for path, coco in files.items():
        lesions = defaultdict(list)
        for annotation in coco.annotations:
            if (path, annotation.category_id) not in classes:
                raise CadError(f"{path}: an annotation has the category {annotation.category_id}, which is not listed")
            lesions[annotation.image_id].append((annotation, *classes[path, annotation.category_id]))
        for image in coco.images:
            name = Path(image.file_name.replace("\\", "/"))
            record = ImageRecord(
                str(name), "", split=naming.split_of(path.relative_to(download.folder)), annotated=set(annotated)
            )
            found = _locate(name, by_name[name.name], path, record, download)
            readers.append(partial(_read_image, record, found, image, lesions.pop(image.id, []), download))
        readers += [
            partial(ImageRecord(f"{path.name}, image {number}", "").drop, "it is annotated but not listed")
            for number in lesions
        ]
    return readers


def _read_file(path: Path) -> CocoFile | None:
    try:
        content = json.loads(path.read_bytes())
        return CocoFile.model_validate(content) if isinstance(content, dict) and "annotations" in content else None
    except ValidationError as error:
        problem = error.errors()[0]
        raise CadError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
    except ValueError as error:
        raise CadError(f"{path}: not valid JSON: {error}") from error


def _locate(name: Path, namesakes: list[Path], coco_file: Path, record: ImageRecord, download: Download) -> Path | None:
    """Beside the JSON, else the one file that the name, and then the split, single out."""
    if coco_file.parent / name in namesakes:
        return coco_file.parent / name
    found = [path for path in namesakes if path.parts[-len(name.parts) :] == name.parts] or namesakes
    if len(found) > 1:
        found = [
            path for path in found if naming.split_of(path.relative_to(download.folder).parent) == record.split
        ] or found
    if len(found) > 1:
        raise CadError(f"{coco_file}: '{name}' fits {len(found)} files; give more of its path")
    return found[0] if found else None


def _read_image(
    record: ImageRecord,
    path: Path | None,
    image: CocoImage,
    lesions: list[tuple[Annotation, str, str]],
    download: Download,
) -> ImageRecord:
    if not record.locate(path) or path is None:
        return record
    stated = image.patient if image.patient_id is None else image.patient_id
    record.patient = naming.patient_of(path, download) if stated is None else str(stated)
    if image.width and image.height and (image.width, image.height) != record.size:
        return record.drop(
            f"its labels are for {image.width}×{image.height} pixels, but it has {record.size[0]}×{record.size[1]}"
        )
    for annotation, kind, pathology in lesions:
        if kind == naming.IGNORE:
            continue
        x, y, width, height = annotation.bbox
        outlines = []
        if isinstance(annotation.segmentation, list):
            outlines = [
                np.reshape(flat, (-1, 2)) for flat in annotation.segmentation if len(flat) >= 6 and len(flat) % 2 == 0
            ]
        elif annotation.segmentation:
            record.log.append(("dropped", "a run-length mask is not read; its box is kept"))
        record.add_box(kind, Box(x, y, x + width, y + height), pathology, outlines)
    record.label = worst_pathology(lesion.pathology for lesion in record.lesions)
    return record
