"""Runs an importer, splits its patients and writes the two tables. The images stay where they are."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cad.datasets.importers import cbis_ddsm, coco, inbreast, mias, rsna, vindr, yolo
from cad.datasets.importers.records import Download, ImageRecord
from cad.datasets.importers.write import write_dataset
from cad.datasets.patients import canonical_patient, seen_patients
from cad.datasets.splits import assign_splits
from cad.errors import CadError, UsageError
from cad.files import csv_table
from cad.findings import Layout, Split
from cad.models import find_model
from cad.threads import Progress, map_in_threads

_IMPORTERS = {
    Layout.CBIS_DDSM: cbis_ddsm.list_images,
    Layout.INBREAST: inbreast.list_images,
    Layout.MIAS: mias.list_images,
    Layout.RSNA: rsna.list_images,
    Layout.VINDR: vindr.list_images,
    Layout.YOLO: yolo.list_images,
    Layout.COCO: coco.list_images,
}
# The shipped weights trained on most of these small sets, so test needs all the other patients.
_MOSTLY_SEEN = (Layout.INBREAST, Layout.MIAS)


class _PatientAndImage(NamedTuple):
    patient: str
    image: Path


@dataclass(frozen=True)
class Imported:
    images: int
    patients: dict[Split, int]
    lesions: int
    log: list[tuple[str, str, str]]  # the case, repaired or dropped, and what


def import_dataset(layout: Layout, download: Download, output: Path, progress: Progress | None = None) -> Imported:
    """Writes the download as a data set, with a log of what was repaired or dropped.

    Args:
        layout: How the download is laid out.
        download: Its folder, and what the user says about its classes and patients.
        output: The new data set's folder.
        progress: Shows how far the reading is.
    """
    if not download.folder.is_dir():
        raise CadError(f"{download.folder}: no such folder")
    if (output / "images.csv").exists():
        raise UsageError(f"{output} already holds a data set; choose another -o")
    records = list(map_in_threads(lambda read: read(), _IMPORTERS[layout](download), progress))
    kept = _without_repeats(records)
    if not kept:
        first = next((f": {record.name}: {record.log[-1][1]}" for record in records), "")
        raise CadError(f"{download.folder}: all {len(records)} cases were dropped{first}")
    _split(kept, layout)
    log = [(record.name, *entry) for record in records for entry in record.log]
    with csv_table(output / "import-log.csv", ("case", "action", "what")) as add:
        add(log)
    write_dataset(kept, output)
    patients = Counter({canonical_patient(one.patient): one.split for one in kept}.values())
    lesions = sum(len(one.lesions) for one in kept)
    return Imported(len(kept), {split: patients[split] for split in Split}, lesions, log)


def _without_repeats(records: Sequence[ImageRecord]) -> list[ImageRecord]:
    by_path: dict[Path, ImageRecord] = {}
    for record in records:
        if record.path and (first := by_path.setdefault(record.path.resolve(), record)) is not record:
            first.source_splits |= record.source_splits
            record.drop(f"its image is already listed as {first.name}")
    return list(by_path.values())


def _split(records: Sequence[ImageRecord], layout: Layout) -> None:
    given: dict[str, set[Split]] = defaultdict(set)
    for record in records:
        given[canonical_patient(record.patient)] |= record.source_splits
    # Evaluation would have to leave out a test patient that the shipped weights have seen.
    images = [_PatientAndImage(canonical_patient(one.patient), one.path) for one in records if one.path]
    seen = seen_patients(images, find_model("detect").manifest.public_patients_seen)
    if seen and layout in _MOSTLY_SEEN:
        given = {patient: {Split.TRAIN if patient in seen else Split.TEST} for patient in given}
    splits = assign_splits(given, seen)
    for record in records:
        patient = canonical_patient(record.patient)
        if len(given[patient]) > 1 and (left := record.source_splits - {splits[patient]}):
            moved = f"moved from {' and '.join(sorted(left))} to {splits[patient]}"
            record.repaired(f"{moved}, where patient {record.patient} is listed too")
        record.split = splits[patient]
