"""What the served page is told: the page's own rows and details, with the readers' work beside them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlencode

from cad.errors import ImageError
from cad.outputs.publisher import PAGE_ROW
from cad.outputs.report.entries import Fields, exam_detail, exam_row, inert_json
from cad.outputs.report.pictures import Crop, Pictures
from cad.review.marks import is_editable, paired
from cad.review.sources import Sources
from cad.store.edits import Edits
from cad.store.records import ExamRecord, StoredFile
from cad.store.results import Results


def worklist_rows(results: Results) -> Iterator[str]:
    """Each exam's row as JSON. Nearly all come ready from the store."""
    yield from results.rendered(PAGE_ROW)
    yield from (inert_json(exam_row(record.exam)) for record in results.unrendered())


def read_exams(results: Results, edits: Edits) -> list[str]:
    """The keys of the exams whose analysed images are all read. One more view makes an exam unread again."""
    read = edits.read_images()
    if not read:
        return []
    is_read: dict[str, bool] = {}
    for key, sha256 in results.analysed_hashes():
        is_read[key] = is_read.get(key, True) and sha256 in read
    return [key for key in is_read if is_read[key]]


def reviewed_exam(record: ExamRecord, folder: Path, edits: Edits, sources: Sources) -> Fields:
    """An exam's detail, with each image's revision and marks, and with who read it."""
    detail = exam_detail(record.exam, [_pictures(file, folder, sources) for file in record.files])
    readings = []
    for file, image in zip(record.files, detail["images"], strict=True):
        if is_editable(file.result):
            latest = edits.latest(str(file.result.sha256))
            readings.append(latest.reading)
            image["revision"] = latest.number
            image["marks"] = [
                {"id": pair.id, "finding": pair.finding, "own": pair.own and asdict(pair.own)}
                for pair in paired(file.result.findings, latest.reading.marks)
            ]
    signatures = [reading.read for reading in readings if reading.read]
    is_read = readings and len(signatures) == len(readings)
    return detail | {"read": asdict(signatures[0]) if is_read else None}


def _pictures(file: StoredFile, folder: Path, sources: Sources) -> Pictures | None:
    """The run's own, else some that are drawn now and served from memory."""
    if file.pictures and (folder / file.pictures["whole"]).is_file():
        return file.pictures
    if not file.result.image:
        return None
    with suppress(ImageError):
        pictures, _ = sources.pictures(file)

        def address(path: str) -> str:
            return f"api/picture?{urlencode({'exam': file.exam, 'image': file.result.sha256, 'path': path})}"

        crops: list[Crop] = [{**crop, "plain": address(crop["plain"])} for crop in pictures["crops"]]
        return {**pictures, "whole": address(pictures["whole"]), "crops": crops}
    return None
