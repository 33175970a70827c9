"""Finds everything in a data set that would spoil training or evaluation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from cad.datasets.cases import Case, Lesion, in_split, read_cases
from cad.datasets.groups import near_duplicates
from cad.datasets.patients import pseudonym
from cad.errors import CadError, ImageError
from cad.findings import Box, Split
from cad.images.geometry import resized
from cad.images.mammogram import unchecked_frame
from cad.images.polygons import mask_box
from cad.images.read import read_scan
from cad.images.scan import Scan
from cad.threads import Progress, map_in_threads

_SIGNATURE_SIZE = (24, 40)
# Different mammograms stay below 0.3, and resized or recompressed copies mostly above 0.9.
_SAME_IMAGE_CORRELATION = 0.75
_BOX_SLACK = 1.0  # pixels, for rounding
_MIN_MASK_SHARE_IN_BOX = 0.7
_MIN_BOX_SHARE_SPANNED = 0.2


@dataclass
class Checked:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by split
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # worth a look, but harmless


def check_data(folders: Sequence[Path], progress: Progress | None = None) -> Checked:
    checked = Checked()
    cases = read_cases(folders, lambda problem: checked.problems.append(str(problem)))
    checked.counts = {split: _counts(members) for split in Split if (members := in_split(cases, split))}
    signatures = np.zeros((len(cases), *_SIGNATURE_SIZE[::-1]), np.float32)
    for index, (problems, signature) in enumerate(map_in_threads(_examine, cases, progress)):
        checked.problems += problems
        signatures[index] = signature
    for first, second in _duplicates(signatures):
        earlier, case = cases[first], cases[second]
        line = f"{case.row}: {case.image.name} is a duplicate of {earlier.image.name} at {earlier.row}"
        if case.split != earlier.split:
            checked.problems.append(f"{line}, which leaks between {earlier.split} and {case.split}")
        elif pseudonym(case.patient) != pseudonym(earlier.patient):
            checked.problems.append(f"{line}, under another patient")
        else:
            checked.notes.append(line)
    checked.notes += [
        f"{lesion.row}: the image is not annotated for {lesion.type}, so detection ignores this lesion"
        for case in cases
        for lesion in case.lesions
        if lesion.type and lesion.type not in case.annotated
    ]
    if not any(case.lesions or case.annotated or case.malignant is not None for case in cases):
        checked.notes.append("no image has a label or a lesion; outcomes belong in a column named label")
    checked.problems += [
        f"{case.row}: the label says no cancer, but the image has a malignant lesion"
        for case in cases
        if case.malignant is False and _shows_cancer(case)
    ]
    return checked


def _counts(cases: Sequence[Case]) -> dict[str, int]:
    lesions = [lesion for case in cases for lesion in case.lesions]
    return {
        "patients": len({pseudonym(case.patient) for case in cases}),
        "images": len(cases),
        "malignant images": sum(_shows_cancer(case) for case in cases),
        "images labelled not malignant": sum(case.malignant is False for case in cases),
        "images without lesions": sum(not case.lesions for case in cases),
        **Counter(str(lesion.type or "asymmetry") for lesion in lesions),
        "with a mask": sum(lesion.mask is not None for lesion in lesions),
        "benign": sum(lesion.malignant is False for lesion in lesions),
        "malignant": sum(lesion.malignant is True for lesion in lesions),
    }


def _shows_cancer(case: Case) -> bool:
    return bool(case.malignant) or any(lesion.malignant for lesion in case.lesions)


def _examine(case: Case) -> tuple[list[str], np.ndarray | float]:
    try:
        scan = read_scan(case.image)
    except ImageError as error:
        return [f"{case.row}: {case.image}: {error}"], 0.0
    height, width = scan.pixels.shape
    problems = [f"{lesion.row}: {problem}" for lesion in case.lesions for problem in _misfits(lesion, width, height)]
    try:
        return problems, _signature(scan)
    except ImageError as error:
        return [*problems, f"{case.row}: {case.image}: {error}"], 0.0


def _misfits(lesion: Lesion, width: int, height: int) -> Iterator[str]:
    box = lesion.box
    if np.abs(np.subtract(box, box.clipped(width, height))).max() > _BOX_SLACK:
        yield f"the box {box} reaches outside the {width}×{height} image"
    elif max(box) <= 1:
        yield f"the box {box} is in shares of the image; expected pixels"
    if lesion.mask is None:
        return
    try:
        mask = lesion.read_mask((width, height))
    except CadError as error:
        yield str(error)
        return
    spanned = mask_box(mask)
    if not spanned.width:
        yield f"the mask {lesion.mask.name} is empty"
    elif not mask_fits(mask, box):
        yield f"the mask spans {spanned}, which does not fit the box {box}"


def mask_fits(mask: np.ndarray, box: Box) -> bool:
    """Whether the mask lies mostly in the box, and spans enough of it to be the same lesion."""
    spanned = mask_box(mask)
    x0, y0, x1, y1 = (max(round(corner), 0) for corner in box)
    is_inside = np.count_nonzero(mask[y0:y1, x0:x1]) >= _MIN_MASK_SHARE_IN_BOX * np.count_nonzero(mask)
    return bool(is_inside and spanned.width * spanned.height >= _MIN_BOX_SHARE_SPANNED * box.width * box.height)


def _signature(scan: Scan) -> np.ndarray:
    """The tissue's pattern of unit length. It survives resizing, mirroring and another file format."""
    frame = unchecked_frame(scan)
    small, tissue = (resized(layer.astype(np.float32), *_SIGNATURE_SIZE) for layer in (frame.pixels, frame.tissue))
    # All breasts have much the same outline, so only the inside can tell them apart.
    inside = cv2.erode((tissue > 0.9).astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,))
    pattern = cv2.Laplacian(small, cv2.CV_32F) * inside
    return pattern / max(float(np.linalg.norm(pattern)), 1e-6)


def _duplicates(signatures: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each image that repeats an earlier one, after the first that it repeats."""
    if len(signatures):
        found = near_duplicates(signatures, np.arange(len(signatures)), _SAME_IMAGE_CORRELATION)
        yield from ((int(alike[0]), row) for row, alike in found if alike[0] < row)
