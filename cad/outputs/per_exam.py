"""The DICOM objects that a whole exam gets."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from cad.files import STATE_FOLDER
from cad.findings import DicomObject, Status
from cad.outputs.per_image import REFERENCE_FOLDER
from cad.store.moves import stage
from cad.store.records import ExamObjects, ExamRecord, StoredFile
from cad.store.writer import Writer

_FOLDER = "exams"


def update_exam_objects(
    writer: Writer, key: str, record: ExamRecord | None, kinds: Collection[DicomObject]
) -> list[str]:
    """Writes the objects of these kinds, and takes away those that no longer show the exam as it is.

    Args:
        writer: The store, inside a transaction.
        key: The exam's.
        record: None if nothing is left of it.
        kinds: With none, nothing is written.

    Returns:
        A warning for each object that could not be made.
    """
    earlier = writer.objects_of(key)
    if not (earlier or kinds):
        return []
    digest = _digest(record) if record else ""
    present = [path for path in earlier.paths if (writer.folder / path).is_file()] if earlier else []
    kept_kinds = earlier.kinds if earlier and earlier.digest == digest else []
    if earlier and earlier.digest == digest and present == earlier.paths and set(kinds) <= set(kept_kinds):
        return []

    name = _file_name(key)
    files: dict[str, bytes] = {}
    warnings: list[str] = []
    if record and kinds:
        kinds = sorted({*kinds, *map(DicomObject, kept_kinds)})
        files, warnings = _built(writer.folder, name, record, kinds)
    paths = [f"{_FOLDER}/{name}{ending}" for ending in files]
    for path in present:
        if path not in paths:
            writer.moves.move(path, _outdated(path) if record else None)
    for path, content in zip(paths, files.values(), strict=True):
        writer.moves.bring_in(stage(writer.moves.incoming, content), path)
        writer.moves.delete(_outdated(path))
    writer.set_objects(key, ExamObjects(digest, list(kinds), paths) if paths else None)
    return [f"exam {key}: {warning}" for warning in warnings]


def _built(
    folder: Path, name: str, record: ExamRecord, kinds: Collection[DicomObject]
) -> tuple[dict[str, bytes], list[str]]:
    # highdicom takes most of a second to import.
    from cad.outputs.dicom.objects import exam_objects

    def first_of(paths: list[str]) -> bytes | None:
        return next(((folder / path).read_bytes() for path in paths if (folder / path).is_file()), None)

    references = [first_of([one for one in file.outputs if one.startswith(REFERENCE_FOLDER)]) for file in record.files]
    files, warnings = exam_objects(
        record.exam,
        references,
        kinds,
        lambda ending: first_of([f"{_FOLDER}/{name}{ending}", _outdated(name + ending)]),
    )
    if left_out := sum(
        file.result.status == Status.ANALYSED and not _was_asked_for_dicom(file) for file in record.files
    ):
        warnings.append(f"its DICOM objects lack {left_out} of its images, which were analysed without DICOM output")
    return files, warnings


def _was_asked_for_dicom(file: StoredFile) -> bool:
    return not set(file.formats).isdisjoint(DicomObject)


def _outdated(path: str) -> str:
    """Where an object waits for the one that must name it. Its ending keeps it from a user who sends every .dcm."""
    return f"{STATE_FOLDER}/outdated/{Path(path).name}.old"


def _digest(record: ExamRecord) -> str:
    """It does not change when a file is renamed, since the objects hold no paths."""
    results = [replace(result, source="", made=None).to_json() for result in record.exam.images]
    references = [output for file in record.files for output in file.outputs if output.startswith(REFERENCE_FOLDER)]
    return hashlib.sha256(repr((record.exam.complete, results, references)).encode()).hexdigest()


def _file_name(key: str) -> str:
    """A key is the user's text. Some file systems would take `A` and `a` for one name."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", key):
        return key
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', key)[:60]}~{hashlib.sha256(key.encode()).hexdigest()[:8]}"
