"""Typed settings. Their values live in configs/, and a user's file overrides single keys."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from cad.errors import UsageError
from cad.files import SHIPPED_CONFIGS
from cad.findings import OperatingPoint, Preset

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    # Training's settings are built on first use, so that a run does not pay for them.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class View(StrEnum):
    ORIGINAL = "original"
    FLIP_HORIZONTAL = "flip_horizontal"
    FLIP_VERTICAL = "flip_vertical"
    ROTATE_90 = "rotate_90"
    ROTATE_180 = "rotate_180"
    ROTATE_270 = "rotate_270"


class Fusion(Settings):
    model1_iou: Share
    model2_iou: Share


class PipelineSettings(Settings):
    classifier: Literal["classify", "classify-paper"]
    views: tuple[View, ...]
    fusion: Fusion
    unscored_malignancy: Share

    @field_validator("views")
    @classmethod
    def _at_least_two(cls, views: tuple[View, ...]) -> tuple[View, ...]:
        if len(set(views)) < max(2, len(views)):
            raise ValueError("the fusion needs two or more views, all different")
        return views


class Schedule(Settings):
    seed: Annotated[int, Field(ge=0)]
    epochs: PositiveInt
    repeats: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]
    optimizer: Literal["adamw", "adam", "sgd", "rmsprop"]
    learning_rate: PositiveFloat
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # auto: bfloat16 where the processor has it
    rate_policy: Literal["cosine", "plateau"] = "cosine"
    backbone_rate_factor: PositiveFloat = 1.0
    fine_tune_rate_factor: PositiveFloat
    weight_decay: Annotated[float, Field(ge=0)]
    patience: PositiveInt
    blend_with_last: bool = False  # keep the mean of the best epoch's weights and the last one's


class Training(Settings):
    def with_epochs(self, epochs: int | None) -> Self:
        schedules = {name: value for name, value in self if isinstance(value, Schedule) and epochs}
        shortened = {name: schedule.model_copy(update={"epochs": epochs}) for name, schedule in schedules.items()}
        return self.model_copy(update=shortened)


class DetectorShape(Settings):
    backbone: str
    neck_width: Annotated[int, Field(ge=16, multiple_of=8)]
    height: Annotated[int, Field(ge=128, le=1024, multiple_of=32)]
    specks: bool = False  # as for weights whose manifest lacks the key


class DetectTraining(Training):
    network: DetectorShape
    pretrained: bool
    frozen: tuple[str, ...]
    crop_size: Annotated[int, Field(ge=64, multiple_of=32)]
    lesion_crop_share: Share
    free_turn_share: Share
    drawn_cluster_share: Share
    false_marks: dict[OperatingPoint, PositiveFloat]
    calcification_false_marks: dict[OperatingPoint, PositiveFloat]
    schedule: Schedule


class SegmenterShape(Settings):
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    inner_size: Annotated[int, Field(ge=32, multiple_of=32)]
    stem_stride: Literal[1, 2]
    attention: bool


class SegmentTraining(Training):
    network: SegmenterShape
    box_jitter: Annotated[float, Field(ge=0, le=0.3)]
    schedule: Schedule


class ClassifierShape(Settings):
    breastnet_size: Literal[16, 32, 48]
    backbone: str | None
    backbone_stages: PositiveInt
    backbone_size: Annotated[int, Field(ge=32)]
    # The defaults are those of weights whose manifest lacks the key.
    backbone_border: Annotated[int, Field(ge=0, le=56)] = 0
    pool_in_outline: bool = False
    side_tasks: bool = False


class ClassifyTraining(Training):
    network: ClassifierShape
    pretrained: bool
    frozen: tuple[str, ...]
    box_jitter: Annotated[float, Field(ge=0, le=0.3)]
    svm_share: Annotated[float, Field(gt=0, lt=1)]
    folds: PositiveInt
    svm_repeats: PositiveInt
    breastnet_schedule: Schedule
    schedule: Schedule

    @property
    def fitting_folds(self) -> int:
        """The folds' shares must leave some patients for BreastNet."""
        return max(1, min(self.folds, int(0.8 / self.svm_share)))


class WholeImageShape(Settings):
    architecture: Literal["transfer", "lwcnn", "deepbreastcancernet"]
    size: Annotated[int, Field(ge=32, le=2048)]
    equalise: bool
    complement: bool
    average_pooling: bool
    activations: Literal["both", "leaky", "clipped"]
    backbone: str | None
    backbone_stages: PositiveInt | None


class ImageAugmentation(Settings):
    flip_x: bool
    flip_y: bool
    translation: Share
    scale: Annotated[float, Field(ge=0, le=0.5)]
    rotation: Annotated[float, Field(ge=0, le=180)]
    rotation_step: Annotated[float, Field(ge=0, le=180)]
    colour: Share


class WholeImageTraining(Training):
    network: WholeImageShape
    pretrained: bool
    cached_copies: Annotated[int, Field(ge=0)]
    frozen: tuple[str, ...]
    balance_classes: bool
    augmentation: ImageAugmentation
    schedule: Schedule


AnySettings = TypeVar("AnySettings", bound=Settings)
Choice = TypeVar("Choice", bound=StrEnum)


def load_settings(
    kind: type[AnySettings], name: str, preset: Preset = Preset.DEFAULT, user_file: Path | None = None
) -> AnySettings:
    """configs/NAME.yaml, then what the preset changes, then the user's file."""
    preset_file = SHIPPED_CONFIGS / (f"{preset}.yaml" if kind is PipelineSettings else f"{name}-{preset}.yaml")
    values = _read_yaml(SHIPPED_CONFIGS / f"{name}.yaml")
    if preset != Preset.DEFAULT and preset_file.exists():
        values = _overlaid(values, _read_yaml(preset_file))
    return _validated(kind, values, user_file)


def whole_image_settings(model: str, user_file: Path | None = None) -> WholeImageTraining:
    """`model` names a recipe in configs/whole-image, or else a backbone for the transfer recipe."""
    recipes = {path.stem: path for path in (SHIPPED_CONFIGS / "whole-image").glob("*.yaml")}
    recipe = _read_yaml(recipes.get(model.lower(), recipes["transfer"]))
    if model.lower() not in recipes:
        recipe["network"]["backbone"] = model
    values = _overlaid(_read_yaml(SHIPPED_CONFIGS / "train-whole-image.yaml"), recipe)
    settings = _validated(WholeImageTraining, values, user_file)
    if (settings.network.architecture == "transfer") != bool(settings.network.backbone):
        raise UsageError(f"{user_file}: network.backbone goes with the transfer architecture, and only with it")
    return settings


def _validated(kind: type[AnySettings], values: dict[str, Any], user_file: Path | None) -> AnySettings:
    if user_file:
        values = _overlaid(values, _read_yaml(user_file))
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            known = _keys_beside(kind, problem["loc"])
            raise UsageError(f"{user_file}: unknown key '{key}'; the keys here are {known}") from error
        raise UsageError(f"{user_file}: '{key}' is {problem['input']!r}: {problem['msg']}") from error


def choice_of(kind: type[Choice], value: str) -> Choice:
    if value not in list(kind):
        raise UsageError(f"expected one of {', '.join(kind)}; got {value!r}")
    return kind(value)


def pipeline_settings(preset: Preset = Preset.DEFAULT, user_file: Path | None = None) -> PipelineSettings:
    return load_settings(PipelineSettings, "default", preset, user_file)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise UsageError(f"{path}: cannot read the config: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise UsageError(f"{path}: expected `key: value` lines, got a {type(values).__name__}")
    return values


def _overlaid(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        is_section = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlaid(base[key], value) if is_section else value
    return merged


def _keys_beside(kind: Any, location: tuple[int | str, ...]) -> str:
    for section in location[:-1]:
        kind = kind.model_fields[section].annotation
    return ", ".join(kind.model_fields)
