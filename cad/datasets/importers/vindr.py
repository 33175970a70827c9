"""VinDr-Mammo: a table of images, a table of boxes, and images named STUDY/IMAGE. It has no pathology."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from cad.datasets.cases import DENSITIES, SIDES
from cad.datasets.importers.records import ASYMMETRY, Download, ImageRecord, Reader
from cad.datasets.table import Row, read_table
from cad.errors import CadError
from cad.findings import Box, LesionType, Split

_IMAGE_COLUMNS = ("study_id", "image_id", "laterality", "view_position", "breast_birads", "split")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SPLITS = {"training": Split.TRAIN, "test": Split.TEST}
# By a part of the category's name.
_KINDS = {"mass": LesionType.MASS, "calcification": LesionType.CALCIFICATION, "distortion": LesionType.DISTORTION}


def list_images(download: Download) -> list[Reader]:
    breasts, findings = download.table("breast-level_annotations"), download.table("finding_annotations")
    if breasts is None or findings is None:
        missing = "finding_annotations.csv" if breasts else "breast-level_annotations.csv"
        raise CadError(f"{download.folder}: no {missing} here; expected it beside the folder images")
    images = {path.stem.lower().rpartition("_")[2]: path for path in download.images_dicom_last}
    boxes = defaultdict(list)
    for row in read_table(findings, ("image_id", "finding_categories", *_CORNERS)):
        if "no finding" not in row.keyword("finding_categories"):
            boxes[row.keyword("image_id")].append(row)
    return [
        partial(_read_image, row, images.get(row.keyword("image_id")), boxes[row.keyword("image_id")])
        for row in read_table(breasts, _IMAGE_COLUMNS)
    ]


def _read_image(row: Row, path: Path | None, findings: list[Row]) -> ImageRecord:
    study = row.required("study_id")
    record = ImageRecord(
        f"{study}/{row.text('image_id')}",
        study,  # the set names no patients
        source_splits={row.choice("split", _SPLITS)},
        side=row.choice("laterality", SIDES),
        view=row.text("view_position").upper(),
        density=DENSITIES.get(_grade(row, "breast_density")),
        birads=_grade(row, "breast_birads"),
        exam=study,
    )
    # The readers boxed only findings of BI-RADS 3 and more, so such a breast has benign lesions without boxes.
    if record.birads == "2":
        record.annotated = set()
    if record.locate(path):
        size = (row.number("width"), row.number("height")) if row.text("width") else record.size
        for finding in findings:
            _add_finding(record, finding, size)
    return record


def _add_finding(record: ImageRecord, finding: Row, labelled_size: tuple[float, float]) -> None:
    categories = finding.keyword("finding_categories")
    kinds: list[str] = [kind for part, kind in _KINDS.items() if part in categories] or [ASYMMETRY]
    if kinds == [ASYMMETRY] and ASYMMETRY not in categories:
        record.repaired(f"{categories} is no type of ours: findings there are ignored, as on an asymmetry")
    scale = record.scale_from(labelled_size)
    for kind in kinds:
        if scale is None or not all(map(finding.text, _CORNERS)):
            record.drop_lesion(kind, f"{finding}: the box is missing, or is for an image of another aspect")
            continue
        box = Box(*(finding.number(corner) * scale for corner in _CORNERS))
        record.add_box(kind, box, birads=_grade(finding, "finding_birads"))


def _grade(row: Row, column: str) -> str:
    """`BI-RADS 4` is 4, and `DENSITY C` is c."""
    return re.sub(r"^(bi-?rads|density)\s*", "", row.keyword(column))
