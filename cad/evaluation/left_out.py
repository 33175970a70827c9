"""Keeps the patients that the weights have seen out of an evaluation."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from cad.datasets.patients import PatientsImage, seen_patients
from cad.errors import CadError
from cad.findings import Split

Image = TypeVar("Image", bound=PatientsImage)


def without_seen_patients(images: Sequence[Image], seen: Collection[str], split: Split) -> tuple[list[Image], int]:
    """The images that are left, and how many patients are not.

    Args:
        images: Those of the split. A patient is known by her id in any spelling, or by a public set's file name.
        seen: The patients in the manifests.
        split: For the message, if nothing is left.
    """
    left_out = seen_patients(images, seen)
    kept, count = [one for one in images if one.patient not in left_out], len(left_out)
    if not kept:
        cause = f"all its {count} patients were seen in training" if count else "it has no images"
        raise CadError(f"nothing to evaluate in the {split} split: {cause}")
    return kept, count
