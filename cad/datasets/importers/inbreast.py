"""INbreast: images named ID_PATIENT_MG_SIDE_VIEW_ANON, plist outlines named ID.xml, and a table of BI-RADS."""

import plistlib
import re
from functools import partial
from pathlib import Path
from xml.parsers.expat import ExpatError

import numpy as np

from cad.datasets.cases import DENSITIES
from cad.datasets.importers.records import ASYMMETRY, Download, ImageRecord, Reader, box_around
from cad.datasets.table import Row, read_table
from cad.errors import CadError, first_line
from cad.findings import LesionType

_IMAGE_NAME = re.compile(r"(\d+)_([0-9a-z]+)_MG_([LR])_([A-Z]+)", re.IGNORECASE)
_COLUMNS = ("file_name", "bi_rads")
_PIXEL_MM = 0.07
_COARSE_PIXELS = 2 / _PIXEL_MM  # smaller single calcifications are specks, which are not boxed
# By a part of the outline's name, as the files spell it in several ways.
_KINDS = {
    "mass": LesionType.MASS,
    "cluster": LesionType.CALCIFICATION,
    "calcif": LesionType.CALCIFICATION,
    "distor": LesionType.DISTORTION,
    "spiculated": LesionType.DISTORTION,
    "sym": ASYMMETRY,
}


def list_images(download: Download) -> list[Reader]:
    outlines = {path.stem: path for path in download.with_suffix(".xml")}
    images = {name[1]: (path, name) for path in download.images_dicom_last if (name := _IMAGE_NAME.search(path.name))}
    if not images or not outlines:
        missing = "outlines (AllXML)" if images else "images named like 20586908_6c613a14b80a8591_MG_R_CC_ANON.dcm"
        raise CadError(f"{download.folder}: no INbreast {missing} here")
    table = download.table("inbreast")
    rows = {row.keyword("file_name").split(".")[0]: row for row in read_table(table, _COLUMNS)} if table else {}
    absent: list[Reader] = [
        partial(ImageRecord(number, "").drop, "its image is not in the download")
        for number in rows
        if number and number not in images
    ]
    return [
        partial(_read_image, *images[number], outlines.get(number), rows.get(number)) for number in sorted(images)
    ] + absent


def _read_image(path: Path, name: re.Match[str], outlines: Path | None, row: Row | None) -> ImageRecord:
    view = name[4].upper()
    record = ImageRecord(path.name, name[2].lower(), side=name[3].upper(), view="MLO" if view == "ML" else view)
    record.pixel_mm = _PIXEL_MM if path.suffix.lower() == ".dcm" else None
    if row:
        record.birads, record.density = row.keyword("bi_rads"), DENSITIES.get(row.keyword("acr"))
    if not record.locate(path):
        return record
    if outlines is None:
        return _without_outlines(record)
    try:
        regions = [
            (str(region.get("Name", "")), _points(region.get("Point_px", [])))
            for region in plistlib.loads(outlines.read_bytes().lstrip(), fmt=plistlib.FMT_XML)["Images"][0]["ROIs"]
        ]
    except (OSError, ExpatError, LookupError, TypeError, ValueError) as error:
        return record.drop(f"{outlines} cannot be read: {first_line(error)}")
    _add_regions(record, regions)
    for lesion in record.lesions:
        lesion.birads = record.birads
    return record


def _without_outlines(record: ImageRecord) -> ImageRecord:
    """The normal images come without, but so does one whose file was lost. Only the table tells them apart."""
    if record.birads == "1":
        return record
    if record.birads:
        return record.drop(f"it is BI-RADS {record.birads}, but its outlines are missing")
    record.annotated = set()
    record.repaired("it has no outlines and no BI-RADS in INbreast.csv, so it is not known to be normal")
    return record


def _points(texts: list[str]) -> np.ndarray:
    return np.array([[float(value) for value in text.strip("() ").split(",")] for text in texts]).reshape(-1, 2)


def _add_regions(record: ImageRecord, regions: list[tuple[str, np.ndarray]]) -> None:
    masses = [box_around(points) for name, points in regions if "mass" in name.lower() and len(points)]
    specks = 0
    for name, points in regions:
        kind = next((kind for part, kind in _KINDS.items() if part in name.lower()), None)
        if kind is None or not len(points):
            record.log.append(("dropped", f"an outline named '{name}', with {len(points)} points, is no known lesion"))
        elif "calcif" in name.lower() and np.ptp(points, axis=0).max() < _COARSE_PIXELS:
            specks += 1
        elif "spiculated" in name.lower() and any(box_around(points).contains(mass.centre) for mass in masses):
            record.repaired("a spiculated region around a mass counts as that mass")
        else:
            record.add_outline(kind, points)
    if specks:
        record.log.append(("dropped", f"single calcifications under 2 mm, or of one point, are not boxed: {specks}"))
