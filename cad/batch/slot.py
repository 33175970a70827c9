"""One input's place in the output folder, and the record that lets a later run skip it."""

import hashlib
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cad.batch.discovery import STATE_FOLDER, Input
from cad.files import write_atomically
from cad.findings import Status
from cad.outputs.per_image import Rendered
from cad.outputs.report.pictures import PICTURE_FOLDER
from cad.outputs.result_json import result_from_dict

# File systems allow 255 bytes, and the outputs add their endings.
_LONGEST_NAME = 220


class Options(NamedTuple):
    analysis: str  # a hash of all that decides the result, besides the file's content
    formats: list[str]


class Slot:
    def __init__(self, output: Path, given: Input) -> None:
        self._output, self._input = output, os.path.normpath(given.location)
        name = Path(given.name)
        own_name = name.with_name(f"{name.name[:50]}~{_digest(self._input)[:8]}")
        self._open(own_name)
        if self._record:
            return
        self._open(name)
        # An earlier run may have put another input of the same name here, and its results must survive.
        owner = self._record.get("input", self._input)
        is_taken = os.path.lexists(owner) and os.path.realpath(owner) != os.path.realpath(self._input)
        if is_taken or len(os.fsencode(name.name)) > _LONGEST_NAME:
            self._open(own_name)

    def finished(self, options: Options) -> Rendered | None:
        """What is stored, if the same content was analysed with the same options and its outputs are there."""
        record = self._record
        if record.get("formats") != options.formats or not self._is_current(options):
            return None
        if not all(self._path(ending).is_file() for ending in record["written"]):
            return None
        return Rendered(result_from_dict(record["result"]), {}, record["pictures"])

    def write(self, rendered: Rendered, options: Options | None) -> None:
        """Earlier outputs in other formats stay if they show the same analysis. Otherwise they would mislead."""
        result, files = rendered.result, rendered.files
        earlier = [ending for ending in self._record.get("endings", ()) if ending not in files]
        # Skipping is quick and a failure may pass, so only an analysis counts as finished.
        analysed = options if result.status == Status.ANALYSED else None
        origin = {"analysis": analysed.analysis, "content": self._content_hash} if analysed else {}
        keeps_earlier = analysed and self._is_current(analysed)
        # Until the last write the record says "unfinished", and lists all that a later run may have to clear.
        record: dict[str, Any] = {"input": self._input, "endings": [*files, *earlier]}
        write_atomically(self._record_path, json.dumps(record | origin if keeps_earlier else record))
        if not keeps_earlier:
            record["endings"] = [*files]
            for ending in earlier:
                self._path(ending).unlink(missing_ok=True)
        for ending, content in files.items():
            write_atomically(self._path(ending), content)
        if analysed:
            record |= origin | {
                "formats": analysed.formats,
                "written": [*files],
                "result": result.to_dict(),
                "pictures": rendered.pictures,
            }
            write_atomically(self._record_path, json.dumps(record))

    @property
    def has_pictures(self) -> bool:
        return any(ending.startswith(PICTURE_FOLDER) for ending in self._record.get("endings", ()))

    def _is_current(self, options: Options) -> bool:
        return self._record.get("analysis") == options.analysis and self._record["content"] == self._content_hash

    def _open(self, name: Path) -> None:
        self.name, self.key = name, _digest(str(name))
        self._record_path = self._output / STATE_FOLDER / self.key
        try:
            self._record = json.loads(self._record_path.read_bytes())
        except (OSError, ValueError):
            self._record = {}

    def _path(self, ending: str) -> Path:
        is_picture = ending.startswith(PICTURE_FOLDER)
        return self._output / (ending if is_picture else f"{self.name}{ending}")

    @cached_property
    def _content_hash(self) -> str | None:
        try:
            with Path(self._input).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return None


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
