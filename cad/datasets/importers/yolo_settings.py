"""What a YOLO folder says about itself: its classes, and which images are in which split."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cad.config.load import read_yaml
from cad.datasets.importers import naming
from cad.datasets.importers.records import Download, read_lines
from cad.datasets.splits import most_guarded
from cad.errors import CadError
from cad.findings import Split
from cad.images.read import IMAGE_SUFFIXES


@dataclass
class YoloSettings:
    class_names: dict[str, str]  # by number
    has_keypoints: bool = False
    splits: dict[Path, Split] = field(default_factory=dict)  # of the images that are listed
    missing: list[str] = field(default_factory=list)  # folders, lists and images that are named but not there


def read_settings(download: Download) -> YoloSettings:
    """From ultralytics' data.yaml, else from the obj.data or the bare lists of Darknet and CVAT."""
    folder, values = _find_values(download)
    settings = YoloSettings(_class_names(values.get("names"), download), "kpt_shape" in values)
    root = _resolve(str(values.get("path") or "."), [folder], download) or folder
    listed: dict[Split, set[Path]] = {split: set() for split in Split}
    for key, entries in values.items():
        if split := naming.split_named(str(key)):
            for entry in filter(None, entries if isinstance(entries, list) else [entries]):
                listed[split].update(_images_of(str(entry), [root, folder], download, settings.missing))
    # Ultralytics demands a val entry, so a set without one repeats its train entry.
    if listed[Split.TRAIN] <= listed[Split.VAL] and listed[Split.TRAIN]:
        listed[Split.TRAIN], listed[Split.VAL] = listed[Split.VAL], set()
    for image in set().union(*listed.values()):
        settings.splits[image] = most_guarded(split for split in Split if image in listed[split])
    return settings


def _find_values(download: Download) -> tuple[Path, dict[Any, Any]]:
    """The settings, and the folder of the file that they are in."""

    def likeliest_first(path: Path) -> tuple[bool, int]:
        return path.stem.lower() != "data", len(path.parts)

    for path in sorted(download.with_suffix(".yaml", ".yml"), key=likeliest_first):
        values = read_yaml(path)
        if isinstance(values, dict) and ("names" in values or ("nc" in values and "train" in values)):
            return path.parent, values
    for path in download.with_suffix(".data"):
        pairs = [line.split("=", 1) for line in read_lines(path) if "=" in line]
        return path.parent, {key.strip(): value.strip() for key, value in pairs}
    lists = [path for path in download.with_suffix(".txt") if naming.split_named(path.stem)]
    return (lists[0].parent if lists else download.folder), {path.stem: str(path) for path in lists}


def _class_names(names: Any, download: Download) -> dict[str, str]:
    if isinstance(names, list | dict):
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {str(number): str(name) for number, name in numbered}
    for path in download.files:
        if path.name.lower() == "classes.txt" or path.suffix.lower() == ".names":
            return {str(number): name for number, name in enumerate(read_lines(path)) if name}
    if download.classes:
        return {number: number for number in download.classes}
    raise CadError(f"{download.folder}: no data.yaml or classes.txt names the classes; or say --class 0=mass")


def _images_of(entry: str, folders: list[Path], download: Download, missing: list[str]) -> Iterator[Path]:
    """An entry is a folder, an image, or a text file that lists images."""
    path = _resolve(entry, folders, download)
    if path is None:
        missing.append(entry)
    elif path.is_dir():
        yield from Download(path).images
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        yield path
    else:
        for line in filter(None, read_lines(path)):
            image = _resolve(line, [path.parent, *folders], download)
            if image and image.is_file():
                yield image
            else:
                missing.append(line)


def _resolve(written: str, folders: list[Path], download: Download) -> Path | None:
    """Paths are often those of another machine, so their leading parts go one by one until the rest is found."""
    written = written.replace("\\", "/")
    parts = written.split("/")
    endings = [written]
    for start in range(1, len(parts)):
        # Without its split's folder, the path might lead to another split's images.
        if re.fullmatch(r"images/?", "/".join(parts[start:])) and naming.split_of(Path(parts[start - 1])):
            break
        endings.append("/".join(parts[start:]))
    candidates = [Path(os.path.normpath(folder / ending)) for ending in endings if ending for folder in folders]
    inside = [path for path in candidates if path.is_relative_to(download.folder)]
    return next((path for path in (*inside, *candidates[: len(folders)]) if path.exists()), None)
