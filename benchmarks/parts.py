"""What each part of the pipeline earns, on the val splits of the three mammogram sets under $CAD_DATA."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from common import print_tables, run_in, with_interval
from torch import Tensor, nn
from torch.nn.functional import interpolate

from cad import Pipeline
from cad.config.inference import Turn
from cad.config.training import ClassifyTraining, SegmentTraining, load_settings
from cad.datasets.cases import Case, in_split, load_cases
from cad.evaluation.classification import Scores
from cad.evaluation.detection import GROUPS, Marks
from cad.evaluation.segmentation import ellipse_in
from cad.findings import Preset, Split
from cad.models import find_model
from cad.networks.associated_resunets import AssociatedResUNets
from cad.networks.backbone import standardised
from cad.networks.breastnet_svm import BreastNetSvm
from cad.runtime import NamedNetwork
from cad.stages.detect import MODEL1_ROWS, MODEL2_ROWS, detect
from cad.stages.roi import ROI_SIZE
from cad.stages.segment import outline
from cad.training.classify import Lesions, fit_classifier
from cad.training.loop import as_network, fit
from cad.training.scoring_samples import truth_of
from cad.training.segment import mean_dice, outlining_task, read_masked

# The variants of a stage train from scratch, all for the same short time.
OUTLINING_EPOCHS = 3
BREASTNET_SCHEDULE = {"epochs": 4, "repeats": 2}
LEARNING_RATES = {"sgd": 0.01, "adam": 0.0007, "rmsprop": 0.0003}


@cache
def cases() -> list[Case]:
    return load_cases([Path(name) for name in ("cbis-ddsm", "inbreast", "mias")])


def detection(_: Path) -> Iterator[Sequence[str]]:
    pipeline, val = Pipeline(), in_split(cases(), Split.VAL)
    views, shape = pipeline.settings.views, pipeline.models.detector_shape
    variants = {
        "Model 1 alone": (MODEL2_ROWS, views),
        "Model 2 alone": (MODEL1_ROWS, views),
        "Both on one view, so without IoU scores": ({}, [Turn.ORIGINAL]),
        "The fusion": ({}, views),
    }
    found: dict[str, list] = {name: [] for name in variants}
    for case in val:
        frame, outputs = case.frame(), {}

        def silenced(rows: dict, layers: np.ndarray, outputs: dict = outputs) -> dict:
            if (key := layers.tobytes()) not in outputs:
                outputs[key] = pipeline.models.detect.outputs(layers)
            output = outputs[key]["boxes"].copy()
            output[:, [score_row for _, score_row in rows.values()]] = 0
            return outputs[key] | {"boxes": output}

        for name, (rows, chosen) in variants.items():
            found[name].append(detect(frame, partial(silenced, rows), shape, chosen, pipeline.settings.fusion).findings)
    yield "Detection", "Masses, AP50", "Masses, sensitivity at 0.5", "At 1"
    for name, findings in found.items():
        strict = Marks.collect(val, findings, GROUPS["masses"], min_iou=0.5)
        masses = Marks.collect(val, findings, GROUPS["masses"])
        sensitivities = (f"{masses.sensitivity_at(rate):.3f}" for rate in (0.5, 1))
        yield name, with_interval(strict.average_precision, strict.patients), *sensitivities


class PlainUnet(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        from segmentation_models_pytorch import Unet

        self.size = size
        self.unet = Unet("resnet18", 4, None, decoder_channels=(64, 48, 32, 16), in_channels=2)

    def forward(self, roi: Tensor) -> Tensor:
        logits = self.unet(standardised(interpolate(roi, self.size, mode="bilinear")))
        return interpolate(logits, ROI_SIZE, mode="bilinear")


def outlining(folder: Path) -> Iterator[Sequence[str]]:
    run = run_in(folder, cases())
    settings = load_settings(SegmentTraining, "train-segment").with_epochs(OUTLINING_EPOCHS)
    _, train, val = read_masked(run)

    def row(name: str, outlined) -> list[str]:
        return [name, *(f"{mean_dice(val, outlined, jitter):.3f}" for jitter in (0, settings.box_jitter))]

    def with_attention(attention: bool) -> nn.Module:
        return AssociatedResUNets(settings.network.model_copy(update={"attention": attention}))

    yield "Outlining", "Dice, true boxes", "Dice, jittered boxes"
    yield row("An ellipse in the box", lambda _, box: ellipse_in(box))
    builders = {
        "A plain U-Net": partial(PlainUnet, settings.network.inner_size),
        "Associated-ResUNets without attention": partial(with_attention, False),
        "Associated-ResUNets": partial(with_attention, True),
    }
    for name, build in builders.items():
        torch.manual_seed(0)
        task = outlining_task(name, build(), train, val, settings)
        fit(task, run, run.fingerprint(settings, None))
        yield row(name, partial(outline, network=as_network(task.network)))
    yield row("The shipped one, fully trained", partial(outline, network=find_model("segment").open()))


def scoring(folder: Path) -> Iterator[Sequence[str]]:
    run = run_in(folder, cases())
    paper = load_settings(ClassifyTraining, "train-classify", Preset.PAPER)
    lesions = Lesions.read(run, paper)
    truth = truth_of(lesions.val)

    def auc_of(predict: NamedNetwork) -> str:
        scores = Scores(truth, lesions.val_scores(predict), truth)
        return with_interval(scores.auc, [item.patch.patient for item in lesions.val])

    def trained(size: int, optimizer: str) -> NamedNetwork:
        changes = {**BREASTNET_SCHEDULE, "optimizer": optimizer, "learning_rate": LEARNING_RATES[optimizer]}
        settings = paper.model_copy(update={"breastnet_schedule": paper.breastnet_schedule.model_copy(update=changes)})
        torch.manual_seed(0)
        network = BreastNetSvm(paper.network.model_copy(update={"breastnet_size": size})).to(run.device)
        fit_classifier(run, settings, f"{size}-{optimizer}", network, lesions, run.fingerprint(settings, None))
        return as_network(network)

    yield "Scoring, AUC", "SGD", "Adam", "RMSprop"
    for size in (16, 32, 48):
        yield f"BreastNet-SVM at {size} pixels", *(auc_of(trained(size, optimizer)) for optimizer in LEARNING_RATES)
    yield (
        "The shipped `paper` preset: 32 pixels, fully trained",
        "",
        auc_of(Pipeline("paper").models.classify.outputs),
        "",
    )
    yield "The shipped default", "", auc_of(Pipeline().models.classify.outputs), ""


if __name__ == "__main__":
    print_tables(__doc__, {"detection": detection, "outlining": outlining, "scoring": scoring})
