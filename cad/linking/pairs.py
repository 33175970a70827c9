"""Per exam: decides which CC and MLO findings are one lesion, and names its quadrant. It changes no score."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cad.findings import SOFT_TISSUE, Link, Mark, Quadrant, Result


class Gaps(NamedTuple):
    """How two findings differ, beyond what the two views of one lesion typically do."""

    depth: float
    across: float
    size: float
    look: float
    doubt: float  # how far their confidences fall short of a sure finding's
    rivalry: float  # and of the surest findings' in their own images


# A logistic regression on the marks of CBIS-DDSM train; `benchmarks/linking.py --fit` gives these numbers.
_WEIGHTS = Gaps(depth=-6.8, across=-1.6, size=-2.8, look=-1.0, doubt=-1.1, rivalry=-2.6)
_INTERCEPT = 3.7
_LINKED_FROM = 0.5
_SURE_FROM = 0.5  # a confidence
# The medians of MLO minus CC over that split's lesions.
_DEPTH_SHIFT, _SIZE_SHIFT, _LOOK_SHIFT = -0.03, -0.03, (-0.11, -0.05)
# Up on an MLO view is both upwards and outwards. This is the outward part, for a detector at 60 degrees.
_OUTWARD_IN_MLO = 0.5
_CENTRAL_WITHIN = 0.15  # of the breast's depth, around the line through the nipple
# All pairs are compared, so a table that calls a whole archive one exam needs a bound.
_MOST_PER_VIEW = 100


class Sighting(NamedTuple):
    """A finding in one view. Lengths are shares of the breast's depth, so resolution and zoom do not matter."""

    mark: Mark
    is_soft_tissue: bool
    depth: float  # behind the nipple
    across: float  # from the line through the nipple, towards the armpit
    log_size: float
    look: tuple[float, ...]
    doubt: float
    rivalry: float


def link_views(results: Sequence[Result]) -> tuple[Link, ...]:
    """The lesions that are seen in both views of a breast. A finding is in one link at most.

    Args:
        results: The images of one exam. A link's marks are indices into these, and into their findings.
    """
    links = []
    for side in ("L", "R"):
        rated = [(_probability(gaps(cc, mlo)), cc, mlo) for cc, mlo in possible_pairs(results, side)]
        taken: set[Mark] = set()
        for probability, cc, mlo in sorted(rated, key=lambda pair: -pair[0]):
            if probability >= _LINKED_FROM and taken.isdisjoint((cc.mark, mlo.mark)):
                taken.update((cc.mark, mlo.mark))
                links.append(Link(side, cc.mark, mlo.mark, _quadrant(cc, mlo), round(probability, 3)))
    return tuple(links)


def possible_pairs(results: Sequence[Result], side: str) -> Iterator[tuple[Sighting, Sighting]]:
    """Each CC finding of a breast with each MLO finding of its kind. A mass may be a distortion in the other view."""
    in_cc, in_mlo = (
        heapq.nsmallest(_MOST_PER_VIEW, _sightings(results, side, view), key=lambda seen: seen.doubt)
        for view in ("CC", "MLO")
    )
    return ((cc, mlo) for cc in in_cc for mlo in in_mlo if cc.is_soft_tissue == mlo.is_soft_tissue)


def gaps(cc: Sighting, mlo: Sighting) -> Gaps:
    return Gaps(
        depth=abs(mlo.depth - cc.depth - _DEPTH_SHIFT),
        across=abs(mlo.across - _OUTWARD_IN_MLO * cc.across),
        size=abs(mlo.log_size - cc.log_size - _SIZE_SHIFT),
        look=math.dist(mlo.look, [level + shift for level, shift in zip(cc.look, _LOOK_SHIFT, strict=True)]),
        doubt=cc.doubt + mlo.doubt,
        rivalry=cc.rivalry + mlo.rivalry,
    )


def _sightings(results: Sequence[Result], side: str, view: str) -> Iterator[Sighting]:
    for image, result in enumerate(results):
        if not (result.image and result.breast_depth) or (result.image.side, result.image.view) != (side, view):
            continue
        # A region that the user gave has no confidence, and is sure.
        confidences = [max(1.0 if one.confidence is None else one.confidence, 0.001) for one in result.findings]
        surest = max(confidences, default=1.0)
        for index, finding in enumerate(result.findings):
            if finding.nipple_distance is None or finding.nipple_angle is None or finding.look is None:
                continue
            distance, angle = finding.nipple_distance / result.breast_depth, math.radians(finding.nipple_angle)
            yield Sighting(
                Mark(image, index),
                is_soft_tissue=finding.type in SOFT_TISSUE,
                depth=distance * math.cos(angle),
                across=distance * math.sin(angle),
                log_size=math.log(math.sqrt(max(finding.box.width * finding.box.height, 1)) / result.breast_depth),
                look=finding.look,
                doubt=max(math.log(_SURE_FROM / confidences[index]), 0),
                rivalry=math.log(surest / confidences[index]),
            )


def _probability(differences: Gaps) -> float:
    logit = _INTERCEPT + sum(weight * gap for weight, gap in zip(_WEIGHTS, differences, strict=True))
    return (1 + math.tanh(logit / 2)) / 2


def _quadrant(cc: Sighting, mlo: Sighting) -> Quadrant:
    outward = cc.across
    upward = (mlo.across - _OUTWARD_IN_MLO * outward) / math.sqrt(1 - _OUTWARD_IN_MLO**2)
    if math.hypot(outward, upward) < _CENTRAL_WITHIN:
        return Quadrant.CENTRAL
    if upward > 0:
        return Quadrant.UPPER_OUTER if outward > 0 else Quadrant.UPPER_INNER
    return Quadrant.LOWER_OUTER if outward > 0 else Quadrant.LOWER_INNER
