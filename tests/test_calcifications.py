"""The specks here are drawn. They show that the code works, and say nothing about accuracy."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import dicom, save, with_specks

from cad import Pipeline
from cad.exams import exam_of
from cad.findings import Box, Finding, LesionType, result_from_dict
from cad.images.fine_frame import FineFrame
from cad.images.mammogram import unchecked_frame
from cad.images.polygons import polygon_mask
from cad.images.read import read_scan
from cad.stages.calcifications import NOT_ASSESSED, joined
from cad.stages.clusters import group_specks
from cad.stages.coarse import is_coarse

PLACE = (330, 400)  # on the phantom's tissue, away from its mass
AROUND = Box(PLACE[0] - 16, PLACE[1] - 16, PLACE[0] + 16, PLACE[1] + 16)
SURE = 5.0


def fine_frame(source):
    scan = read_scan(source)
    return FineFrame.of(scan, unchecked_frame(scan))


def calcifications(result):
    return [finding for finding in result.findings if finding.type == "calcification"]


def ring(count, radius_mm):
    angles = np.arange(count) * 2 * np.pi / count
    return 100 + radius_mm * np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.fixture(scope="module")
def clustered(phantom):
    pixels, points = with_specks(phantom.pixels, PLACE, 10, np.random.default_rng(0))
    return replace(phantom, pixels=pixels).to_dicom(), points


def test_a_cluster_is_found_counted_outlined_and_measured(pipeline, clustered):
    scan, points = clustered
    result = pipeline.run(scan)
    (cluster,) = calcifications(result)
    assert (result.calcifications_assessed, cluster.pattern, cluster.diagnosis) == (True, "cluster", None)
    assert cluster.specks == pytest.approx(len(points), abs=3)
    inside = polygon_mask(cluster.outline, result.image.width, result.image.height)
    assert np.mean([inside[y, x] > 0 for x, y in points]) >= 0.8
    extent_mm = np.linalg.norm(points[:, None] - points, axis=2).max() * result.image.pixel_mm
    assert cluster.diameter_mm == pytest.approx(extent_mm, abs=3)


def test_the_stages_in_a_row_keep_a_cluster_through_their_json(pipeline, clustered):
    scan, _ = clustered
    for own in (pipeline, Pipeline(min_confidence=1)):
        detected = result_from_dict(json.loads(own.detect(scan).to_json()))
        assert own.classify(scan, own.segment(scan, detected)) == own.run(scan)


def test_a_breast_without_specks_has_no_cluster(pipeline, scan):
    result = pipeline.run(scan)
    assert result.calcifications_assessed
    assert not calcifications(result)


@pytest.mark.parametrize("enlarged_again", [False, True])
def test_a_coarse_image_says_that_it_was_not_assessed(enlarged_again, clustered):
    pixels = read_scan(clustered[0]).pixels
    coarse = cv2.resize(pixels, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
    coarse = cv2.resize(coarse, pixels.shape[::-1], interpolation=cv2.INTER_CUBIC) if enlarged_again else coarse
    pipeline = Pipeline(min_confidence=0)
    detected = pipeline.detect(coarse)
    for result in (detected, pipeline.segment(coarse, detected)):
        assert result.calcifications_assessed is False
        assert result.warnings.count(NOT_ASSESSED) == 1
        assert not calcifications(result)
    assert "calcifications were not assessed in 1 of its images" in exam_of([detected]).note


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1", None])
def test_the_fine_frame_keeps_what_8_bits_round_away(photometric, phantom, tmp_path):
    def fine_of(stored):
        stored = 4095 - stored if photometric == "MONOCHROME1" else stored
        window = {"WindowCenter": 2048, "WindowWidth": 4096}
        return fine_frame(dicom(stored, 12, photometric, **window) if photometric else save(stored, tmp_path / "a.png"))

    stored = phantom.pixels.astype(np.uint16) * 16
    changed = stored.copy()
    changed[PLACE[::-1]] += 4
    fine = fine_of(stored)
    difference = fine_of(changed).pixels - fine.pixels
    x, y = fine.from_input.points(PLACE).round().astype(int)
    assert difference[y, x] == pytest.approx(0.25, abs=0.1)


def test_one_speck_is_no_cluster_and_more_are_surer():
    confidences = [group_specks(ring(count, 2), np.full(count, SURE))[0].confidence for count in (1, 3, 8)]
    assert confidences[0] == 0 < confidences[1] < confidences[2] < 1
    assert all(one.confidence < 0.01 for one in group_specks(ring(8, 20), np.full(8, SURE)))
    assert group_specks(np.empty((0, 2)), np.empty(0)) == []


def test_a_group_in_a_breast_that_is_strewn_with_specks_is_scattered():
    strewn = np.dstack(np.mgrid[5:80:10, 5:80:10]).reshape(-1, 2)

    def best(*points):
        return group_specks(np.concatenate(points), np.full(sum(map(len, points)), SURE))[0]

    assert not best(ring(5, 2)).is_scattered
    assert best(ring(5, 2), strewn).is_scattered
    assert not best(ring(15, 1), ring(15, 2), strewn).is_scattered


@given(st.integers(0, 200), st.integers(0, 10))
def test_no_speck_is_in_two_clusters(count, seed):
    random = np.random.default_rng(seed)
    clusters = group_specks(random.uniform(0, 40, (count, 2)), random.normal(0, 3, count))
    members = [index for cluster in clusters for index in cluster.members]
    assert len(members) == len(set(members))
    assert all(len(cluster.members) and 0 <= cluster.confidence < 1 for cluster in clusters)


def test_a_coarse_calcification_is_benign_and_hides_no_cluster_beside_it(phantom, clustered):
    fine = fine_frame(cv2.circle(phantom.pixels.copy(), PLACE, 14, (255,), -1))
    assert is_coarse(fine, AROUND)
    assert not is_coarse(fine_frame(clustered[0]), AROUND)
    assert not is_coarse(fine, phantom.box)

    on_its_rim = fine.from_input.points(PLACE) + ring(8, 14) - 100
    offered = [Finding(LesionType.CALCIFICATION, AROUND, 0.6)]
    (alone,) = joined(fine, on_its_rim, np.full(8, SURE), offered)
    assert (alone.pattern, alone.diagnosis, alone.confidence) == ("coarse", "benign", 0.6)
    both = joined(fine, np.concatenate([on_its_rim, on_its_rim + (45, 0)]), np.full(16, SURE), offered)
    assert [(one.pattern, one.specks) for one in both] == [("coarse", None), ("cluster", 8)]


def test_model_2_adds_to_a_cluster_and_marks_on_its_own(phantom):
    fine = fine_frame(phantom.pixels)
    points, offered = fine.from_input.points(PLACE) + ring(8, 12) - 100, Finding(LesionType.CALCIFICATION, AROUND, 0.3)
    (alone,), (agreed,) = (joined(fine, points, np.full(8, SURE), boxes) for boxes in ([], [offered]))
    assert agreed.box == alone.box
    assert alone.confidence < agreed.confidence < alone.confidence + 0.15
    assert joined(fine, points[:0], np.empty(0), [offered]) == [replace(offered, pattern="cluster")]
