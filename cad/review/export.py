"""Writes the exams that were read as a data set. The images stay where they are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cad.datasets.cases import SPLITS
from cad.datasets.check import mask_fits
from cad.datasets.importers.records import BY_MODEL, ImageRecord, worst_pathology
from cad.datasets.importers.write import write_dataset
from cad.datasets.patients import patient_in_file, pseudonym
from cad.datasets.splits import stable_split
from cad.errors import CadError, UsageError
from cad.files import file_sha256, write_atomically
from cad.findings import Split
from cad.review.answers import read_exams
from cad.review.editing import editable_files
from cad.store.edits import Decision, Edits, ReaderMark, Reading
from cad.store.records import ExamRecord, StoredFile
from cad.store.results import read_results
from cad.threads import Progress, map_in_threads

# It holds the tables' hashes, by which a later export knows that replacing them loses nothing.
_RECEIPT = ".cad-export"
_TABLES = ("images.csv", "lesions.csv")
# Bytes that are no text, and the backslash, which a table's reader takes for the end of a folder.
_UNWRITABLE = re.compile(r"[\ud800-\udfff\\]")


@dataclass(frozen=True)
class Exported:
    images: list[ImageRecord]
    left_out: list[tuple[str, str]]  # a file, and why
    exams_without_patient: int


def export_dataset(folder: Path, output: Path, progress: Progress | None = None) -> Exported:
    """Writes `images.csv`, `lesions.csv` and the masks.

    Args:
        folder: The results that were reviewed.
        output: A new folder, or one that holds an earlier export which nobody has changed.
        progress: Shows how far it is.
    """
    edits = Edits(folder)
    with read_results(folder) as results:
        exams = [exam for exam in map(results.record, read_exams(results, edits)) if exam and editable_files(exam)]
    if not exams:
        raise CadError(f"{folder}: no exam is marked as read; read some with `cad review`")
    _check_replaceable(output)
    converted = list(map_in_threads(lambda exam: _exam_images(exam, edits), exams, progress))
    by_content: dict[str, ImageRecord] = {}
    for images, _ in converted:
        for sha256, image in images.items():
            if sha256 not in by_content or not by_content[sha256].path:
                by_content[sha256] = image
    kept = [image for image in by_content.values() if image.path]
    left_out = [(image.name, image.log[-1][1]) for image in by_content.values() if not image.path]
    if not kept:
        raise CadError(f"none of the {len(left_out)} images that were read can be used: {': '.join(left_out[0])}")
    splits = _splits(kept, edits.splits())
    edits.keep_splits(splits)
    for image in kept:
        image.split = splits[image.patient]
    _replace_dataset(kept, output)
    return Exported(kept, left_out, sum(not is_known for _, is_known in converted))


def _exam_images(exam: ExamRecord, edits: Edits) -> tuple[dict[str, ImageRecord], bool]:
    """Its images by their SHA-256, and whether its patient is known."""
    files = editable_files(exam)
    patient = _patient(exam)
    # A lone image's key is its path, which a move would change.
    is_lone = not any(file.result.study or file.assignment.exam for file in exam.files)
    stand_in = f"image {min(files)}" if is_lone else f"exam {exam.exam.key}"
    images = {sha256: _image(file, edits.latest(sha256).reading) for sha256, file in files.items()}
    for image in images.values():
        image.patient = pseudonym(patient or stand_in)
        image.split = SPLITS.get(exam.columns.get("split", "").lower())
        image.label = _label(image, [other for other in images.values() if other.side == image.side])
    return images, patient is not None


def _patient(exam: ExamRecord) -> str | None:
    """By the `--exams` table, else by the first file that names her."""
    in_files = (patient_in_file(file.location, or_study=False) for file in exam.files)
    return exam.columns.get("patient") or exam.columns.get("patient_id") or next(filter(None, in_files), None)


def _image(file: StoredFile, reading: Reading) -> ImageRecord:
    result = file.result
    assert result.image is not None
    image = ImageRecord(result.source, "", file.location, (result.image.width, result.image.height), exam=file.exam)
    image.side, image.pixel_mm = result.side or "", result.image.pixel_mm
    image.view = "" if result.image.view_inferred else result.view or ""
    if reading.read:
        image.columns = {"reader": reading.read.reader, "read_at": reading.read.time}
        image.columns["blinded"] = "yes" if reading.was_blind else "no"
    for mark in reading.marks:
        if mark.decision == Decision.ACCEPTED:
            _add_lesion(image, mark)
    if _UNWRITABLE.search(file.location.as_posix()):
        return image.drop("a table cannot hold its name; rename it, and run cad on it again with the same -o")
    if not file.location.is_file():
        return image.drop("the file is gone; if it has moved, run cad on it again with the same -o")
    if file_sha256(file.location) != result.sha256:
        return image.drop("the file has changed since it was read")
    return image


def _add_lesion(image: ImageRecord, mark: ReaderMark) -> None:
    mask = image.mask_of([np.array(mark.outline)]) if mark.outline else None
    # The box is the reader's word. An outline that disagrees with it must not be learnt.
    fitting = mask if mask is not None and mask_fits(mask, mark.box) else None
    labels = {"pathology": mark.pathology or "", "birads": mark.birads or ""}
    image.add_box(mark.type, mark.box, fitting, labelled_by="reader", mask_by=BY_MODEL, **labels)


def _label(image: ImageRecord, breast: Sequence[ImageRecord]) -> str:
    """Empty unless the pathology is known. A view that hides its breast's cancer is not called free of it."""
    if not any(view.lesions for view in breast):
        return "normal"
    own = worst_pathology(lesion.pathology for lesion in image.lesions)
    whole = worst_pathology(lesion.pathology for view in breast for lesion in view.lesions)
    return own if own == whole else ""


def _splits(images: Sequence[ImageRecord], earlier: Mapping[str, Split]) -> dict[str, Split]:
    """The `--exams` table's, else that of an earlier export, else the one that the patient's id draws."""
    fixed = {**earlier, **{image.patient: image.split for image in images if image.split}}
    splits = {image.patient: fixed.get(image.patient) or stable_split(image.patient) for image in images}
    # Training needs lesions in both train and val, which a draw among few patients does not promise.
    useful = sorted({image.patient for image in images if image.lesions} or splits)
    for needed in (Split.TRAIN, Split.VAL):
        taken = [splits[patient] for patient in useful]
        spare = [
            patient
            for patient, split in zip(useful, taken, strict=True)
            if patient not in fixed and (split != Split.TRAIN or taken.count(split) > 1)
        ]
        if needed not in taken and spare:
            splits[max(spare, key=lambda patient: taken.count(splits[patient]))] = needed
    return splits


def _check_replaceable(output: Path) -> None:
    receipt = output / _RECEIPT
    if (output / "images.csv").exists() and not (receipt.is_file() and receipt.read_text() == _table_hashes(output)):
        raise UsageError(f"{output} holds a data set that was not exported, or was changed since; choose another -o")


def _replace_dataset(images: Sequence[ImageRecord], output: Path) -> None:
    if (output / _RECEIPT).exists():
        # The table goes first: beside other masks, it would be a data set that is silently wrong.
        for path in (output / "images.csv", *output.glob("masks/[0-9]*-[0-9]*.png")):
            path.unlink(missing_ok=True)
    write_dataset(images, output)
    write_atomically(output / _RECEIPT, _table_hashes(output))


def _table_hashes(output: Path) -> str:
    return "".join(f"{file_sha256(output / name)}  {name}\n" for name in _TABLES if (output / name).is_file())
