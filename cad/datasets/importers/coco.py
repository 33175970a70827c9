"""A COCO folder: JSON files of images, categories and annotations."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from cad.datasets.importers import naming
from cad.datasets.importers.records import BY_MODEL, Download, ImageRecord, Reader, box_around, worst_pathology
from cad.datasets.importers.run_lengths import run_length_mask
from cad.errors import CadError
from cad.findings import Box
from cad.images.polygons import mask_box


class CocoPart(BaseModel):
    # Some exporters write an id as 7 here and "7" there.
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class CocoImage(CocoPart):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None
    patient: str | None = None
    patient_id: str | None = None


class Category(CocoPart):
    id: str
    name: str


class RunLengths(CocoPart):
    size: tuple[int, int]  # height and width
    counts: list[int] | str


class Annotation(CocoPart):
    image_id: str
    category_id: str
    bbox: list[float] | None = None
    segmentation: list[list[float]] | list[float] | RunLengths | dict[str, None] | None = None
    score: float | None = None  # only a model's findings have one


class CocoFile(CocoPart):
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
            record = ImageRecord(str(name), "", annotated=set(annotated))
            record.source_splits = set(filter(None, [naming.split_of(download.relative(path))]))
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
    except (ValueError, RecursionError) as error:
        raise CadError(f"{path}: not valid JSON: {error}") from error


def _locate(name: Path, namesakes: list[Path], coco_file: Path, record: ImageRecord, download: Download) -> Path | None:
    """Beside the JSON, else the one file that the name, and then the split, single out."""
    if (coco_file.parent / name).is_file():
        return coco_file.parent / name
    by_path = [path for path in namesakes if path.parts[-len(name.parts) :] == name.parts]
    # Our own export names the images as they were given to the run, from outside its folder.
    outside = [folder / name for folder in (download.folder.parent, Path.cwd()) if (folder / name).is_file()]
    found = by_path or outside[:1] or namesakes
    if len(found) > 1:
        in_split = [path for path in found if naming.split_of(download.relative(path).parent) in record.source_splits]
        found = in_split or found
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
    stated = image.patient_id or image.patient
    record.patient = stated or naming.patient_of(path, download)
    if image.width and image.height and (image.width, image.height) != record.size:
        return record.drop(
            f"its labels are for {image.width}×{image.height} pixels, but it has {record.size[0]}×{record.size[1]}"
        )
    for annotation, kind, pathology in lesions:
        if kind != naming.IGNORE:
            _add_annotation(record, annotation, kind, pathology)
    record.label = worst_pathology(lesion.pathology for lesion in record.lesions)
    return record


def _add_annotation(record: ImageRecord, annotation: Annotation, kind: str, pathology: str) -> None:
    box, mask = _drawn(record, annotation)
    if annotation.bbox and len(annotation.bbox) == 4 and any(annotation.bbox):
        x, y, width, height = annotation.bbox
        box = Box(x, y, x + width, y + height)
    if box is None:
        record.drop_lesion(kind, "an annotation has neither a box nor an outline")
        return
    author = "" if annotation.score is None else BY_MODEL
    record.add_box(kind, box, mask, pathology=pathology, labelled_by=author, mask_by=author)


def _drawn(record: ImageRecord, annotation: Annotation) -> tuple[Box | None, np.ndarray | None]:
    """The box around the annotation's segmentation, and its mask."""
    drawn = annotation.segmentation
    if isinstance(drawn, RunLengths):
        try:
            if drawn.size[::-1] != record.size:
                raise ValueError("its run-length mask is for an image of another size")
            mask = run_length_mask(drawn.counts, *record.size)
        except ValueError as error:
            record.log.append(("dropped", f"a lesion's mask: {error}"))
            return None, None
        return mask_box(mask), mask
    if not isinstance(drawn, list) or not drawn:
        return None, None
    # A single polygon is sometimes written without the list around it.
    polygons: list[Any] = drawn if isinstance(drawn[0], list) else [drawn]
    outlines = [np.reshape(flat, (-1, 2)) for flat in polygons if len(flat) >= 6 and len(flat) % 2 == 0]
    return (box_around(np.concatenate(outlines)), record.mask_of(outlines)) if outlines else (None, None)
