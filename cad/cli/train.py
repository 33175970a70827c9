"""`cad train`."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cad.cli import options
from cad.cli.figures import print_figures
from cad.cli.text import plain_console
from cad.errors import CadError, MissingExtra, UsageError
from cad.files import SHIPPED_WEIGHTS
from cad.findings import Preset

if TYPE_CHECKING:
    from cad.training.run import Run

app = typer.Typer(help="Train or fine-tune one stage.", no_args_is_help=True, rich_markup_mode=None)

Epochs = Annotated[int | None, typer.Option("--epochs", min=1, metavar="N", help="Replaces the config's epochs.")]
StartFrom = Annotated[str | None, typer.Option("--from", metavar="shipped|DIR", help="Fine-tune these weights.")]
Public = Annotated[
    bool, typer.Option("--public-data", help="The data are public: list their patient ids in the manifest.")
]

ThresholdsOnly = Annotated[
    bool, typer.Option("--thresholds-only", help="Train nothing: choose the operating points again.")
]
OfCalcifications = Annotated[
    bool, typer.Option("--calcifications", help="Learn to score calcifications, and not masses and distortions.")
]

Device = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps. [default: a GPU, if any]")
]
Recipe = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="lwcnn, deepbreastcancernet, transfer, ultrasound, histology, or a timm or torchvision:NAME backbone.",
    ),
]
Folds = Annotated[
    int | None, typer.Option("--folds", min=2, metavar="K", help="With --model: cross-validate by patient first.")
]

_TRAINING_PACKAGES = (
    "torch",
    "ultralytics",
    "timm",
    "segmentation_models_pytorch",
    "sklearn",
    "albumentations",
    "onnxscript",
)


@app.command()
def detect(
    data: options.Data,
    output: options.Output,
    config: options.Config = None,
    epochs: Epochs = None,
    start: StartFrom = None,
    public: Public = False,
    device: Device = None,
) -> None:
    """The fused YOLO models and the cancer map, from boxes or outcomes."""
    from cad.config.training import DetectTraining, load_settings

    settings = load_settings(DetectTraining, "train-detect", user_file=config).with_epochs(epochs)
    with _training(data, output, start, public, device) as run:
        from cad.training.detect import train_detector

        train_detector(run, settings)
        _refit_score(run, Preset.DEFAULT)


@app.command()
def calcifications(
    data: options.Data,
    output: options.Output,
    config: options.Config = None,
    epochs: Epochs = None,
    start: StartFrom = None,
    public: Public = False,
    device: Device = None,
    thresholds_only: ThresholdsOnly = False,
) -> None:
    """The speck model, which finds clusters of calcifications."""
    from cad.config.training import CalcificationTraining, load_settings
    from cad.datasets.speck_marks import read_speck_marks

    settings = load_settings(CalcificationTraining, "train-calcifications", user_file=config).with_epochs(epochs)
    with _training(data, output, start, public, device) as run:
        from cad.training.calcification_points import choose_again
        from cad.training.calcifications import annotated_splits, train_speck_model

        if thresholds_only:
            train, val = annotated_splits(run, settings)
            choose_again(run, train + val, settings)
        else:
            train_speck_model(run, settings, read_speck_marks(data))


@app.command()
def segment(
    data: options.Data,
    output: options.Output,
    config: options.Config = None,
    epochs: Epochs = None,
    start: StartFrom = None,
    public: Public = False,
    device: Device = None,
) -> None:
    """Associated-ResUNets."""
    from cad.config.training import SegmentTraining, load_settings

    settings = load_settings(SegmentTraining, "train-segment", user_file=config).with_epochs(epochs)
    with _training(data, output, start, public, device) as run:
        from cad.training.segment import train_segmenter

        train_segmenter(run, settings)


@app.command()
def classify(
    data: options.Data,
    output: options.Output,
    config: options.Config = None,
    epochs: Epochs = None,
    start: StartFrom = None,
    public: Public = False,
    device: Device = None,
    preset: options.PresetOption = Preset.DEFAULT,
    model: Recipe = None,
    label: options.Label = "label",
    folds: Folds = None,
    of_calcifications: OfCalcifications = False,
) -> None:
    """BreastNet-SVM, or with --model a whole-image classifier."""
    from cad.config.inference import pipeline_settings
    from cad.config.training import ClassifyTraining, load_settings
    from cad.whole_image.settings import whole_image_settings

    if model and of_calcifications:
        raise UsageError("--calcifications scores lesions in mammograms, so it does not go with --model")
    if model:
        from cad.whole_image.classifier import find_whole_image_model
        from cad.whole_image.labelled import load_labelled

        recipe, images = whole_image_settings(model, config).with_epochs(epochs), load_labelled(data, label)
        weights = find_whole_image_model(model if start == "shipped" else start) if start else None
        with _training([], output, start, public, device) as run:
            from cad.whole_image.training.recipe import train_whole_image

            print_figures(train_whole_image(run, recipe, images, folds, weights))
        return
    if folds:
        raise UsageError("--folds cross-validates a whole-image classifier, so it needs --model")
    settings = load_settings(ClassifyTraining, "train-classify", preset, config).with_epochs(epochs)
    with _training(data, output, start, public, device) as run:
        from cad.training.classify import train_classifier
        from cad.training.subjects import CALCIFICATIONS, MASSES

        name = pipeline_settings(preset).classifier
        has_calcifications = CALCIFICATIONS.has_pathology_in(run.cases)
        if of_calcifications or (has_calcifications and not MASSES.has_pathology_in(run.cases)):
            train_classifier(run, settings, name, CALCIFICATIONS)
            return
        train_classifier(run, settings, name, MASSES)
        _refit_score(run, preset)
        if has_calcifications:
            run.console.print("To learn a score from the calcifications too, run this again with --calcifications.")


@app.command()
def score(
    data: options.Data,
    output: options.Output,
    config: options.Config = None,
    preset: options.PresetOption = Preset.DEFAULT,
) -> None:
    """The score and the assessment's limits, for the models in the output folder."""
    with _training(data, output, None, False, "cpu") as run:
        from cad.training.score import FEWEST

        if not _fit_score(run, preset, config):
            raise CadError(f"the score needs a detector with a cancer map, and {FEWEST} val images of each outcome")


def _refit_score(run: "Run", preset: Preset) -> None:
    if not _fit_score(run, preset, None):
        run.console.print("The score could not be fitted on this val split, so it ranks images but is no probability.")


def _fit_score(run: "Run", preset: Preset, config: Path | None) -> bool:
    from cad.config.training import ScoreTraining, load_settings
    from cad.pipeline import Pipeline
    from cad.training.score import train_score

    settings = load_settings(ScoreTraining, "train-score", user_file=config)
    weights = run.folder if any(run.folder.glob("*.onnx")) else None
    return train_score(run, settings, Pipeline(preset, weights, threads=1))


@contextmanager
def _training(data: list[Path], output: Path, start: str | None, public: bool, device: str | None) -> Iterator["Run"]:
    from cad.datasets.cases import load_cases

    cases = load_cases(data)
    start_from = None if start is None else SHIPPED_WEIGHTS if start == "shipped" else Path(start)
    if output.resolve() in [folder.resolve() for folder in (SHIPPED_WEIGHTS, start_from) if folder]:
        raise UsageError(f"-o {output} would overwrite the weights that training builds on; choose another folder")
    if not all(map(find_spec, _TRAINING_PACKAGES)):
        raise MissingExtra("training", "train")
    from cad.training.run import Run, torch_device

    output.mkdir(parents=True, exist_ok=True)
    console = plain_console(stderr=True)
    try:
        yield Run(cases, output, console, start_from, public, torch_device(device))
    except KeyboardInterrupt:
        console.print("Interrupted. The same command carries on from the last checkpoint.")
        raise
