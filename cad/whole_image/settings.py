"""A whole-image network's shape, which its manifest records, and the settings of its training."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from cad.config.load import Settings, Share, read_layers, validated
from cad.config.training import Schedule, Training
from cad.errors import UsageError
from cad.files import SHIPPED_CONFIGS


class WholeImageShape(Settings):
    architecture: Literal["transfer", "lwcnn", "deepbreastcancernet"]
    size: Annotated[int, Field(ge=32, le=2048)]
    equalise: bool
    complement: bool
    average_pooling: bool
    activations: Literal["both", "leaky", "clipped"]
    backbone: str | None
    backbone_stages: PositiveInt | None
    # Older manifests lack these.
    attention: bool = False
    averaged_flips: Literal["none", "x", "both"] = "none"
    scan_area: bool = False


class ImageAugmentation(Settings):
    flip_x: bool
    flip_y: bool
    translation: Share
    scale: Annotated[float, Field(ge=0, le=0.5)]
    rotation: Annotated[float, Field(ge=0, le=180)]
    rotation_step: Annotated[float, Field(ge=0, le=180)]
    colour: Share
    stain: Share


class WholeImageTraining(Training):
    network: WholeImageShape
    pretrained: bool
    cached_copies: Annotated[int, Field(ge=0)]
    frozen: tuple[str, ...]
    balance_classes: bool
    calibrate: bool
    augmentation: ImageAugmentation
    schedule: Schedule


def whole_image_settings(model: str, user_file: Path | None = None) -> WholeImageTraining:
    """`model` names a recipe in configs/whole-image, or else a backbone for the transfer recipe."""
    recipes = {path.stem: path for path in (SHIPPED_CONFIGS / "whole-image").glob("*.yaml")}
    values = read_layers(SHIPPED_CONFIGS / "train-whole-image.yaml", recipes.get(model.lower(), recipes["transfer"]))
    if model.lower() not in recipes:
        values["network"]["backbone"] = model
    settings = validated(WholeImageTraining, values, user_file)
    if (settings.network.architecture == "transfer") != bool(settings.network.backbone):
        raise UsageError(f"{user_file}: network.backbone goes with the transfer architecture, and only with it")
    return settings
