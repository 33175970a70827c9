"""Runs an importer, splits its patients and writes the two tables. The images stay where they are."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cad.datasets.importers import cbis_ddsm, coco, inbreast, mias, yolo
from cad.datasets.importers.records import Download, ImageRecord
from cad.datasets.splits import assign_splits
from cad.datasets.table import BOX_COLUMNS
from cad.errors import CadError, UsageError
from cad.files import csv_table, write_atomically
from cad.findings import Layout, LesionType, Split
from cad.models import find_model
from cad.threads import Progress, map_in_threads

_IMPORTERS = {
    Layout.CBIS_DDSM: cbis_ddsm.list_images,
    Layout.INBREAST: inbreast.list_images,
    Layout.MIAS: mias.list_images,
    Layout.YOLO: yolo.list_images,
    Layout.COCO: coco.list_images,
}
_IMAGE_COLUMNS = ("image", "patient", "split", "side", "view", "pixel_mm", "label", "annotated")
_LESION_COLUMNS = ("image", "type", *BOX_COLUMNS, "mask", "pathology", "birads", "shape", "margins")


@dataclass(frozen=True)
class Imported:
    images: int
    patients: int
    lesions: int
    log: list[tuple[str, str, str]]  # the case, repaired or dropped, and what


def import_dataset(layout: Layout, download: Download, output: Path, progress: Progress | None = None) -> Imported:
    if not download.folder.is_dir():
        raise CadError(f"{download.folder}: no such folder")
    if (output / "images.csv").exists():
        raise UsageError(f"{output} already holds a data set; choose another -o")
    records = list(map_in_threads(lambda read: read(), _IMPORTERS[layout](download), progress))
    kept = _without_repeats(records)
    if not kept:
        first = next((f": {record.name}: {record.log[-1][1]}" for record in records), "")
        raise CadError(f"{download.folder}: all {len(records)} cases were dropped{first}")
    _split(kept)
    log = [(record.name, *entry) for record in records for entry in record.log]
    with csv_table(output / "import-log.csv", ("case", "action", "what")) as add:
        add(log)
    _write_tables(kept, output)
    return Imported(len(kept), len({one.patient for one in kept}), sum(len(one.lesions) for one in kept), log)


def _without_repeats(records: Sequence[ImageRecord]) -> list[ImageRecord]:
    by_path: dict[Path, ImageRecord] = {}
    for record in records:
        if record.path and by_path.setdefault(record.path, record) is not record:
            record.drop(f"its image is already listed as {by_path[record.path].name}")
    return list(by_path.values())


def _split(records: Sequence[ImageRecord]) -> None:
    given: dict[str, set[Split]] = defaultdict(set)
    for record in records:
        given[record.patient.casefold()] |= {record.split} if record.split else set()
    # Evaluation would have to leave out a test patient that the shipped weights have seen.
    splits = assign_splits(
        given, {patient.casefold() for patient in find_model("detect").manifest.public_patients_seen}
    )
    for record in records:
        patient = record.patient.casefold()
        if len(given[patient]) > 1 and record.split != splits[patient]:
            record.repaired(
                f"moved from {record.split} to {splits[patient]}, where patient {record.patient} has other images"
            )
        record.split = splits[patient]


def _write_tables(records: Sequence[ImageRecord], output: Path) -> None:
    # images.csv lands last: its presence says that the import is complete.
    with (
        csv_table(output / "images.csv", _IMAGE_COLUMNS) as add_images,
        csv_table(output / "lesions.csv", _LESION_COLUMNS) as add_lesions,
    ):
        for index, record in enumerate(records, 1):
            assert record.path is not None
            image = Path(os.path.relpath(record.path.resolve(), output.resolve())).as_posix()
            annotated = " ".join(kind for kind in LesionType if kind in record.annotated)
            facts = (record.side, record.view, record.pixel_mm, record.label)
            add_images([(image, record.patient, record.split, *facts, annotated)])
            for number, lesion in enumerate(record.lesions, 1):
                mask = ""
                if lesion.mask_png:
                    mask = f"masks/{index:05d}-{number}.png"
                    write_atomically(output / mask, lesion.mask_png)
                corners = (round(float(corner), 1) for corner in lesion.box)
                labels = (lesion.pathology, lesion.birads, lesion.shape, lesion.margins)
                add_lesions([(image, lesion.type, *corners, mask, *labels)])
