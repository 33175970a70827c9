"""How the pipeline runs, and the networks' shapes, which their manifests record."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, field_validator

from cad.config.load import Settings, Share, read_layers, validated
from cad.files import SHIPPED_CONFIGS
from cad.findings import Preset


class Turn(StrEnum):
    """A way to show the frame to the detector. The fusion keeps the boxes that several of them agree on."""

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
    views: tuple[Turn, ...]
    fusion: Fusion
    unscored_malignancy: Share

    @field_validator("views")
    @classmethod
    def _at_least_two(cls, views: tuple[Turn, ...]) -> tuple[Turn, ...]:
        if len(set(views)) < max(2, len(views)):
            raise ValueError("the fusion needs two or more views, all different")
        return views


class DetectorShape(Settings):
    backbone: str
    neck_width: Annotated[int, Field(ge=16, multiple_of=8)]
    height: Annotated[int, Field(ge=128, le=1024, multiple_of=32)]
    # The defaults are those of weights whose manifest lacks the key.
    specks: bool = False
    cancer_map: bool = False  # with it come the density and the view


class SpeckShape(Settings):
    speck_width: Annotated[int, Field(ge=8, multiple_of=8)]


class SegmenterShape(Settings):
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    inner_size: Annotated[int, Field(ge=32, multiple_of=32)]
    stem_stride: Literal[1, 2]
    attention: bool


class ClassifierShape(Settings):
    breastnet_size: Literal[16, 32, 48]
    backbone: str | None
    backbone_stages: PositiveInt
    backbone_size: Annotated[int, Field(ge=32)]
    # The defaults are those of weights whose manifest lacks the key.
    backbone_border: Annotated[int, Field(ge=0, le=56)] = 0
    pool_in_outline: bool = False
    side_tasks: bool = False


def pipeline_settings(preset: Preset = Preset.DEFAULT, user_file: Path | None = None) -> PipelineSettings:
    files = (SHIPPED_CONFIGS / f"{name}.yaml" for name in dict.fromkeys((Preset.DEFAULT, preset)))
    return validated(PipelineSettings, read_layers(*files), user_file)
