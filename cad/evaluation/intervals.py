"""95% intervals, bootstrapped over patients: a patient's images are not independent."""

from collections.abc import Callable, Sequence

import numpy as np

_RESAMPLES = 1000

Figure = dict[str, float | None]  # value, low and high; None where undefined


def with_intervals(
    figures: Callable[[np.ndarray], dict[str, float]], patients: Sequence[str | int]
) -> dict[str, Figure]:
    """`figures` takes how often each entry counts, and `patients` names each entry's patient."""
    names, patient_index = np.unique(patients, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    resampled = [figures(draw[patient_index].astype(np.float64)) for draw in draws]
    summary = {}
    for name, value in figures(np.ones(len(patients))).items():
        defined = [sample[name] for sample in resampled if np.isfinite(sample[name])]
        low, high = np.percentile(defined, [2.5, 97.5]) if defined and len(names) > 1 else (np.nan, np.nan)
        summary[name] = {"value": _plain(value), "low": _plain(low), "high": _plain(high)}
    return summary


def _plain(value: float) -> float | None:
    return round(float(value), 4) if np.isfinite(value) else None
