"""Writes a trained stage into a weights folder: the model, its manifest and its curves."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from matplotlib.figure import Figure

import cad
from cad.config.load import Settings
from cad.datasets.patients import PatientsImage, names_to_record
from cad.files import write_atomically
from cad.findings import Split
from cad.models import Manifest, Model
from cad.training.checkpoint import History
from cad.training.run import Run

_FEW_PATIENTS = 30


class SeenImage(PatientsImage, Protocol):
    @property
    def dataset(self) -> str: ...

    @property
    def split(self) -> Split | None: ...


@dataclass(frozen=True)
class Trained:
    name: str
    content: bytes
    shape: Settings
    thresholds: dict[str, float]
    val_figures: dict[str, float]
    histories: dict[str, History]
    more_for_manifest: dict[str, Any] = field(default_factory=dict)


def publish(
    run: Run,
    trained: Trained,
    settings: Settings,
    seen: Sequence[SeenImage],
    start: Model | None,
    option: str = "--weights",
) -> None:
    # Weights get passed on, so a user's patient ids and folder names stay out of them.
    patients = names_to_record(seen) if run.public_data else set()
    images = Counter(f"{case.dataset if run.public_data else 'private'} {case.split}" for case in seen)
    manifest = Manifest(
        sha256=hashlib.sha256(trained.content).hexdigest(),
        network=trained.shape.model_dump(mode="json"),
        thresholds=trained.thresholds,
        val={name: round(value, 4) for name, value in trained.val_figures.items()},
        training={
            "version": cad.__version__,
            "images": dict(sorted(images.items())),
            "started_from": start.manifest.sha256 if start else None,
            "settings": settings.model_dump(mode="json", exclude={"network"}),
        },
        public_patients_seen=sorted(patients.union(start.manifest.public_patients_seen if start else ())),
        **trained.more_for_manifest,
    )
    write_atomically(run.folder / f"{trained.name}.onnx", trained.content)
    write_atomically(run.folder / f"{trained.name}.json", manifest.model_dump_json(indent=1) + "\n")
    _draw_curves(trained.histories, run.folder / f"{trained.name}-curves.png")
    figures = "  ".join(f"{name} {value:.3f}" for name, value in trained.val_figures.items())
    run.console.print(f"{trained.name} on val: {figures}")
    if start and trained.thresholds and trained.thresholds.items() >= start.manifest.thresholds.items():
        run.console.print("Its thresholds are those of the starting weights.")
    elif trained.thresholds and has_small_val(seen):
        run.console.print(f"Its thresholds were chosen on only {_val_patients(seen)} val patients, so they are rough.")
    run.console.print(f"Use it with {option} {run.folder}. The checkpoints/ in it serve only to resume, and can go.")


def has_small_val(cases: Sequence[SeenImage]) -> bool:
    """Whether val has too few patients to choose thresholds well."""
    return _val_patients(cases) < _FEW_PATIENTS


def _val_patients(cases: Sequence[SeenImage]) -> int:
    return len({case.patient for case in cases if case.split == Split.VAL})


def _draw_curves(histories: dict[str, History], path: Path) -> None:
    figure = Figure(figsize=(10, 3.6 * len(histories)), layout="constrained")
    for (name, history), (loss_axes, val_axes) in zip(
        histories.items(), figure.subplots(len(histories), 2, squeeze=False), strict=True
    ):
        for key in list(history.epochs[-1])[1:]:
            points = [(epoch["epoch"], epoch[key]) for epoch in history.epochs if key in epoch]
            (loss_axes if key == "loss" else val_axes).plot(*zip(*points, strict=True), marker=".", label=key)
        val_axes.axvline(history.epochs[history.best_index]["epoch"], color="grey", linestyle=":", label="kept")
        loss_axes.set(title=f"{name}: training loss", xlabel="epoch")
        val_axes.set(title=f"{name}: val", xlabel="epoch")
        val_axes.legend(fontsize="small")
    figure.savefig(path, dpi=100)
