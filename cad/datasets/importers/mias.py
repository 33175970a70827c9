"""MIAS: images named mdb001 or, at full size, mdb001lm, and a text table of circles."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cad.datasets.importers.records import ASYMMETRY, Download, ImageRecord, Reader, read_lines, worst_pathology
from cad.datasets.patients import mias_patient
from cad.errors import CadError
from cad.findings import Box, LesionType

_MINI_SIZE, _MINI_PIXEL_MM = (1024, 1024), 0.2
# By the name's last letter. The full-size table is for films that lie on their side.
_FULL_SIZES = {"s": (4320, 1600), "m": (4320, 2048), "l": (4320, 2600), "x": (5200, 4000)}
_FULL_PIXEL_MM = 0.05
_MAX_TABLE_BYTES = 10**6  # a larger file without a suffix is a raw film
_NAME = re.compile(r"mdb(?P<number>\d{3})(?:(?P<side>[lr])(?P<size>[smlx])?)?(?![0-9a-z])")
# A film's further lesions may lack the tissue's letter, or the name too.
_ROW = re.compile(rf"\W*(?:{_NAME.pattern}\W+(?:[fgd]\W+)?)?(?P<kind>norm|circ|spic|misc|arch|asym|calc)\b(?P<rest>.*)")
_KINDS = {"arch": LesionType.DISTORTION, "asym": ASYMMETRY, "calc": LesionType.CALCIFICATION}
_PATHOLOGIES = {"b": "benign", "m": "malignant"}


class _Row(NamedTuple):
    name: re.Match[str]
    kind: str
    pathology: str
    circle: list[float]  # x, y from the bottom and radius; empty if there is a note in their place


def list_images(download: Download) -> list[Reader]:
    rows = max(map(_read_rows, download.with_suffix(".txt", ".csv", "")), key=len, default=[])
    if not rows:
        raise CadError(f"{download.folder}: no MIAS truth table here; expected rows like 'mdb001 G CIRC B 535 425 197'")
    is_full_size = any(value > max(_MINI_SIZE) for row in rows for value in row.circle)
    rows_by_number = defaultdict(list)
    for row in rows:
        rows_by_number[row.name["number"]].append(row)
    # The shortest name wins over a mask's or a copy's.
    by_length = sorted(download.images, key=lambda path: -len(path.stem))
    images = {name["number"]: path for path in by_length if (name := _NAME.match(path.stem.lower()))}
    return [partial(_read_image, found, images.get(number), is_full_size) for number, found in rows_by_number.items()]


def _read_rows(path: Path) -> list[_Row]:
    rows: list[_Row] = []
    if not path.is_file() or path.stat().st_size > _MAX_TABLE_BYTES:
        return rows
    name = None
    for line in read_lines(path):
        found = _ROW.match(line.lower())
        if not found or found["number"]:
            name = found
        if found and name:
            pathology, *cells = re.findall(r"[\w.]+", found["rest"]) or [""]
            circle = [float(cell) for cell in cells[:3] if re.fullmatch(r"\d+(\.\d*)?", cell)]
            rows.append(_Row(name, found["kind"], _PATHOLOGIES.get(pathology, ""), circle if len(circle) == 3 else []))
    return rows


def _read_image(rows: list[_Row], path: Path | None, is_full_size: bool) -> ImageRecord:
    name = rows[0].name
    record = ImageRecord(f"mdb{name['number']}", mias_patient(int(name["number"])), view="MLO")
    record.side = (name["side"] or "").upper()
    if not record.locate(path):
        return record
    width, height = record.size
    is_full_size = bool(name["size"]) and (is_full_size or width != height)
    labelled_size = _FULL_SIZES[name["size"]] if is_full_size else _MINI_SIZE
    scale = record.scale_from(labelled_size)
    if scale:
        record.pixel_mm = (_FULL_PIXEL_MM if is_full_size else _MINI_PIXEL_MM) / scale
    if scale not in (1, None):
        record.repaired(f"its circles were rescaled to the {width}×{height} image")
    abnormal = [row for row in rows if row.kind != "norm"]
    record.label = worst_pathology(row.pathology for row in abnormal) if abnormal else "normal"
    for row in abnormal:
        kind = _KINDS.get(row.kind, LesionType.MASS)
        if not row.circle:
            record.drop_lesion(kind, f"a {row.kind.upper()} row has no coordinates")
        elif scale is None:
            expected = "×".join(map(str, labelled_size))
            record.drop_lesion(kind, f"the image is {width}×{height}, but the table's circle is for {expected}")
        else:
            x, y_from_bottom, radius = (value * scale for value in row.circle)
            y = height - y_from_bottom
            record.add_box(kind, Box(x - radius, y - radius, x + radius, y + radius), pathology=row.pathology)
    return record
