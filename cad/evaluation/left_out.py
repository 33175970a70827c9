"""Keeps the patients that the weights have seen out of an evaluation."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from cad.datasets.cases import Case
from cad.datasets.labelled import LabelledImage
from cad.errors import CadError
from cad.findings import Split

Image = TypeVar("Image", Case, LabelledImage)


def without_patients(images: Sequence[Image], left_out: Collection[str], split: Split) -> list[Image]:
    kept = [one for one in images if one.patient not in left_out]
    if not kept:
        cause = f"all its {len(left_out)} patients were seen in training" if left_out else "it has no images"
        raise CadError(f"nothing to evaluate in the {split} split: {cause}")
    return kept
