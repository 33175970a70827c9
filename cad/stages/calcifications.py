"""Joins the clusters of the speck model, which is Model 1 for calcifications, with the boxes of Model 2."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from cad.findings import Box, Diagnosis, Finding, LesionType
from cad.images.fine_frame import FineFrame
from cad.lexicon import Pattern
from cad.runtime import Network
from cad.stages.clusters import Cluster, group_specks
from cad.stages.coarse import is_coarse
from cad.stages.detect import MIN_CONFIDENCE
from cad.stages.fusion import same_lesion
from cad.stages.specks import find_peaks

NOT_ASSESSED = "calcifications were not assessed: the image is too coarse to show them"

# Of a cluster's confidence. Model 2 sees no single speck, and its confidences shift when it is trained again.
_MODEL2_SHARE = 0.35
_MOST_OFFERED = 16
_OUTLINE_MARGIN_MM = 0.6
_OCTAGON = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])


def find_calcifications(fine: FineFrame, network: Network, offered: Sequence[Finding]) -> list[Finding]:
    """All candidates in input coordinates, each with its pattern.

    Args:
        fine: The breast. It must be able to show specks.
        network: The speck model.
        offered: Model 2's stable calcifications, the most confident first.
    """
    peaks = find_peaks(fine)
    return joined(fine, peaks.points, peaks.log_odds(network), offered)


def joined(fine: FineFrame, points: np.ndarray, log_odds: np.ndarray, offered: Sequence[Finding]) -> list[Finding]:
    """As `find_calcifications`, from the peaks' `points` in the fine frame and their `log_odds`."""
    offered = offered[:_MOST_OFFERED]
    coarse = [one for one in offered if is_coarse(fine, one.box)]
    others = [one for one in offered if one not in coarse]
    # The corners of a coarse calcification are no specks. A cluster beside it is judged without them.
    is_free = np.ones(len(points), bool)
    for one in coarse:
        is_free &= ~are_inside(points, fine.from_input.box(one.box), _OUTLINE_MARGIN_MM / fine.pixel_mm)
    points, log_odds = points[is_free], log_odds[is_free]
    clusters = [_finding(fine, points, cluster) for cluster in group_specks(points * fine.pixel_mm, log_odds)]

    agree = same_lesion(_corners(clusters), _corners(others))
    model2 = np.array([one.confidence for one in others], float)
    findings = [replace(one, pattern=Pattern.COARSE) for one in coarse]
    findings += [
        _weighed(cluster, model2[agreeing].max(initial=0)) for cluster, agreeing in zip(clusters, agree, strict=True)
    ]
    findings += [replace(others[index], pattern=Pattern.CLUSTER) for index in np.flatnonzero(~agree.any(axis=0))]
    return [
        replace(one, diagnosis=Diagnosis.BENIGN) if one.is_plainly_benign else one
        for one in findings
        if (one.confidence or 0) >= MIN_CONFIDENCE
    ]


def are_inside(points: np.ndarray, box: Box, margin: float) -> np.ndarray:
    """For each (x, y), whether it lies within `margin` of `box`."""
    x, y = points.T
    return (box.x0 - margin <= x) & (x <= box.x1 + margin) & (box.y0 - margin <= y) & (y <= box.y1 + margin)


def _finding(fine: FineFrame, points: np.ndarray, cluster: Cluster) -> Finding:
    rims = points[cluster.members, None] + _OCTAGON * _OUTLINE_MARGIN_MM / fine.pixel_mm
    hull = cv2.convexHull(rims.reshape(-1, 2).astype(np.float32))[:, 0]
    corners = np.clip(fine.from_input.inverse().points(hull), 0, fine.frame.input_size).round(1)
    box = Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())
    found = Finding(LesionType.CALCIFICATION, box, cluster.confidence)
    if is_coarse(fine, box):
        return replace(found, pattern=Pattern.COARSE)
    pattern = Pattern.SCATTERED if cluster.is_scattered else Pattern.CLUSTER
    return replace(found, outline=tuple(map(tuple, corners.tolist())), pattern=pattern, specks=len(cluster.members))


def _weighed(finding: Finding, model2: float) -> Finding:
    """A lack of specks is no evidence against Model 2, which also marks rims and rods."""
    mean = (1 - _MODEL2_SHARE) * (finding.confidence or 0) + _MODEL2_SHARE * model2
    return replace(finding, confidence=round(float(max(mean, model2)), 4))


def _corners(findings: Sequence[Finding]) -> np.ndarray:
    return np.reshape([finding.box for finding in findings], (-1, 4))
