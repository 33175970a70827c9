"""A YOLO folder: a text file per image, with a box or an outline on each line, in shares of the image."""

from functools import partial
from pathlib import Path

import numpy as np
import yaml

from cad.datasets.importers import naming
from cad.datasets.importers.records import Download, ImageRecord, Reader, worst_pathology
from cad.errors import CadError, first_line
from cad.findings import Box

Classes = dict[str, tuple[str, str]]

_MAX_SHARE = 1.5  # a box may overhang its image, but a larger value is in pixels


def list_images(download: Download) -> list[Reader]:
    classes = {number: naming.lesion_class(name, download) for number, name in _class_names(download).items()}
    in_image_folders = [path for path in download.images if "images" in path.relative_to(download.folder).parts]
    images = {path: _label_file(path, download) for path in in_image_folders or download.images}
    if not any(label.exists() for label in images.values()):
        raise CadError(f"{download.folder}: no YOLO labels here; expected labels/NAME.txt for images/NAME.png")
    return [partial(_read_image, path, label, classes, download) for path, label in images.items()]


def _class_names(download: Download) -> dict[str, str]:
    for path in download.with_suffix(".yaml", ".yml"):
        try:
            settings = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise CadError(f"{path}: not valid YAML: {first_line(error)}") from error
        if isinstance(settings, dict) and isinstance(names := settings.get("names"), list | dict):
            return {
                str(number): str(name)
                for number, name in (names.items() if isinstance(names, dict) else enumerate(names))
            }
    for path in download.files:
        if path.name.lower() in ("classes.txt", "obj.names"):
            lines = path.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
            return {str(number): name.strip() for number, name in enumerate(lines)}
    if download.classes:
        return {number: number for number in download.classes}
    raise CadError(f"{download.folder}: no data.yaml or classes.txt names the classes; or say --class 0=mass")


def _label_file(image: Path, download: Download) -> Path:
    parts = ["labels" if part == "images" else part for part in image.relative_to(download.folder).parts]
    mirrored = download.folder.joinpath(*parts).with_suffix(".txt")
    return mirrored if mirrored.exists() else image.with_suffix(".txt")


def _read_image(path: Path, label: Path, classes: Classes, download: Download) -> ImageRecord:
    relative = path.relative_to(download.folder)
    record = ImageRecord(str(relative), naming.patient_of(path, download), split=naming.split_of(relative.parent))
    record.annotated = naming.annotated_types(classes.values())
    if not record.locate(path):
        return record
    if not label.exists():
        record.repaired("it has no label file, which in YOLO means no lesion")
        return record
    for number, line in enumerate(label.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            class_number, *cells = line.split()
            kind, pathology = classes[class_number.removesuffix(".0")]
            shares = np.array(cells, np.float64).reshape(-1, 2)
        except (KeyError, ValueError):
            shares = np.empty((0, 2))
        if len(shares) < 2 or not (np.abs(shares) <= _MAX_SHARE).all():
            return record.drop(
                f"{label}, line {number}: expected a known class, then a box or outline in shares of the image"
            )
        points = shares * record.size
        if kind == naming.IGNORE:
            continue
        if len(points) == 2:
            centre, size = points
            record.add_box(kind, Box(*(centre - size / 2), *(centre + size / 2)), pathology)
        else:
            record.add_outline(kind, points, pathology)
    record.label = worst_pathology(lesion.pathology for lesion in record.lesions)
    return record
