"""Gives every patient one split, for all three stages."""

from collections.abc import Collection, Iterable, Mapping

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
    """Each patient's split. Those that the source lacks are drawn by `stable_split`.

    Args:
        given: The splits that the source puts each patient's images in, if any.
        keep_out_of_test: Patients that must not be drawn for test.
    """
    if not any(given.values()):
        return {patient: stable_split(patient, with_test=patient not in keep_out_of_test) for patient in given}
    splits = {patient: most_guarded(found) for patient, found in given.items()}
    if Split.VAL in splits.values():
        return splits
    return {
        patient: stable_split(patient, with_test=False) if split == Split.TRAIN else split
        for patient, split in splits.items()
    }


def most_guarded(splits: Iterable[Split]) -> Split:
    """Test, else val, so that a published test set stays whole and unseen."""
    return max(splits, key=list(Split).index, default=Split.TRAIN)
