"""95% intervals, bootstrapped over patients: a patient's images are not independent."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

_RESAMPLES = 1000
_DECIMALS = 6

Figure = dict[str, float | None]  # value, low and high; None where undefined
Patients = Sequence[str | int]


def with_intervals(figures: Callable[[np.ndarray], dict[str, float]], patients: Patients) -> dict[str, Figure]:
    """Each figure with its interval. Where every resample agrees, the sample is too small to give one.

    Args:
        figures: Takes how often each entry counts.
        patients: Each entry's patient.
    """
    values = figures(np.ones(len(patients)))
    lows, highs = band(lambda weights: np.array(list(figures(weights).values())), patients)
    summary: dict[str, Figure] = {}
    for (name, value), low, high in zip(values.items(), map(_plain, lows), map(_plain, highs), strict=True):
        summary[name] = {"value": _plain(value), "low": low, "high": high}
        if low == high:
            summary[name] |= {"low": None, "high": None}
    return summary


def band(values: Callable[[np.ndarray], np.ndarray], patients: Patients) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper limits of each of `values`, over the resamples in which it is defined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        samples = np.array([values(weights) for weights in _resamples(patients)], np.float64)
    limits = np.full((2, samples.shape[1]), np.nan)
    for index, column in enumerate(samples.T):
        if len(defined := column[np.isfinite(column)]):
            limits[:, index] = np.percentile(defined, [2.5, 97.5])
    return limits[0], limits[1]


def share(part: float, whole: float) -> float:
    """NaN, which stands for undefined, where there is no whole."""
    return part / whole if whole else np.nan


def interval_text(figure: Figure) -> str:
    if figure["low"] is None:
        return ""
    low, high = _number_text(figure["low"]), _number_text(figure["high"])
    return f"{low} to {high}" if low != high else f"{figure['low']:.6f} to {figure['high']:.6f}"


def value_text(figure: Figure) -> str:
    return "undefined" if figure["value"] is None else _number_text(figure["value"])


def figure_text(figure: Figure) -> str:
    """As in `0.812 (0.771 to 0.850)`."""
    interval = interval_text(figure)
    return f"{value_text(figure)} ({interval})" if interval else value_text(figure)


def _number_text(value: float | None) -> str:
    """Shares get three decimals, and rates per 1,000 one."""
    return f"{value:.3f}" if abs(value or 0) < 10 else f"{value:.1f}"


def _resamples(patients: Patients) -> Iterator[np.ndarray]:
    """How often each entry is drawn. One resample at a time, so that memory does not grow with their number."""
    numbers: dict[str | int, int] = {}
    patient_index = np.array([numbers.setdefault(patient, len(numbers)) for patient in patients], np.intp)
    random, count = np.random.default_rng(0), len(numbers)
    for _ in range(_RESAMPLES):
        drawn = np.bincount(random.integers(count, size=count), minlength=count)
        yield drawn.astype(np.float64)[patient_index]


def _plain(value: float) -> float | None:
    return round(float(value), _DECIMALS) if np.isfinite(value) else None
