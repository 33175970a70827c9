"""mini-MIAS: images named mdb001 to mdb322, and a text table of circles."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from cad.datasets.importers.records import ASYMMETRY, Download, ImageRecord, Reader, worst_pathology
from cad.errors import CadError
from cad.findings import Box, LesionType

_PIXEL_MM = 0.2
_SIDE = 1024  # of the images that the table's coordinates refer to
_ROW = re.compile(r"^\W*mdb(\d{3})\W+[FGD]\W+(NORM|CIRC|SPIC|MISC|ARCH|ASYM|CALC)\b(.*)$", re.MULTILINE | re.IGNORECASE)
_KINDS = {"ARCH": LesionType.DISTORTION, "ASYM": ASYMMETRY, "CALC": LesionType.CALCIFICATION}
_PATHOLOGIES = {"B": "benign", "M": "malignant"}


def patient_of(image_number: int) -> str:
    """An odd image and the next one are the two breasts of one woman."""
    return f"mias{(image_number + 1) // 2:03d}"


def list_images(download: Download) -> list[Reader]:
    texts = [
        path.read_text(encoding="latin-1") for path in download.files if path.suffix.lower() in (".txt", ".csv", "")
    ]
    rows = defaultdict(list)
    for number, kind, rest in max(map(_ROW.findall, texts), key=len, default=[]):
        rows[number].append((kind.upper(), re.findall(r"[\w.]+", rest.upper())))
    if not rows:
        raise CadError(f"{download.folder}: no MIAS truth table here; expected rows like 'mdb001 G CIRC B 535 425 197'")
    images = {path.stem.lower(): path for path in download.images}
    return [partial(_read_image, number, found, images.get(f"mdb{number}")) for number, found in rows.items()]


def _read_image(number: str, rows: list[tuple[str, list[str]]], path: Path | None) -> ImageRecord:
    record = ImageRecord(f"mdb{number}", patient_of(int(number)), view="MLO")
    if not record.locate(path):
        return record
    width, height = record.size
    if width != height:
        return record.drop(f"the image is {width}×{height}, but the table is for square images")
    scale = height / _SIDE
    if scale != 1:
        record.repaired(f"its circles were rescaled to the {width}×{height} image")
    record.pixel_mm = _PIXEL_MM / scale
    abnormal = [
        (kind, _PATHOLOGIES.get(cells[0], "") if cells else "", cells[1:4]) for kind, cells in rows if kind != "NORM"
    ]
    record.label = worst_pathology(pathology for _, pathology, _ in abnormal) if abnormal else "normal"
    for name, pathology, circle in abnormal:
        kind = _KINDS.get(name, LesionType.MASS)
        try:
            x, y_from_bottom, radius = (float(cell) * scale for cell in circle)
        except ValueError:
            record.drop_lesion(kind, f"a {name} row has no coordinates")
            continue
        y = height - y_from_bottom
        record.add_box(kind, Box(x - radius, y - radius, x + radius, y + radius), pathology)
    return record
