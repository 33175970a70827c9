"""Groups specks into clusters, by a rule in millimetres."""

from dataclasses import dataclass

import numpy as np

# The network has learned that a speck on its own is seldom marked, so its odds are raised by this much.
_LOG_ODDS_SHIFT = 1.0
_LEAST_CHANCE, _MEMBER_CHANCE, _SURE_CHANCE = 0.05, 0.25, 0.5
_SPREAD_MM = 2.5  # of the bell that weighs a speck's neighbours
_CORE_MM, _LINK_MM, _APART_MM = 3.75, 3.0, 5.0
_LEAST_SUPPORT_SHARE = 0.4  # of the seed's, for a speck to join
_MOST_CLUSTERS = 8
_EVEN_SUPPORT = 3.0  # gives a confidence of one half

# The rest of the breast is counted in squares that hold a sure speck. The more it has, the less a group means.
_SQUARE_MM = 10
_HALVING_SQUARES = 8
_SCATTERED_SQUARES = 30
_LEAST_CROWDED_SUPPORT = 12


@dataclass(frozen=True)
class Cluster:
    members: np.ndarray  # indices of its specks
    confidence: float
    is_scattered: bool  # such groups arise by chance, since the whole breast is strewn with specks


def group_specks(points_mm: np.ndarray, log_odds: np.ndarray) -> list[Cluster]:
    """The densest groups, the best supported first. No speck is in two.

    Args:
        points_mm: (n, 2) places of peaks.
        log_odds: The speck model's, for each.
    """
    all_chances = (1 + np.tanh((log_odds + _LOG_ODDS_SHIFT) / 2)) / 2
    kept = np.flatnonzero(all_chances > _LEAST_CHANCE)
    points, chances = points_mm[kept].astype(np.float32), all_chances[kept]
    distances = np.hypot(*(axis[:, None] - axis for axis in points.T))
    # A speck's support is the number of specks around it, less the strongest: one alone is no cluster.
    weighed = np.exp(-0.5 * np.square(distances / _SPREAD_MM)) * chances
    support = weighed.sum(axis=1) - weighed.max(axis=1, initial=0)

    is_free = chances > _MEMBER_CHANCE
    clusters: list[Cluster] = []
    while is_free.any() and len(clusters) < _MOST_CLUSTERS:
        seed = np.argmax(np.where(is_free, support, -1))
        may_join = is_free & (support > _LEAST_SUPPORT_SHARE * support[seed])
        members = _grown(is_free & (distances[seed] < _CORE_MM), may_join, distances)
        away = distances[members].min(axis=0)
        is_free &= away > _APART_MM
        elsewhere = points[(away > _SQUARE_MM) & (chances > _SURE_CHANCE)]
        squares = len(np.unique((elsewhere // _SQUARE_MM) @ (1, 1000)))
        strength = support[seed] / (1 + squares / _HALVING_SQUARES)
        is_scattered = squares >= _SCATTERED_SQUARES and support[seed] < _LEAST_CROWDED_SUPPORT
        clusters.append(Cluster(kept[members], float(strength / (strength + _EVEN_SUPPORT)), bool(is_scattered)))
    return clusters


def _grown(members: np.ndarray, may_join: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """With every speck that a chain of short steps leads to."""
    while (joining := may_join & ~members & (distances[members].min(axis=0) < _LINK_MM)).any():
        members = members | joining
    return members
