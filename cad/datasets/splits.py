"""Gives every patient one split, for all three stages."""

import hashlib
from collections.abc import Collection, Mapping

from cad.datasets.patients import pseudonym
from cad.findings import Split

_TEST_SHARE = 0.2
_VAL_SHARE = 0.15  # of the patients that are not in test


def stable_split(patient: str, with_test: bool = True) -> Split:
    """It depends on the id alone, so it is the same on every machine and however the data set grows."""
    digest = int(pseudonym(patient)[-16:], 16)
    for_test, for_val = (part / 2**32 for part in divmod(digest, 2**32))
    if with_test and for_test < _TEST_SHARE:
        return Split.TEST
    return Split.VAL if for_val < _VAL_SHARE else Split.TRAIN


def assign_splits(given: Mapping[str, set[Split]], keep_out_of_test: Collection[str] = ()) -> dict[str, Split]:
    """`given` holds the splits that the source puts each patient's images in, if any.

    A patient in several goes to test, else val, so that the published test set stays whole and unseen.
    Splits that the source lacks are drawn by a hash of the id, so they are the same on every machine.
    """
    splits = {patient: max(found, key=list(Split).index, default=Split.TRAIN) for patient, found in given.items()}
    order = sorted(given, key=lambda patient: hashlib.sha256(patient.encode(errors="replace")).digest())

    def draw(split: Split, share: float, excluded: Collection[str] = ()) -> None:
        pool = [patient for patient in order if splits[patient] == Split.TRAIN]
        count = max(1, round(share * len(pool))) if len(pool) > 1 else 0
        splits.update(dict.fromkeys(sorted(pool, key=lambda patient: patient in excluded)[:count], split))

    if not any(given.values()):
        draw(Split.TEST, _TEST_SHARE, keep_out_of_test)
    if Split.VAL not in splits.values():
        draw(Split.VAL, _VAL_SHARE)
    return splits
