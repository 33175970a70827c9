"""COCO's run-length masks: runs of background and lesion in turn, down each column."""

from collections.abc import Sequence

import numpy as np

_FIRST_CHARACTER = ord("0")
_BITS, _MORE, _NEGATIVE = 5, 0b100000, 0b010000
_MAX_BITS = 35


def run_length_mask(counts: str | Sequence[int], width: int, height: int) -> np.ndarray:
    """A uint8 array of 0 and 255. Raises ValueError unless the runs cover exactly that size."""
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError(f"its run-length mask does not cover the {width}×{height} image")
    values = np.resize(np.array([0, 255], np.uint8), len(runs))
    return np.ascontiguousarray(np.repeat(values, runs).reshape(width, height).T)


def _unpacked(text: str) -> list[int]:
    """Each character holds five bits of a signed number, the lowest first, and says whether more follow."""
    runs: list[int] = []
    number = shift = 0
    for character in text:
        code = ord(character) - _FIRST_CHARACTER
        number += code % _MORE << shift
        shift += _BITS
        if shift > _MAX_BITS:
            raise ValueError("its run-length mask is damaged")
        if not code & _MORE:
            if code & _NEGATIVE:
                number -= 1 << shift
            # From the fourth on, a number is the change from the last run of the same colour.
            runs.append(number + runs[-2] if len(runs) > 2 else number)
            number = shift = 0
    return runs
