"""Finds the exam or the image that a cell of the sheet names. Each finder answers with all that fit."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from cad.store.identity import bare_id_hash, id_hash
from cad.store.records import ExamScores, ImageScores
from cad.validation.sheet import Key

Place = tuple[int, int]  # of an exam among the exams, and of an image among its images
Found = TypeVar("Found")

_MOST_PARTS = 16  # of a path, counted from its end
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


def find_images(names: Iterable[str], exams: Sequence[ExamScores], table_folder: Path) -> dict[str, list[Place]]:
    """By a path, or by the end of one, down to a file's name without its extension.

    Each way is one pass over the images, for the names that are still open. So little is held at once.
    """
    names, folder = list(dict.fromkeys(names)), str(table_folder.absolute())
    found: dict[str, list[Place]] = {}

    def look_up(of_name: Callable[[str], str], of_image: Callable[[ImageScores], Iterable[str]]) -> None:
        if wanted := {name: of_name(name) for name in names if name not in found}:
            index = _index_of_images(exams, of_image, set(wanted.values()))
            found.update((name, index[key]) for name, key in wanted.items() if key in index)

    def from_table(name: str) -> str:
        return os.path.normpath(os.path.join(folder, name.replace("\\", "/")))  # noqa: PTH118

    look_up(from_table, lambda image: [image.location])
    look_up(_plain_path, lambda image: [_plain_path(image.source)])
    look_up(_plain_path, lambda image: _endings(image.location))
    look_up(_plain_path, lambda image: _endings(os.path.splitext(image.location)[0]))  # noqa: PTH122

    # A longer path, as from another machine, may end in an image's name in the results.
    left = {name: _endings(name) for name in names if name not in found}
    wanted_endings = {ending for endings in left.values() for ending in endings}
    sources = _index_of_images(exams, lambda image: [_plain_path(image.source)], wanted_endings) if left else {}
    moved = {name: next(filter(None, map(sources.get, endings)), []) for name, endings in left.items()}
    # A/IM1 and B/IM1 both end in IM1. So that decides only if nothing else claims the image.
    claims = Counter(places[0] for places in (*found.values(), *moved.values()) if len(places) == 1)
    return found | {name: places for name, places in moved.items() if places and claims[places[0]] == 1}


def _index_of_images(
    exams: Sequence[ExamScores], keys_of: Callable[[ImageScores], Iterable[str]], wanted: set[str]
) -> dict[str, list[Place]]:
    return _index(
        (key, (exam_place, place))
        for exam_place, exam in enumerate(exams)
        for place, image in enumerate(exam.images)
        for key in keys_of(image)
        if key in wanted
    )


def _plain_path(path: str) -> str:
    return "/".join(_parts(path))


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = _parts(path)[-_MOST_PARTS:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _parts(path: str) -> list[str]:
    # `Path` would take many times as long, for each of several hundred thousand images.
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _index(pairs: Iterable[tuple[str | None, Found]]) -> dict[str, list[Found]]:
    index = defaultdict(list)
    for name, found in pairs:
        if name:
            index[name].append(found)
    return dict(index)
