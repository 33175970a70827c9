"""Finds the files to analyse, and names their outputs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cad.errors import UsageError
from cad.files import STATE_FOLDER, walk
from cad.images.read import IMAGE_SUFFIXES
from cad.outputs.report.pictures import PICTURE_FOLDER

_OWN_PICTURE = re.compile(r".+\.(overlay|mask-\d+)\.png")


class Input(NamedTuple):
    path: str
    name: str  # below the output folder: the input's path below what all inputs share, with its extension
    was_named: bool  # by the user, and not only found in a folder
    location: Path  # absolute, since a cluster's workers have another current folder

    def may_be_stray(self) -> bool:
        """Whether a file that turns out to be no image is litter, and not a damaged image."""
        path = Path(self.path)
        return not self.was_named and (path.suffix.lower() not in IMAGE_SUFFIXES or path.name.startswith("._"))

    def is_own_picture(self) -> bool:
        return not self.was_named and bool(_OWN_PICTURE.fullmatch(Path(self.path).name))


def discover(given: Sequence[Path], output: Path) -> list[Input]:
    if not given:
        raise UsageError("no input was given")
    # Links are not resolved here, so that the outputs mirror the tree as the user sees it.
    absolute = [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in absolute]))
    inputs: dict[str, Input] = {}
    for path, full in zip(given, absolute, strict=True):
        is_folder = path.is_dir()
        for file in walk(path, (STATE_FOLDER, PICTURE_FOLDER), [output]) if is_folder else [path]:
            name = str((full / file.relative_to(path)).relative_to(root))
            inputs.setdefault(name, Input(str(file), name, not is_folder, file.absolute()))
    return list(inputs.values())
