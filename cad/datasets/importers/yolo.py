"""A YOLO folder: a text file per image, with a box or an outline on each line, in shares of the image."""

from functools import partial
from pathlib import Path

import numpy as np

from cad.datasets.importers import naming
from cad.datasets.importers.records import Download, ImageRecord, Reader, read_lines, worst_pathology
from cad.datasets.importers.yolo_settings import YoloSettings, read_settings
from cad.errors import CadError
from cad.findings import Box, Split

Classes = dict[str, tuple[str, str]]

_MAX_SHARE = 1.5  # a box may overhang its image, but a larger value is in pixels
_IMAGE_FOLDERS = ("images", "jpegimages")


def list_images(download: Download) -> list[Reader]:
    settings = read_settings(download)
    classes = {number: naming.lesion_class(name, download) for number, name in settings.class_names.items()}
    splits, unlisted = _splits(settings, download)
    labels = {image: _label_file(image) for image in splits}
    labelled_splits = {splits[image] for image, label in labels.items() if label}
    if not labelled_splits:
        raise CadError(f"{download.folder}: no YOLO labels here; expected labels/NAME.txt for images/NAME.png")

    def read(image: Path) -> ImageRecord:
        record = ImageRecord(str(download.relative(image)), naming.patient_of(image, download))
        record.source_splits = set(filter(None, [splits[image]]))
        record.annotated = naming.annotated_types(classes.values())
        if not record.locate(image):
            return record
        if label := labels[image]:
            return _read_labels(record, label, classes, settings.has_keypoints)
        if splits[image] in labelled_splits:
            record.repaired("it has no label file, which in YOLO means no lesion")
        else:
            record.annotated = set()
            record.repaired("no image of its split has a label file, so it does not count as annotated")
        return record

    left_out = [(name, "it is listed, but is not in the download") for name in settings.missing]
    left_out += [(str(download.relative(image)), "the settings list it in no split") for image in unlisted]
    dropped: list[Reader] = [partial(ImageRecord(name, "").drop, why) for name, why in left_out]
    return [*(partial(read, image) for image in sorted(splits)), *dropped]


def _splits(settings: YoloSettings, download: Download) -> tuple[dict[Path, Split | None], list[Path]]:
    """The images to import, and those that the settings leave out. Folder names stand in for what they do not say."""
    in_image_folders = [path for path in download.images if _image_folder(download.relative(path))]
    splits: dict[Path, Split | None] = dict(settings.splits)
    listed_splits, unlisted = set(settings.splits.values()), []
    for image in in_image_folders or download.images:
        if image in splits:
            continue
        by_folder = naming.split_of(download.relative(image).parent)
        if listed_splits and (by_folder is None or by_folder in listed_splits):
            unlisted.append(image)
        else:
            splits[image] = by_folder
    return splits, unlisted


def _image_folder(image: Path) -> Path | None:
    return next((folder for folder in image.parents if folder.name.lower() in _IMAGE_FOLDERS), None)


def _label_file(image: Path) -> Path | None:
    """Where ultralytics looks: `labels` in place of the last `images` of the path. Else beside the image."""
    places = [image]
    if folder := _image_folder(image):
        places[:0] = [folder.with_name(name) / image.relative_to(folder) for name in ("labels", "Labels")]
    return next((place.with_suffix(".txt") for place in places if place.with_suffix(".txt").is_file()), None)


def _read_labels(record: ImageRecord, label: Path, classes: Classes, has_keypoints: bool) -> ImageRecord:
    # A repeated line is one lesion.
    for line in dict.fromkeys(filter(None, read_lines(label))):
        try:
            class_number, *cells = line.split()
            kind, pathology = classes[class_number.removesuffix(".0")]
            shares = np.array(cells[:4] if has_keypoints else cells, np.float64).reshape(-1, 2)
        except (KeyError, ValueError):
            shares = np.empty((0, 2))
        if len(shares) < 2 or not (np.abs(shares) <= _MAX_SHARE).all():
            return record.drop(
                f"{label}, '{line[:40]}': expected a known class, then a box or outline in shares of the image"
            )
        points = shares * record.size
        if kind == naming.IGNORE:
            continue
        if len(points) == 2:
            centre, size = points
            record.add_box(kind, Box(*(centre - size / 2), *(centre + size / 2)), pathology=pathology)
        else:
            record.add_outline(kind, points, pathology=pathology)
    record.label = worst_pathology(lesion.pathology for lesion in record.lesions)
    return record
