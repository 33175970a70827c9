"""Finds the exam or the image that a cell of the sheet names. Each finder answers with all that fit."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from cad.store.identity import bare_id_hash, id_hash
from cad.store.records import ExamScores
from cad.validation.sheet import Key

Place = tuple[int, int]  # of an exam among the exams, and of an image among its images
Found = TypeVar("Found")

_DIGITS_IN_THREES = re.compile(r"\d{1,3}([,.' ]\d{3})+")


def plain_id(text: str) -> str:
    """pandas saves a column of numbers with gaps as `123.0`."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", text)


class ExamFinder:
    """By any key but the image. Each index is built when a cell first needs it."""

    def __init__(self, exams: Sequence[ExamScores]) -> None:
        def index(names: Callable[[ExamScores], Iterable[str | None]]) -> Callable[[], dict[str, list[int]]]:
            return cache(lambda: _index((name, place) for place, exam in enumerate(exams) for name in set(names(exam))))

        self._names = index(lambda exam: [exam.key])
        self._hashed_names = index(lambda exam: [id_hash(plain_id(exam.key))])
        self._bare_names = index(lambda exam: [bare_id_hash(plain_id(exam.key))])
        self._studies = index(lambda exam: exam.studies)
        self._accessions = index(lambda exam: exam.accessions)
        self._bare_accessions = index(lambda exam: exam.bare_accessions)
        self._patients = index(lambda exam: [exam.patient])

    def exactly(self, key: Key, text: str) -> list[int]:
        """The user may have named the exams by any of the keys, so their names are tried too."""
        if key == Key.EXAM and (found := self._names().get(text)):
            return found
        hashed = id_hash(plain_id(text))
        own = {Key.ACCESSION: self._accessions, Key.PATIENT: self._patients}.get(key, self._studies)()
        return own.get(hashed) or own.get(text) or self._hashed_names().get(hashed, [])

    def as_number(self, key: Key, text: str) -> list[int]:
        """Where a spreadsheet made a number of the cell, or of the exams' names: no leading zeros, digits in threes."""
        text = unicodedata.normalize("NFKC", text)
        if _DIGITS_IN_THREES.fullmatch(text):
            text = re.sub(r"\D", "", text)
        hashed, bare = id_hash(plain_id(text)), bare_id_hash(plain_id(text))
        if key == Key.ACCESSION and (found := self._bare_accessions().get(hashed) or self._accessions().get(bare)):
            return found
        return self._bare_names().get(hashed) or self._hashed_names().get(bare, [])


class ImageFinder:
    """By a path, or by the end of one, down to a file's name without its extension."""

    def __init__(self, exams: Sequence[ExamScores], table_folder: Path) -> None:
        self._folder = table_folder.absolute()
        self._images = [
            (image, (exam_place, place))
            for exam_place, exam in enumerate(exams)
            for place, image in enumerate(exam.images)
        ]
        self._endings = cache(self._index_of_endings)
        self._locations = cache(lambda: _index((image.location, place) for image, place in self._images))
        self._sources = cache(lambda: _index(("/".join(_parts(image.source)), place) for image, place in self._images))

    def exactly(self, text: str) -> list[Place]:
        parts = _parts(text)
        name = "/".join(parts)
        return (
            self._locations().get(os.path.normpath(os.path.join(self._folder, text.replace("\\", "/"))))  # noqa: PTH118
            or self._sources().get(name)
            or self._endings(len(parts), False).get(name)
            or self._endings(len(parts), True).get(name, [])
        )

    def moved(self, text: str) -> list[Place]:
        """Where the cell is a longer path, as on another machine, that ends in an image's name in the results."""
        parts = _parts(text)
        endings = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next(filter(None, map(self._sources().get, endings)), [])

    def _index_of_endings(self, length: int, without_extension: bool) -> dict[str, list[Place]]:
        def ending(location: str) -> str:
            whole = "/".join(_parts(location)[-length:])
            return os.path.splitext(whole)[0] if without_extension else whole  # noqa: PTH122

        return _index((ending(image.location), place) for image, place in self._images)


def _parts(path: str) -> list[str]:
    # `Path` would take many times as long, for each of several hundred thousand images.
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _index(pairs: Iterable[tuple[str | None, Found]]) -> dict[str, list[Found]]:
    index = defaultdict(list)
    for name, found in pairs:
        if name:
            index[name].append(found)
    return dict(index)
