"""What every recipe is given: the data, where to write, where to start, and the device."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from rich.console import Console
from rich.progress import track

from cad.config.load import Settings
from cad.datasets.cases import Case, in_split
from cad.errors import CadError, UsageError, first_line
from cad.findings import Split
from cad.models import Model, find_model, holds_model
from cad.threads import map_in_threads

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")


def torch_device(name: str | None = None) -> torch.device:
    """Without a name, a GPU if there is one."""
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name or best).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise CadError(f"cannot use {name or best}: {first_line(error)}") from error


@dataclass(frozen=True)
class Run:
    cases: Sequence[Case]
    folder: Path
    console: Console
    start_from: Path | None = None  # a weights folder to fine-tune
    public_data: bool = False  # only then do patient ids go into the manifest
    device: torch.device = field(default_factory=torch_device)

    def splits(self, is_usable: Callable[[Case], bool], need: str) -> tuple[list[Case], list[Case]]:
        """The train and val cases that a stage can use. No recipe gets the test cases."""
        train, val = (
            [case for case in in_split(self.cases, split) if is_usable(case)] for split in (Split.TRAIN, Split.VAL)
        )
        if not train or not val:
            hint = "" if all(case.split_given for case in self.cases) else "; with few patients, add a split column"
            raise CadError(f"the {'val' if train else 'train'} split has no {need}{hint}")
        return train, val

    def starting_model(self, name: str) -> Model | None:
        """The weights to fine-tune, or None to start afresh."""
        if not self.start_from:
            return None
        if self.start_from.is_dir() and not holds_model(self.start_from, name):
            raise UsageError(f"--from {self.start_from} holds no {name}.onnx; for the shipped one, give --from shipped")
        return find_model(name, self.start_from)

    def folder_with(self, name: str) -> Path | None:
        """Where another stage's model comes from: this run's folder, else the starting one. None is the shipped one."""
        return next((one for one in (self.folder, self.start_from) if one and holds_model(one, name)), None)

    def prepared(self, prepare: Callable[[Item], Prepared], items: Sequence[Item], what: str) -> Iterator[Prepared]:
        return map_in_threads(prepare, items, lambda steps, total: self.tracked(steps, what, total))

    def tracked(self, steps: Iterable[Prepared], what: str, total: int) -> Iterable[Prepared]:
        return track(steps, what, total, console=self.console, transient=True, disable=not self.console.is_terminal)

    def fingerprint(self, settings: Settings, start: Model | None) -> str:
        """Tells this run from one with other settings, starting weights, pixels or labels. It holds no name or id."""
        origin = start.manifest.sha256 if start else None
        cases = [case for case in self.cases if case.split != Split.TEST]
        contents = list(self.prepared(_content_of, cases, "checking"))
        return hashlib.sha256(repr((settings.model_dump_json(), origin, contents)).encode()).hexdigest()


def _content_of(case: Case) -> tuple[Any, ...]:
    lesions = [
        (str(one.type), *one.box, one.malignant, one.birads, sorted(one.descriptors), file_hash(one.mask))
        for one in case.lesions
    ]
    labels = (sorted(map(str, case.annotated)), case.malignant, case.birads, str(case.density), case.view)
    return (case.split.value, file_hash(case.image), *labels, lesions)


def file_hash(path: Path | None) -> str | None:
    """None for a file that cannot be read. Reading it for training will say why."""
    if path is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def from_small_sets(items: Sequence[Item], datasets: Sequence[str]) -> list[Item]:
    """Those of data sets under half the largest one's size. They bring the other scanners, so recipes repeat them."""
    sizes = Counter(datasets)
    return [item for item, name in zip(items, datasets, strict=True) if 2 * sizes[name] < max(sizes.values())]
