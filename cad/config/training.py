"""The settings of each training recipe."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from cad.config.inference import ClassifierShape, DetectorShape, SegmenterShape, SpeckShape
from cad.config.load import AnySettings, Settings, Share, read_layers, validated
from cad.files import SHIPPED_CONFIGS
from cad.findings import OperatingPoint, Preset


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


class DetectTraining(Training):
    network: DetectorShape
    pretrained: bool
    frozen: tuple[str, ...]
    drop_path: Annotated[float, Field(ge=0, le=0.5)]
    crop_size: Annotated[int, Field(ge=64, multiple_of=32)]
    lesion_crop_share: Share
    free_turn_share: Share
    drawn_cluster_share: Share
    coarsened_share: Share
    first_round_share: Share
    integers: bool
    false_marks: dict[OperatingPoint, PositiveFloat]
    schedule: Schedule


class CalcificationTraining(Training):
    network: SpeckShape
    most_images: PositiveInt
    first_round_share: Annotated[float, Field(gt=0, le=1)]
    false_marks: dict[OperatingPoint, PositiveFloat]
    schedule: Schedule


class SegmentTraining(Training):
    network: SegmenterShape
    box_jitter: Annotated[float, Field(ge=0, le=0.3)]
    schedule: Schedule


class ClassifyTraining(Training):
    network: ClassifierShape
    pretrained: bool
    frozen: tuple[str, ...]
    box_jitter: Annotated[float, Field(ge=0, le=0.3)]
    model_labels: bool
    svm_share: Annotated[float, Field(gt=0, lt=1)]
    folds: PositiveInt
    svm_repeats: PositiveInt
    breastnet_schedule: Schedule
    schedule: Schedule

    @property
    def svm_parts(self) -> int:
        """The train patients are divided into this many shares."""
        return max(2, round(1 / self.svm_share))

    @property
    def fitting_folds(self) -> int:
        """The folds' shares must leave one for BreastNet."""
        return min(self.folds, self.svm_parts - 1)


class ScoreTraining(Settings):
    prevalence: Annotated[float, Field(gt=0, lt=1)]
    cancers_cleared: dict[OperatingPoint, Share]
    healthy_called_malignant: dict[OperatingPoint, Share]


def load_settings(
    kind: type[AnySettings], name: str, preset: Preset = Preset.DEFAULT, user_file: Path | None = None
) -> AnySettings:
    """configs/NAME.yaml, then what the preset changes, then the user's file."""
    names = [name] if preset == Preset.DEFAULT else [name, f"{name}-{preset}"]
    return validated(kind, read_layers(*(SHIPPED_CONFIGS / f"{one}.yaml" for one in names)), user_file)
