"""What is the same for every file of a run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cad
from cad.config.load import choice_of
from cad.errors import UsageError
from cad.findings import DEFAULT_FORMATS, DicomObject, Format, OperatingPoint, Preset, Stage
from cad.pipeline import Pipeline
from cad.whole_image.classifier import WholeImageClassifier

Analyser = Pipeline | WholeImageClassifier
PathLike = str | os.PathLike[str]

_PIPELINE_DEFAULTS = (Preset.DEFAULT, OperatingPoint.BALANCED)


@dataclass(frozen=True)
class Plan:
    stage: Stage
    output: Path
    formats: tuple[Format, ...]
    dicom_objects: tuple[DicomObject, ...]
    pipeline_options: dict[str, Any]
    whole_image_model: str | None = None
    identifiers: bool = False

    @classmethod
    def of(
        cls,
        output: PathLike,
        *,
        stage: str = Stage.RUN,
        model: PathLike | None = None,
        formats: Sequence[str] | None = None,
        dicom_objects: Sequence[str] | None = None,
        identifiers: bool = False,
        **pipeline_options: Any,
    ) -> "Plan":
        """Checks and parses the arguments, which `run_batch` explains."""
        chosen = tuple(choice_of(Format, one) for one in formats or DEFAULT_FORMATS)
        objects = dicom_objects or (DicomObject if Format.DICOM in chosen else ())
        kinds = tuple(choice_of(DicomObject, one) for one in objects)
        model = None if model is None else os.fspath(model)
        plan = cls(choice_of(Stage, stage), Path(output), chosen, kinds, pipeline_options, model, identifiers)
        if model is not None:
            plan._check_whole_image_call()
        return plan

    @property
    def device(self) -> str:
        return str(self.pipeline_options.get("device", "cpu"))

    @property
    def needs_regions(self) -> bool:
        return self.stage in (Stage.SEGMENT, Stage.CLASSIFY) and self.whole_image_model is None

    @property
    def image_formats(self) -> set[str]:
        """Those for which each image gets files of its own."""
        asked: set[str] = {*self.formats, *self.dicom_objects}
        return asked - {Format.CSV, Format.COCO, Format.DICOM}

    def analyser(self, threads: int | None = None, device: str | None = None) -> Analyser:
        device = device or self.device
        if self.whole_image_model is not None:
            return WholeImageClassifier(self.whole_image_model, threads, device)
        return Pipeline(**{"threads": threads, **self.pipeline_options, "device": device})

    def with_absolute_paths(self) -> "Plan":
        """For workers with another current folder."""
        paths = {
            key: Path(path).absolute() for key in ("weights", "config") if (path := self.pipeline_options.get(key))
        }
        model = self.whole_image_model
        return replace(
            self,
            output=self.output.absolute(),
            pipeline_options=self.pipeline_options | paths,
            whole_image_model=str(Path(model).absolute()) if model and Path(model).is_dir() else model,
        )

    def _check_whole_image_call(self) -> None:
        if self.stage != Stage.CLASSIFY:
            raise UsageError('a whole-image model only classifies: give stage="classify"')
        given = [value for name, value in self.pipeline_options.items() if name not in ("device", "threads")]
        if any(value not in (None, *_PIPELINE_DEFAULTS) for value in given):
            raise UsageError("--model classifies whole images: the mammogram pipeline's options do not apply")
        if self.dicom_objects or Format.COCO in self.formats:
            raise UsageError("--model marks no lesions, so there is nothing to write as DICOM or COCO")


def setup_of(analyser: Analyser) -> str:
    """Two analysers with the same setup give the same results."""
    return repr((cad.__version__, analyser.model, analyser.decisive))
