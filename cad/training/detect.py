"""Trains the fused YOLO models, and chooses the operating points on val."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from cad.config.inference import DetectorShape, View, pipeline_settings
from cad.config.training import DetectTraining
from cad.datasets.cases import Case
from cad.errors import CadError
from cad.evaluation.detection import FALSE_MARK_RATES, GROUPS, Marks, counted_lesions
from cad.findings import Finding, LesionType
from cad.networks.backbone import backbone_parts
from cad.networks.fused_yolo import FusedYolo, FusedYoloLoss
from cad.runtime import Network
from cad.stages.detect import MIN_CONFIDENCE, detect, detector_layers
from cad.training.detect_samples import CropDrawer, StoredFrame
from cad.training.export import export, load_parameters
from cad.training.loop import Task, fit
from cad.training.publish import Trained, publish
from cad.training.run import Run, from_small_sets

NAME = "detect"


def train_detector(run: Run, settings: DetectTraining) -> None:
    train, val = run.splits(lambda case: bool(case.annotated), "image that is annotated for a lesion type")
    for split, cases in (("train", train), ("val", val)):
        if not any(counted_lesions(case, list(LesionType)) for case in cases):
            raise CadError(f"the {split} split has no lesion of a type that its image is annotated for")
    torch.manual_seed(settings.schedule.seed)
    start = run.starting_model(NAME)
    shape = DetectorShape(**start.manifest.network) if start else settings.network
    gains_specks = settings.network.specks and not shape.specks
    shape = shape.model_copy(update={"specks": True}) if gains_specks else shape
    network = FusedYolo(shape, settings.pretrained and not start).to(run.device)
    if start:
        load_parameters(network, start, skipped=("specks.",) if gains_specks else ())
    frozen = backbone_parts(network.backbone, settings.frozen)
    pipeline = pipeline_settings()

    with TemporaryDirectory(prefix="cad-frames-") as scratch:
        paths = {id(case): Path(scratch) / f"{index}.npy" for index, case in enumerate(train + val)}
        frames = list(run.prepared(lambda case: StoredFrame.store(case, paths[id(case)]), train + val, "reading"))
        train_frames, val_frames = frames[: len(train)], frames[len(train) :]

        def detect_on_val(predict: Network, views: Sequence[View]) -> list[list[Finding]]:
            return [detect(stored.load(), predict, shape, views, pipeline.fusion) for stored in val_frames]

        scarce = from_small_sets(train_frames, [case.dataset for case in train])
        task = Task(
            NAME,
            network,
            train_frames + [stored for stored in scarce if stored.case.lesions],
            CropDrawer(settings, shape),
            FusedYoloLoss(network),
            # One view ranks the epochs in half the time.
            lambda predict: _figures(val, detect_on_val(predict, [View.ORIGINAL])),
            settings.schedule,
            frozen,
        )
        history = fit(task, run, run.fingerprint(settings, start))

        example = detector_layers(val_frames[0].load().pixels, 96, 160, shape)[None].astype(np.float32)
        exported = export(network, {"pixels": example}, free_size=True)
        findings = detect_on_val(exported.network, pipeline.views)
    thresholds = _thresholds(val, findings, settings)
    trained = Trained(NAME, exported.content, shape, thresholds, _figures(val, findings), {NAME: history})
    publish(run, trained, settings, train + val, start)


def _figures(cases: Sequence[Case], findings: Sequence[Sequence[Finding]]) -> dict[str, float]:
    """The score is the mean of AP50 and FROC sensitivity, with each group weighted by its lesions."""
    figures: dict[str, float] = {}
    scores, counts = [], []
    for group, types in GROUPS.items():
        marks = Marks.collect(cases, findings, types)
        if marks.lesions.sum():
            sensitivity = float(np.mean([marks.sensitivity_at(rate) for rate in FALSE_MARK_RATES]))
            ap50 = Marks.collect(cases, findings, types, min_iou=0.5).average_precision()
            figures |= {f"{group} AP50": ap50, f"{group} mean sensitivity": sensitivity}
            scores.append((ap50 + sensitivity) / 2)
            counts.append(marks.lesions.sum())
    return {"score": float(np.average(scores, weights=counts)), **figures}


def _thresholds(
    cases: Sequence[Case], findings: Sequence[Sequence[Finding]], settings: DetectTraining
) -> dict[str, float]:
    masses = Marks.collect(cases, findings, GROUPS["masses"])
    # Few images are annotated for calcifications. Marks on the others count as false, or nothing would limit them.
    everywhere = [replace(case, annotated=case.annotated | {LesionType.CALCIFICATION}) for case in cases]
    specks = Marks.collect(everywhere, findings, GROUPS["calcifications"])
    masses = masses if masses.patients else specks
    return {
        **{str(point): _lowest(masses, rate) for point, rate in settings.false_marks.items()},
        **{
            f"{point} calcification": _lowest(specks, rate)
            for point, rate in settings.calcification_false_marks.items()
        },
    }


def _lowest(marks: Marks, false_mark_rate: float) -> float:
    """The lowest confidence at which the false marks stay within the rate."""
    within = (
        level for level in np.arange(MIN_CONFIDENCE, 1, 0.005) if marks.at_confidence(level)[0] <= false_mark_rate
    )
    return round(float(next(within, 1.0)), 3)
