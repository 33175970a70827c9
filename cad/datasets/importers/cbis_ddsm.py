"""CBIS-DDSM, as the archive's DICOM download or as the JPEG copy with one folder per series."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from cad.datasets.importers.records import Download, ImageRecord, LesionRecord, Reader, worst_pathology
from cad.datasets.table import Row, read_table
from cad.errors import CadError, ImageError
from cad.findings import LesionType, Split
from cad.images.geometry import resized
from cad.images.levels import sample
from cad.images.polygons import mask_box, mask_png
from cad.images.read import read_scan

_COLUMNS = ("patient_id", "left_or_right_breast", "image_view", "pathology", "image_file_path", "roi_mask_file_path")
_PATHOLOGIES = {"malignant": "malignant", "benign": "benign", "benign_without_callback": "benign"}
_MAX_ASPECT_DIFFERENCE = 0.01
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
    rows_by_case = defaultdict(list)
    for table in tables.values():
        for row in read_table(table, _COLUMNS):
            rows_by_case[_path_parts(row, "image_file_path")[0]].append(row)
    return [partial(_read_case, case, rows, folders) for case, rows in rows_by_case.items()]


def _read_case(case: str, rows: list[Row], folders: Folders) -> ImageRecord:
    first, is_calcification = rows[0], case.lower().startswith("calc")
    record = ImageRecord(
        case,
        first.required("patient_id"),
        split=Split.TEST if "-test" in case.lower() else Split.TRAIN,
        side=first.choice("left_or_right_breast", {"left": "L", "right": "R"}),
        view=first.text("image_view").upper(),
        label=worst_pathology(row.choice("pathology", _PATHOLOGIES) for row in rows),
        annotated={LesionType.CALCIFICATION} if is_calcification else {LesionType.MASS, LesionType.DISTORTION},
    )
    if not record.locate(
        max(_files(first, "image_file_path", folders), key=lambda path: path.stat().st_size, default=None)
    ):
        return record
    for row in rows:
        is_distortion = row.text("mass_shape").upper() == "ARCHITECTURAL_DISTORTION"
        soft_tissue = LesionType.DISTORTION if is_distortion else LesionType.MASS
        kind = LesionType.CALCIFICATION if is_calcification else soft_tissue
        try:
            mask = _fitted(_find_mask(row, folders, record), record)
        except ImageError as error:
            record.drop_lesion(kind, f"abnormality {row.text('abnormality_id')}: {error}")
            continue
        pathology = row.choice("pathology", _PATHOLOGIES)
        reading = (row.text(column).lower() for column in ("assessment", "mass_shape", "mass_margins"))
        record.lesions.append(LesionRecord(kind, mask_box(mask), mask_png(mask), pathology, *reading))
    return record if record.lesions else record.drop("none of its lesions is left")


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
    if abs(width / height * image_height / image_width - 1) > _MAX_ASPECT_DIFFERENCE:
        raise ImageError(f"the mask is {sizes}, another aspect")
    mask = (resized(mask, image_width, image_height) > 127).astype(np.uint8) * 255
    if not mask.any():
        raise ImageError(f"the mask is {sizes}, and nothing is left of it at that size")
    record.repaired(f"a mask was rescaled: it was {sizes}")
    return mask
