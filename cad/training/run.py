"""What every recipe is given: the data, where to write, where to start, and the device."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import torch
from rich.console import Console
from rich.progress import track

from cad.config.load import Settings
from cad.datasets.cases import Case, in_split
from cad.errors import CadError, first_line
from cad.findings import Split
from cad.models import Model, find_model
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
            raise CadError(f"the {'val' if train else 'train'} split has no {need}")
        return train, val

    def starting_model(self, name: str) -> Model | None:
        return find_model(name, self.start_from) if self.start_from else None

    def prepared(self, prepare: Callable[[Item], Prepared], items: Sequence[Item], what: str) -> Iterator[Prepared]:
        return map_in_threads(prepare, items, lambda steps, total: self.tracked(steps, what, total))

    def tracked(self, steps: Iterable[Prepared], what: str, total: int) -> Iterable[Prepared]:
        return track(steps, what, total, console=self.console, transient=True, disable=not self.console.is_terminal)

    def fingerprint(self, settings: Settings, start: Model | None) -> str:
        """Tells this run from another, by labels alone: no name or id goes into it."""
        labels = [
            (
                case.split.value,
                sorted(map(str, case.annotated)),
                [(str(one.type), *one.box, one.malignant) for one in case.lesions],
            )
            for case in self.cases
            if case.split != Split.TEST
        ]
        origin = start.manifest.sha256 if start else None
        return hashlib.sha256(repr((settings.model_dump_json(), origin, labels)).encode()).hexdigest()


def from_small_sets(items: Sequence[Item], datasets: Sequence[str]) -> list[Item]:
    """Those of data sets under half the largest one's size. They bring the other scanners, so recipes repeat them."""
    sizes = Counter(datasets)
    return [item for item, name in zip(items, datasets, strict=True) if 2 * sizes[name] < max(sizes.values())]
