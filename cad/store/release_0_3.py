"""Reads an output folder of release 0.3 or before, which had no store. Nothing in it is changed.

What such a folder knows lies in three places: a record in `.cad` for each file that got outputs, that file's JSON, and
the tables of the latest run, which alone list the stray files and give a failed file's breast.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cad.datasets.table import Row, read_table
from cad.errors import CadError
from cad.files import STATE_FOLDER, fingerprint_of, location_of, walk
from cad.findings import Bearing, DicomObject, Result, Status, Unread, result_from_dict
from cad.images.belonging import Belonging, read_belonging
from cad.store.identity import Identity
from cad.store.records import JSON_ENDING, Assignment, StoredFile

_RECORD_NAME = re.compile(r"[0-9a-f]{32}")
_SUMMARIES = ("files.csv", "findings.csv", "breasts.csv", "report.html", "coco.json")
# That release kept no bearing, but its reasons were fixed phrases.
_TWIN = re.compile(r"a raw FOR PROCESSING|a tomosynthesis")
_UNRELATED = re.compile(
    r"not an image file|a picture that cad wrote|a DICOM object|modality |an image of (the body part|another kind)"
)


def summaries_of_release_0_3(folder: Path) -> list[str]:
    return [name for name in _SUMMARIES if (folder / name).is_file()]


def files_of_release_0_3(folder: Path) -> Iterator[StoredFile]:
    """Without ids, in the order in which they were made. A file that had two names comes twice."""
    paths = [path for path in (folder / STATE_FOLDER).iterdir() if _RECORD_NAME.fullmatch(path.name)]
    if not paths:
        return
    names = _output_names(folder, {path.name for path in paths})
    breasts = {
        image: Belonging(row.text("study"), row.text("side"))
        for row in _rows(folder / "breasts.csv")
        for image in row.text("images").split(" | ")
    }
    listed = {row.text("image"): row for row in _rows(folder / "files.csv")}
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
        if file := _recorded(path, names.get(path.name), folder):
            listed.pop(file.result.source, None)
            yield _with_header(file, breasts)
    for source, row in listed.items():
        if row.text("status") in (Status.SKIPPED, Status.FAILED):
            result = Result(source, Status(row.text("status")), row.text("reason"), study=row.text("study") or None)
            yield _with_header(StoredFile(0, Path(location_of(Path(source))), Path(source).name, result), breasts)


def _recorded(path: Path, name: str | None, folder: Path) -> StoredFile | None:
    """None for a record that a kill left without a result."""
    try:
        record = json.loads(path.read_bytes())
        fields: Any = record.get("result") or json.loads((folder / f"{name}{JSON_ENDING}").read_bytes())
        result = result_from_dict(fields)
    except (OSError, ValueError):
        return None
    made = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="seconds")
    # The outputs that no record lists: a single file's page.
    endings = [*record["endings"], *([".report.html"] if (folder / f"{name}.report.html").is_file() else [])]
    return StoredFile(
        0,
        Path(location_of(Path(record["input"]))),
        name or Path(record["input"]).name,
        replace(result, sha256=record.get("content"), made=made),
        outputs=tuple(ending for ending in endings if name or "/" in ending),
        pictures=record.get("pictures"),
    )


def _output_names(folder: Path, record_names: set[str]) -> dict[str, str]:
    """A record is named by the hash of its outputs' name, and does not hold that name itself."""
    ending = re.compile(rf"\.(json|overlay\.png|mask-\d+\.png|report\.html|({'|'.join(DicomObject)})\.dcm)$")
    names = {ending.sub("", str(path.relative_to(folder))) for path in walk(folder, [STATE_FOLDER])}
    hashed = ((hashlib.sha256(os.fsencode(name)).hexdigest()[:32], name) for name in names)
    return {key: name for key, name in hashed if key in record_names}


def _with_header(file: StoredFile, breasts: dict[str, Belonging]) -> StoredFile:
    """Adds what that release did not keep, as far as the input is still there to say it."""
    result = file.result
    header = read_belonging(file.location)
    if result.study and header.study != result.study:
        header = Belonging()  # another file has taken its place
    if result.status != Status.ANALYSED:
        known = header if header.study else breasts.get(result.source, header)
        unread = Unread(_bearing(result), known.side, known.view)
        result = replace(result, study=result.study or known.study, unread=unread)
        file = replace(file, fingerprint=fingerprint_of(file.location))
    result = Assignment().applied_to(replace(result, maker=header.maker))
    return replace(file, result=result, identity=Identity.of(header.identifiers, {}, keep_clear=False))


def _bearing(result: Result) -> Bearing:
    reason = result.reason if result.status == Status.SKIPPED else None
    if _TWIN.match(reason or ""):
        return Bearing.TWIN
    return Bearing.UNRELATED if _UNRELATED.match(reason or "") else Bearing.MISSED


def _rows(table: Path) -> list[Row]:
    try:
        return read_table(table, ("assessment",))
    except CadError:  # it was not asked for, or is no longer ours
        return []
