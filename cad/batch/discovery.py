"""Finds the files to analyse, and the ones that a table's row means."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from cad.errors import CadError, UsageError
from cad.files import STATE_FOLDER, location_of, walk
from cad.images.read import IMAGE_SUFFIXES
from cad.outputs.report.pictures import PICTURE_FOLDER

_OWN_PICTURE = re.compile(r".+\.(overlay|mask-\d+)\.png")


class Input(NamedTuple):
    path: str  # as the user gave it
    name: str  # wanted for its outputs: its path below what all inputs share, with its extension
    was_named: bool  # by the user, and not only found in a folder
    location: str  # as the store knows it: see `location_of`

    def may_be_stray(self) -> bool:
        """Whether a file that turns out to be no image is litter, and not a damaged image."""
        path = Path(self.path)
        return not self.was_named and (path.suffix.lower() not in IMAGE_SUFFIXES or path.name.startswith("._"))

    def is_own_picture(self) -> bool:
        return not self.was_named and bool(_OWN_PICTURE.fullmatch(Path(self.path).name))


def discover(given: Sequence[Path], output: Path, root: Path | None = None) -> list[Input]:
    """Outputs are named from `root`, which is by default the deepest folder that all inputs share."""
    if not given:
        raise UsageError("no input was given")
    # Links are not resolved here, so that the outputs mirror the tree as the user sees it.
    absolute = [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100
    are_folders = [os.path.isdir(path) for path in given]  # noqa: PTH112 (Path.is_dir raises where access is denied)
    folders = [path if is_folder else path.parent for path, is_folder in zip(absolute, are_folders, strict=True)]
    top = os.path.abspath(root) if root else os.path.commonpath(folders)  # noqa: PTH100
    real_folder = cache(os.path.realpath)
    inputs: dict[str, Input] = {}
    for path, full, is_folder in zip(given, absolute, are_folders, strict=True):
        below_root = full.relative_to(top).parts
        for file in walk(path, (STATE_FOLDER, PICTURE_FOLDER), [output]) if is_folder else [path]:
            name = os.sep.join(below_root + file.parts[len(path.parts) :]) or full.name  # noqa: PTH118
            location = str(Path(real_folder(file.parent), file.name))
            inputs.setdefault(location, Input(str(file), name, not is_folder, location))
    if not inputs:
        raise CadError(f"{given[0]}: the folder holds no files")
    return list(inputs.values())


class InputFinder:
    """Matches the paths that `table` holds to the inputs, each in constant time."""

    def __init__(self, table: Path, inputs: Sequence[Input]) -> None:
        self._table, self._inputs = table, inputs
        self._by_location = {given.location: [given] for given in inputs}
        self._by_target: dict[str, list[Input]] = defaultdict(list)
        for given in inputs:
            is_link = os.path.islink(given.location)  # noqa: PTH114
            self._by_target[os.path.realpath(given.location) if is_link else given.location].append(given)
        self._by_ending: dict[int, dict[tuple[str, ...], list[Input]]] = {}

    def find(self, written: str, bases: Sequence[Path]) -> list[Input]:
        """The inputs that are the file at this path, below the first of `bases` that has one."""
        if path := existing_path(written, bases):
            return self._by_location.get(location_of(path)) or self._by_target.get(os.path.realpath(path), [])
        # The file is not where the entry says, so the end of its path has to identify it.
        ending = path_parts(written)
        found = self._ending_in(len(ending)).get(ending, [])
        if len(found) > 1:
            raise CadError(f"{self._table}: '{written}' fits {len(found)} of the inputs; give more of its path")
        return found

    def _ending_in(self, length: int) -> dict[tuple[str, ...], list[Input]]:
        if length not in self._by_ending:
            self._by_ending[length] = defaultdict(list)
            for given in self._inputs:
                self._by_ending[length][Path(given.path).absolute().parts[-length:]].append(given)
        return self._by_ending[length]


def path_parts(written: str) -> tuple[str, ...]:
    """A table may have been made on Windows."""
    return PurePath(written.replace("\\", "/")).parts


def existing_path(written: str, bases: Sequence[Path]) -> Path | None:
    places = (path for base in bases for path in (base / written, base.joinpath(*path_parts(written))))
    return next(filter(os.path.lexists, places), None)
