"""The RSNA 2022 screening set: train.csv, and images named PATIENT/IMAGE or PATIENT_IMAGE. It has no boxes."""

import re
from functools import partial
from pathlib import Path

from cad.datasets.cases import DENSITIES, SIDES
from cad.datasets.importers.records import Download, ImageRecord, Reader
from cad.datasets.table import Row, read_table
from cad.errors import CadError

_COLUMNS = ("patient_id", "image_id", "laterality", "view", "cancer")
# Kept for subgroups: the table's names, and ours.
_CARRIED = {"site_id": "site", "machine_id": "machine"} | {one: one for one in ("age", "implant", "biopsy", "invasive")}


def list_images(download: Download) -> list[Reader]:
    table = download.table("train")
    if table is None:
        raise CadError(f"{download.folder}: no train.csv here; expected it beside train_images")
    images = {}
    for path in download.images_dicom_last:
        *before, image_id = re.split(r"[_@]", path.stem)
        images[before[-1] if before else path.parent.name, image_id] = path
    return [
        partial(_read_image, row, images.get((row.keyword("patient_id"), row.keyword("image_id"))))
        for row in read_table(table, _COLUMNS)
    ]


def _read_image(row: Row, path: Path | None) -> ImageRecord:
    row.required("patient_id")
    patient = f"rsna{row.keyword('patient_id')}"
    record = ImageRecord(
        f"{row.keyword('patient_id')}/{row.keyword('image_id')}",
        patient,
        side=row.choice("laterality", SIDES),
        view=row.text("view").upper(),
        label=_label(row),
        annotated=set(),
        density=DENSITIES.get(row.keyword("density")),
        birads=row.keyword("birads"),
        exam=patient,  # each woman has one
        columns={ours: row.keyword(theirs) for theirs, ours in _CARRIED.items() if theirs in row.cells},
    )
    record.locate(path)
    return record


def _label(row: Row) -> str:
    """The breast's outcome. In this table BI-RADS 0 means recalled."""
    if row.choice("cancer", {"0": False, "1": True}):
        return "malignant"
    was_worked_up = row.keyword("biopsy") == "1" or row.keyword("difficult_negative_case") in ("true", "1")
    return "benign" if was_worked_up or row.keyword("birads") in ("0", "2") else "normal"
