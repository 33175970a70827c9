import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad.findings import Box, Finding, ImageInfo, LesionType, Mark, Quadrant, Result, Status
from cad.images.breast import find_breast
from cad.images.frame import breast_frame
from cad.linking.pairs import link_views
from cad.linking.place import placed


def mark(depth, across, size=40, confidence=0.6, kind=LesionType.MASS):
    """In a breast that is 500 pixels deep."""
    return Finding(
        kind,
        Box(0, 0, size, size),
        confidence,
        nipple_distance=math.hypot(depth, across),
        nipple_angle=math.degrees(math.atan2(across, depth)),
        look=(0.6, 0.1),
    )


def view(name, *findings, side="L"):
    return Result("", Status.ANALYSED, image=ImageInfo(800, 1000, side, name), findings=findings, breast_depth=500)


def place(pixels, box, name="CC", pixel_mm=None):
    info = ImageInfo(*pixels.shape[::-1], "L", name, pixel_mm)
    result = Result("", Status.ANALYSED, image=info, findings=(Finding(LesionType.MASS, box),))
    return placed(result, breast_frame(pixels, find_breast(pixels)))


def test_the_nipple_and_distances_follow_a_mirrored_and_a_reduced_image(phantom):
    height, width = phantom.pixels.shape
    x0, y0, x1, y1 = phantom.box
    plain = place(phantom.pixels, phantom.box, pixel_mm=0.15)
    mirrored = place(phantom.pixels[:, ::-1].copy(), Box(width - x1, y0, width - x0, y1), pixel_mm=0.15)
    halved = cv2.resize(phantom.pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    reduced = place(halved, Box(*np.divide(phantom.box, 2)), pixel_mm=0.3)

    tip = (0.56 * height, 0.5 * height)  # the phantom fades out over its last 30 pixels
    assert math.dist(plain.nipple, tip) < 35
    assert math.dist(mirrored.nipple, (width - tip[0], tip[1])) < 35
    for result in (plain, mirrored, reduced):
        (finding,) = result.findings
        assert finding.nipple_distance_mm == pytest.approx(0.15 * math.dist(tip, phantom.box.centre), abs=5)
        assert finding.nipple_angle == pytest.approx(plain.findings[0].nipple_angle, abs=1.5)
        assert finding.look == pytest.approx(plain.findings[0].look, abs=0.03)
        assert finding.look[1] > 0.2


def test_an_oblique_view_has_its_nipple_lower_and_up_is_positive(phantom):
    high = Box(300, 300, 360, 360)
    cc, mlo = (place(phantom.pixels, high, name) for name in ("CC", "MLO"))
    assert mlo.nipple[1] > cc.nipple[1] + 100
    assert cc.findings[0].nipple_angle > 20
    assert cc.findings[0].nipple_distance_mm is None


def test_each_lesion_finds_its_own_other_view():
    cc = view("CC", mark(100, 0), mark(350, 0), mark(350, 0, size=120))
    mlo = view("MLO", mark(340, 0, size=115), mark(95, 0), mark(345, 0))
    pairs = {(link.cc, link.mlo) for link in link_views([mlo, cc])}
    assert pairs == {(Mark(1, 0), Mark(0, 1)), (Mark(1, 1), Mark(0, 2)), (Mark(1, 2), Mark(0, 0))}


@pytest.mark.parametrize(
    "other",
    [
        view("MLO", mark(450, 0)),
        view("MLO", mark(100, 0, size=200)),
        view("MLO", mark(100, 0, kind=LesionType.CALCIFICATION)),
        view("MLO", mark(100, 0), side="R"),
        view("CC", mark(100, 0)),
        view(None, mark(100, 0)),
        view("MLO", Finding(LesionType.MASS, Box(0, 0, 40, 40), 0.6)),
        Result("", Status.FAILED),
    ],
)
def test_what_cannot_be_the_same_lesion_is_not_linked(other):
    assert link_views([view("CC", mark(100, 0)), view("MLO", mark(100, 0))])
    assert link_views([view("CC", mark(100, 0)), other]) == ()


@pytest.mark.parametrize(
    ("in_cc", "in_mlo", "quadrant"),
    [
        (150, 200, Quadrant.UPPER_OUTER),
        (-150, -200, Quadrant.LOWER_INNER),
        # Level with the nipple on the MLO view, an inner lesion lies above it, and an outer one below.
        (-150, 0, Quadrant.UPPER_INNER),
        (150, 0, Quadrant.LOWER_OUTER),
        (20, -20, Quadrant.CENTRAL),
    ],
)
def test_quadrants(in_cc, in_mlo, quadrant):
    (link,) = link_views([view("CC", mark(200, in_cc), side="R"), view("MLO", mark(200, in_mlo), side="R")])
    assert (link.side, link.quadrant) == ("R", quadrant)


marks = st.builds(mark, st.floats(-50, 500), st.floats(-400, 400), st.floats(0, 300), st.none() | st.floats(0, 1))
views = st.builds(
    lambda name, side, findings: view(name, *findings, side=side),
    st.sampled_from(["CC", "MLO"]),
    st.sampled_from("LR"),
    st.lists(marks, max_size=3),
)


@given(st.lists(views, max_size=6))
def test_links_join_two_views_of_one_breast_and_use_a_finding_once(results):
    # A copy in the other view gives every example something to link.
    results += [replace(one, image=replace(one.image, view="MLO")) for one in results[:2]]
    links = link_views(results)
    used = [end for link in links for end in (link.cc, link.mlo)]
    assert len(set(used)) == len(used)
    for link in links:
        images = [results[end.image].image for end in (link.cc, link.mlo)]
        assert [(image.side, image.view) for image in images] == [(link.side, "CC"), (link.side, "MLO")]
        assert 0.5 <= link.probability <= 1
