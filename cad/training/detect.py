"""Trains the fused YOLO models and their cancer map, from boxes and from outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from cad.config.inference import DetectorShape, Turn, pipeline_settings
from cad.config.training import DetectTraining
from cad.datasets.cases import Case
from cad.errors import CadError
from cad.evaluation.detection import counted_lesions
from cad.files import SHIPPED_WEIGHTS
from cad.findings import LesionType
from cad.models import Model, find_model
from cad.networks.backbone import backbone_parts
from cad.networks.fused_yolo import FusedYolo, FusedYoloLoss
from cad.runtime import NamedNetwork
from cad.stages.detect import Detection, detect, detector_layers
from cad.training.checkpoint import History
from cad.training.detect_figures import chosen_thresholds, density_thresholds, natural_density_thresholds, val_figures
from cad.training.detect_samples import BreastDrawer, epoch_pools
from cad.training.export import Exported, export, load_parameters
from cad.training.integers.convert import suits_integers, with_integer_backbone
from cad.training.loop import Task, as_network, fit
from cad.training.model_labels import is_unboxed_cancer, with_model_box, write_model_labels
from cad.training.outcomes import has_both_outcomes, map_loss, trait_loss
from cad.training.publish import Trained, has_small_val, publish
from cad.training.remembering import Memory
from cad.training.run import Run
from cad.training.stored_frame import StoredFrame
from cad.training.tone import varied_tone

NAME = "detect"

_BOX_WEIGHT, _MAP_WEIGHT, _TRAIT_WEIGHT = 0.4, 2.0, 1.0
_ROUNDING_SAMPLES = 32
_MOST_LOSS_TO_INTEGERS = 0.005  # of the val score
# The parts of the network that each key of its shape adds.
_OPTIONAL_PARTS = {"specks": ("specks.",), "cancer_map": ("cancer.", "breast.")}


@dataclass(frozen=True)
class Trainer:
    run: Run
    settings: DetectTraining
    shape: DetectorShape
    network: FusedYolo
    frozen: Sequence[nn.Module]
    untrained: tuple[str, ...]
    memory: Memory | None
    val: Sequence[StoredFrame]
    fingerprint: str

    def detections(self, frames: Sequence[StoredFrame], network: NamedNetwork, quick: bool = False) -> list[Detection]:
        """`quick` shows each frame one way only, which ranks the epochs in half the time."""
        pipeline = pipeline_settings()
        turns = [Turn.ORIGINAL] if quick else pipeline.views
        tracked = self.run.tracked(frames, "detecting", len(frames))
        return [detect(stored.load(), network, self.shape, turns, pipeline.fusion) for stored in tracked]

    def fit(self, name: str, frames: Sequence[StoredFrame], epochs: int) -> History:
        box_loss, val_cases = FusedYoloLoss(self.network), [stored.case for stored in self.val]

        def loss(outputs: dict, lesions: Tensor, annotated: Tensor, *targets: Tensor) -> Tensor:
            total = _BOX_WEIGHT * box_loss(outputs["heads"], lesions, annotated)
            if self.shape.cancer_map:
                regions, risks, traits = targets
                total = total + _MAP_WEIGHT * map_loss(outputs["cancer_map"], regions, risks)
                total = total + _TRAIT_WEIGHT * trait_loss(outputs["density"], outputs["oblique"], traits)
            return total + self.memory.loss(outputs) if self.memory else total

        def augmented(layers: Tensor) -> Tensor:
            layers = varied_tone(layers)
            return self.memory.shown(layers) if self.memory else layers

        task = Task(
            name,
            self.network,
            epoch_pools(_without_unbalanced_negatives(frames)),
            BreastDrawer(self.settings, self.shape),
            loss,
            lambda predict: val_figures(val_cases, self.detections(self.val, predict, quick=True)),
            self.settings.schedule.model_copy(update={"epochs": epochs}),
            self.frozen,
            augmented,
            self.untrained,
        )
        return fit(task, self.run, self.fingerprint)

    def fit_in_rounds(self, frames: Sequence[StoredFrame]) -> dict[str, History]:
        """First on the given labels, and then also on the cancers that the first round's detector has boxed."""
        epochs = self.settings.schedule.epochs
        # Only starting weights with a cancer map can box cancers before any training.
        fewest_first_epochs = 0 if self.run.start_from and not self.untrained else 1
        first_epochs = max(fewest_first_epochs, round(self.settings.first_round_share * epochs))
        can_label = self.shape.cancer_map and any(is_unboxed_cancer(stored.case) for stored in frames)
        if not can_label or first_epochs == epochs:
            return {NAME: self.fit(NAME, frames, epochs)}
        first = {f"{NAME}-first": self.fit(f"{NAME}-first", frames, first_epochs)} if first_epochs else {}
        second = replace(self, untrained=()).fit(NAME, self.with_model_boxes(frames), epochs - first_epochs)
        return first | {NAME: second}

    def with_model_boxes(self, frames: Sequence[StoredFrame]) -> list[StoredFrame]:
        """`frames`, in which the network has boxed the cancers that it is sure of."""
        cancers = [stored for stored in frames if is_unboxed_cancer(stored.case)]
        detections = self.detections(cancers, as_network(self.network, self.settings.schedule.precision))
        cases = [with_model_box(stored.case, found) for stored, found in zip(cancers, detections, strict=True)]
        table = self.run.folder / "checkpoints" / "detect-model-labelled.csv"
        write_model_labels(cases, table)
        boxed = {
            stored.path: stored.relabelled(case) for stored, case in zip(cancers, cases, strict=True) if case.lesions
        }
        self.run.console.print(f"{NAME}: {len(boxed)} of {len(cancers)} cancers are now model-labelled; see {table}")
        return [boxed.get(stored.path, stored) for stored in frames]

    def exported(self, frames: Sequence[StoredFrame]) -> tuple[Exported, list[Detection]]:
        """The model to write, and its detections on val. `frames` are those of the train split."""
        example = detector_layers(frames[0].load().pixels, 96, 160, self.shape)[None].astype(np.float32)
        in_floats = export(self.network, {"pixels": example}, free_size=True)
        by_floats = self.detections(self.val, in_floats.network.outputs)
        if not (self.settings.integers and suits_integers(self.shape.backbone)):
            return in_floats, by_floats
        in_integers = with_integer_backbone(in_floats, self.network.backbone, self._varied_samples(frames))
        by_integers = self.detections(self.val, in_integers.network.outputs)
        cases = [stored.case for stored in self.val]
        float_score, integer_score = (val_figures(cases, found)["score"] for found in (by_floats, by_integers))
        holds = integer_score >= float_score - _MOST_LOSS_TO_INTEGERS
        self.run.console.print(
            f"{NAME}: the score is {float_score:.3f} in floats and {integer_score:.3f} in integers, "
            f"so it is written in {'integers, which is faster' if holds else 'floats'}"
        )
        return (in_integers, by_integers) if holds else (in_floats, by_floats)

    def _varied_samples(self, frames: Sequence[StoredFrame]) -> Iterator[Tensor]:
        """Grey levels as training draws them, so that the integers' ranges also fit other scanners."""
        draw, random = BreastDrawer(self.settings, self.shape), np.random.default_rng(self.settings.schedule.seed)
        torch.manual_seed(self.settings.schedule.seed)
        for _ in range(_ROUNDING_SAMPLES):
            layers = draw(frames, random)[0]
            yield varied_tone(torch.from_numpy(layers[None, :1]).float())


def train_detector(run: Run, settings: DetectTraining) -> None:
    """Trains or fine-tunes the detector on `run`'s data, and writes it into `run.folder`."""
    train, val = run.splits(_is_labelled, "image with a label, or one that is annotated for a lesion type")
    for split, cases in (("train", train), ("val", val)):
        if not (_has_boxes(cases) or has_both_outcomes(cases)):
            raise CadError(f"the {split} split needs a boxed lesion, or images with and without cancer")
    if not run.start_from and not _has_boxes(train):
        run.console.print(
            f"{NAME}: outcomes alone cannot teach a new detector to box, so it starts from the shipped one"
        )
        run = replace(run, start_from=SHIPPED_WEIGHTS)
    start = run.starting_model(NAME)
    torch.manual_seed(settings.schedule.seed)
    shape, untrained = _shape_and_new_parts(settings, start, has_both_outcomes(train))
    if not shape.cancer_map and not (_has_boxes(train) and _has_boxes(val)):
        raise CadError("without a cancer map, the train and val splits each need a boxed lesion")
    network = FusedYolo(shape, settings.pretrained and not start, settings.drop_path).to(run.device)
    memory = None
    if start:
        load_parameters(network, start, skipped=untrained)
        memory = Memory(network, train, DetectorShape(**start.manifest.network).cancer_map)
    frozen = backbone_parts(network.backbone, settings.frozen)

    with TemporaryDirectory(prefix="cad-frames-") as scratch:
        places = [(case, Path(scratch) / f"{index}.npz") for index, case in enumerate(train + val)]
        frames = list(run.prepared(lambda place: StoredFrame.store(*place), places, "reading"))
        train_frames, val_frames = frames[: len(train)], frames[len(train) :]
        fingerprint = run.fingerprint(settings, start)
        trainer = Trainer(run, settings, shape, network, frozen, untrained, memory, val_frames, fingerprint)
        histories = trainer.fit_in_rounds(train_frames)
        exported, detections = trainer.exported(train_frames)

    # What val cannot choose stays as it was.
    thresholds = {**natural_density_thresholds(), **(start or find_model(NAME)).manifest.thresholds}
    is_unchanged = not settings.schedule.blend_with_last and all(one.kept_the_start for one in histories.values())
    if not (is_unchanged and has_small_val(val)):
        thresholds |= chosen_thresholds(val, detections, settings) | density_thresholds(val, detections)
    trained = Trained(NAME, exported.content, shape, thresholds, val_figures(val, detections), histories)
    publish(run, trained, settings, train + val, start)


def _shape_and_new_parts(
    settings: DetectTraining, start: Model | None, has_outcomes: bool
) -> tuple[DetectorShape, tuple[str, ...]]:
    """Starting weights keep their shape, but gain the optional parts that are wanted and can be taught."""
    wanted = settings.network.model_copy(update={"cancer_map": settings.network.cancer_map and has_outcomes})
    if not start:
        return wanted, ()
    shape = DetectorShape(**start.manifest.network)
    gained = [key for key in _OPTIONAL_PARTS if getattr(wanted, key) and not getattr(shape, key)]
    new_parts = tuple(part for key in gained for part in _OPTIONAL_PARTS[key])
    return shape.model_copy(update=dict.fromkeys(gained, True)), new_parts


def _without_unbalanced_negatives(frames: Sequence[StoredFrame]) -> list[StoredFrame]:
    """Until some of a set's cancers have boxes, its healthy images would teach that its scanner shows no lesion."""
    with_boxes = {stored.case.dataset for stored in frames if stored.case.lesions}
    waiting = {stored.case.dataset for stored in frames if stored.case.malignant} - with_boxes
    return [
        replace(stored, case=replace(stored.case, annotated=frozenset())) if stored.case.dataset in waiting else stored
        for stored in frames
    ]


def _is_labelled(case: Case) -> bool:
    return bool(case.annotated) or case.malignant is not None


def _has_boxes(cases: Sequence[Case]) -> bool:
    return any(counted_lesions(case, list(LesionType)) for case in cases)
