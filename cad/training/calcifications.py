"""Trains the speck model, and chooses the operating points of the calcifications."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor
from torch.nn.functional import softplus

from cad.config.inference import SpeckShape
from cad.config.training import CalcificationTraining
from cad.datasets.cases import Case
from cad.errors import CadError
from cad.findings import Box, LesionType
from cad.models import SPECK_MODEL, Model
from cad.networks.speck_net import SpeckNet
from cad.runtime import Network
from cad.stages.specks import PATCH_LAYERS, PATCH_SIZE
from cad.training.calcification_points import chosen_points
from cad.training.checkpoint import History
from cad.training.export import export, load_parameters
from cad.training.loop import Sample, Task, as_network, fit
from cad.training.publish import Trained, publish
from cad.training.run import Run
from cad.training.speck_samples import LabelledPeaks, is_cluster, labelled_peaks, real_stamps

SpeckMarks = Mapping[Path, Sequence[Box]]

# Of a handful of peaks.
_REAL, _DRAWN, _HARD, _FALSE = 1, 9, 14, 8
_HARD_SHARE = 1 / 8  # of the false peaks
# Single specks are seldom marked, so about this share of the false peaks is real. It limits what one can cost.
_UNMARKED_SHARE = 0.01
_CHUNK = 512


@dataclass(frozen=True)
class PeakDrawer:
    peaks: LabelledPeaks
    hard: np.ndarray  # false peaks

    def __call__(self, _: Case, random: np.random.Generator) -> Sample:
        """A handful from all images, since one patch is too small to be worth a step of the loader."""
        real = self.peaks.real if len(self.peaks.real) else self.peaks.drawn
        pools = ((real, _REAL), (self.peaks.drawn, _DRAWN), (self.hard, _HARD), (self.peaks.false, _FALSE))
        patches = np.concatenate([pool[random.integers(len(pool), size=count)] for pool, count in pools])
        patches = np.rot90(patches, int(random.integers(4)), axes=(2, 3))
        patches = patches.swapaxes(2, 3) if random.random() < 0.5 else patches
        return np.ascontiguousarray(patches), np.arange(len(patches)) < _REAL + _DRAWN


def train_speck_model(run: Run, settings: CalcificationTraining, marks: SpeckMarks) -> None:
    """Trains or fine-tunes on `run`'s data, and writes into `run.folder`. `marks` are single specks, by image."""
    start = run.starting_model(SPECK_MODEL)
    shape = SpeckShape(**start.manifest.network) if start else settings.network
    train, val = annotated_splits(run, settings)
    torch.manual_seed(settings.schedule.seed)
    network = SpeckNet(shape)
    if start:
        load_parameters(network, start)
    histories = _fit_in_rounds(run, settings, network, train, val, marks, start)
    example = np.zeros((2, PATCH_LAYERS, PATCH_SIZE, PATCH_SIZE), np.float32)
    exported = export(network, {"patches": example}, free_batch=True)
    thresholds, figures = chosen_points(run, train + val, exported.network, settings)
    trained = Trained(SPECK_MODEL, exported.content, shape, thresholds, figures, histories)
    publish(run, trained, settings, train + val, start)


def annotated_splits(run: Run, settings: CalcificationTraining) -> tuple[list[Case], list[Case]]:
    """The train and val images that count."""

    def limited(cases: list[Case]) -> list[Case]:
        return sorted(cases, key=lambda case: not any(map(is_cluster, case.lesions)))[: settings.most_images]

    train, val = run.splits(
        lambda case: LesionType.CALCIFICATION in case.annotated, "image annotated for calcifications"
    )
    return limited(train), limited(val)


def _fit_in_rounds(
    run: Run,
    settings: CalcificationTraining,
    network: SpeckNet,
    train: list[Case],
    val: list[Case],
    marks: SpeckMarks,
    start: Model | None,
) -> dict[str, History]:
    """Trains `network` in place. The second round sees more of the false peaks that fooled the first."""
    with_specks = [case for case in train if case.image in marks or any(map(is_cluster, case.lesions))]
    cut = run.prepared(lambda case: real_stamps(case, marks.get(case.image, ())), with_specks, "cutting out specks")
    stamps = [stamp for own in cut for stamp in own]
    peaks, val_peaks = (_read_peaks(run, cases, marks, stamps, settings.schedule.seed) for cases in (train, val))

    def validate(predict: Network) -> dict[str, float]:
        specks = np.concatenate([val_peaks.real, val_peaks.drawn])
        log_odds = _log_odds(predict, np.concatenate([specks, val_peaks.false]))
        return {"speck AP": float(average_precision_score(np.arange(len(log_odds)) < len(specks), log_odds))}

    # A file's name is no part of a fingerprint.
    used_marks = [marks.get(case.image) for case in train + val]
    fingerprint = f"{run.fingerprint(settings, start)} {hashlib.sha256(repr(used_marks).encode()).hexdigest()}"
    first = max(1, round(settings.first_round_share * settings.schedule.epochs))
    histories: dict[str, History] = {}
    hard = peaks.false
    for name, epochs in ((f"{SPECK_MODEL}-first", first), (SPECK_MODEL, settings.schedule.epochs - first)):
        if not epochs:
            break
        if histories:
            order = np.argsort(-_log_odds(as_network(network), peaks.false))
            hard = peaks.false[order[: math.ceil(_HARD_SHARE * len(order))]]
        seed = settings.schedule.seed + len(histories)
        schedule = settings.schedule.model_copy(update={"epochs": epochs, "seed": seed})
        task = Task(name, network, train, PeakDrawer(peaks, hard), _loss, validate, schedule)
        histories[name] = fit(replace(task, on_device=lambda handfuls: handfuls.flatten(0, 1)), run, fingerprint)
    return histories


def _read_peaks(
    run: Run, cases: Sequence[Case], marks: SpeckMarks, stamps: Sequence[np.ndarray], seed: int
) -> LabelledPeaks:
    def read(numbered: tuple[int, Case]) -> LabelledPeaks | None:
        number, case = numbered
        return labelled_peaks(case, marks.get(case.image, ()), stamps, np.random.default_rng([seed, number]))

    parts = [part for part in run.prepared(read, list(enumerate(cases)), "drawing specks") if part]
    if not any(len(part.drawn) and len(part.false) for part in parts):
        raise CadError(f"the {cases[0].split} images are too coarse to show calcifications")
    return LabelledPeaks.joined(parts)


def _log_odds(predict: Network, patches: np.ndarray) -> np.ndarray:
    chunks = (patches[first : first + _CHUNK].astype(np.float32) for first in range(0, len(patches), _CHUNK))
    return np.concatenate([predict(chunk)[:, 0] for chunk in chunks])


def _loss(log_odds: Tensor, is_speck: Tensor) -> Tensor:
    log_odds = log_odds.flatten()
    if_false = -torch.log(_UNMARKED_SHARE + (1 - _UNMARKED_SHARE) * torch.sigmoid(-log_odds))
    return torch.where(is_speck.flatten() > 0, softplus(-log_odds), if_false).mean()
