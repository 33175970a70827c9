"""CBIS-DDSM, as the archive's DICOM download or as the JPEG copy with one folder per series."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from cad.datasets.cases import DENSITIES, SIDES
from cad.datasets.importers.records import ASYMMETRY, Download, ImageRecord, LesionRecord, Reader, worst_pathology
from cad.datasets.table import Row, read_table
from cad.errors import CadError, ImageError
from cad.findings import SOFT_TISSUE, LesionType, Split
from cad.images.geometry import resized
from cad.images.levels import sample
from cad.images.polygons import mask_box, mask_png
from cad.images.read import read_scan

_COLUMNS = ("patient_id", "left_or_right_breast", "image_view", "pathology", "image_file_path", "roi_mask_file_path")
_PATHOLOGIES = {"malignant": "malignant", "benign": "benign", "benign_without_callback": "benign"}
_ASYMMETRIES = {"asymmetric_breast_tissue", "focal_asymmetric_density"}
_MIN_BLACK_OR_WHITE_SHARE = 0.98  # of a mask; JPEG greys its edge

Folders = dict[str, list[Path]]


def list_images(download: Download) -> list[Reader]:
    tables = {
        path.name.lower(): path for path in download.with_suffix(".csv") if "_case_description_" in path.name.lower()
    }
    if not tables:
        raise CadError(f"{download.folder}: no *_case_description_*.csv here; put the case tables into the download")
    # The tables' paths match no download, but a case's name or its series UID is always among the folders.
    folders: Folders = defaultdict(list)
    for path in download.images:
        for name in path.relative_to(download.folder).parts[:-1]:
            folders[name].append(path)
    # A film with a mass and calcifications is listed, and stored, once for each.
    rows_by_film = defaultdict(list)
    for table in tables.values():
        for row in read_table(table, _COLUMNS):
            rows_by_film[tuple(map(row.keyword, _COLUMNS[:3]))].append(row)
    return [partial(_read_film, rows, folders) for rows in rows_by_film.values()]


def _read_film(rows: list[Row], folders: Folders) -> ImageRecord:
    first, cases = rows[0], list(dict.fromkeys(map(_case_name, rows)))
    record = ImageRecord(
        cases[-1],
        first.required("patient_id"),
        source_splits={Split.TEST if "-test" in case.lower() else Split.TRAIN for case in cases},
        side=first.choice("left_or_right_breast", SIDES),
        view=first.text("image_view").upper(),
        label=worst_pathology(row.choice("pathology", _PATHOLOGIES) for row in rows),
        density=DENSITIES.get(rows[-1].keyword("breast_density")),
        annotated={kind for row in rows for kind in _types_listed(row)},
    )
    if len(cases) > 1:
        record.repaired(f"it is the same film as {cases[0]}, so the two are merged")
    files = [path for row in rows for path in _files(row, "image_file_path", folders)]
    if not record.locate(max(files, key=lambda path: path.stat().st_size, default=None)):
        return record
    for row in rows:
        try:
            mask = _fitted(_find_mask(row, folders, record), record)
        except ImageError as error:
            record.drop_lesion(_kind(row), f"abnormality {row.text('abnormality_id')}: {error}")
            continue
        pathology = row.choice("pathology", _PATHOLOGIES)
        reading = (row.keyword(column) for column in ("assessment", "mass_shape", "mass_margins"))
        record.lesions.append(LesionRecord(_kind(row), mask_box(mask), mask_png(mask), pathology, *reading))
    return record if record.lesions else record.drop("none of its lesions is left")


def _types_listed(row: Row) -> tuple[LesionType, ...]:
    """What the row's table marks in full."""
    return (LesionType.CALCIFICATION,) if _case_name(row).lower().startswith("calc") else SOFT_TISSUE


def _kind(row: Row) -> str:
    if _types_listed(row) != SOFT_TISSUE:
        return LesionType.CALCIFICATION
    shapes = set(row.keyword("mass_shape").split("-")) - _ASYMMETRIES
    if not shapes:
        return ASYMMETRY
    return LesionType.DISTORTION if shapes == {"architectural_distortion"} else LesionType.MASS


def _case_name(row: Row) -> str:
    return _path_parts(row, "image_file_path")[0]


def _path_parts(row: Row, column: str) -> list[str]:
    """The case's name, its study UID, its series UID and a file name."""
    return row.text(column).replace("\\", "/").split("/")


def _files(row: Row, column: str, folders: Folders) -> list[Path]:
    parts = _path_parts(row, column)
    series = parts[-2] if len(parts) > 1 else ""
    return folders.get(series) or folders.get(parts[0], [])


def _find_mask(row: Row, folders: Folders, record: ImageRecord) -> np.ndarray:
    """By content, because the mask and the crop are often swapped."""
    files = dict.fromkeys(
        [*_files(row, "roi_mask_file_path", folders), *_files(row, "cropped_image_file_path", folders)]
    )
    masks, problem = [], "its mask is not in the download"
    for path in files:
        try:
            pixels = read_scan(path).pixels
        except ImageError as error:
            problem = f"{path}: {error}"
            continue
        values, top = sample(pixels), int(pixels.max())
        if (
            top
            and np.mean((values < top / 8) | (values > top * 7 / 8)) > _MIN_BLACK_OR_WHITE_SHARE
            and np.median(values) < top / 8
        ):
            masks.append((path, (pixels > top / 2).astype(np.uint8) * 255))
    if not masks:
        raise ImageError(problem)
    path, mask = max(masks, key=lambda found: found[1].size)
    named = _path_parts(row, "roi_mask_file_path")[-1]
    if path.name != named and any(other.name == named for other in files):
        record.repaired(f"abnormality {row.text('abnormality_id')}: the mask and the crop were swapped")
    return mask


def _fitted(mask: np.ndarray, record: ImageRecord) -> np.ndarray:
    (height, width), (image_width, image_height) = mask.shape, record.size
    if (width, height) == record.size:
        return mask
    sizes = f"{width}×{height} and its image {image_width}×{image_height}"
    if record.scale_from((width, height)) is None:
        raise ImageError(f"the mask is {sizes}, another aspect")
    mask = (resized(mask, image_width, image_height) > 127).astype(np.uint8) * 255
    if not mask.any():
        raise ImageError(f"the mask is {sizes}, and nothing is left of it at that size")
    record.repaired(f"a mask was rescaled: it was {sizes}")
    return mask
