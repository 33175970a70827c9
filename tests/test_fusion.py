import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad.config.inference import Turn, pipeline_settings
from cad.stages.detect import boxes_turned_back, turned
from cad.stages.fusion import fuse, merge_types, same_lesion

SETTINGS = pipeline_settings().fusion
NONE = np.empty((0, 5))

one_box = st.tuples(
    st.integers(0, 200), st.integers(0, 200), st.integers(5, 80), st.integers(5, 80), st.floats(0.01, 1)
)
box_sets = st.lists(one_box, max_size=6, unique_by=lambda box: box[4]).map(
    lambda boxes: np.array([(x, y, x + w, y + h, score) for x, y, w, h, score in boxes], float).reshape(-1, 5)
)


def views_with_iou(iou, confidence=0.8):
    return [np.array([[0, 0, 100, 100, confidence]]), np.array([[0, 0, 100, 100 * iou, confidence]])]


@pytest.mark.parametrize(("iou", "model1", "model2"), [(0.45, 1, 1), (0.43, 0, 1), (0.39, 0, 1), (0.37, 0, 0)])
def test_each_model_has_its_threshold(iou, model1, model2):
    assert len(fuse(views_with_iou(iou), [NONE, NONE], SETTINGS)) == model1
    assert len(fuse([NONE, NONE], views_with_iou(iou), SETTINGS)) == model2


def test_a_missing_counterpart_scores_zero():
    box = np.array([[0, 0, 100, 100, 0.99]])
    assert len(fuse([box, NONE], [NONE, box], SETTINGS)) == 0


def test_a_faint_counterpart_counts():
    views = [np.array([[0, 0, 100, 100, confidence]]) for confidence in (0.8, 0.002)]
    np.testing.assert_allclose(fuse(views, [NONE, NONE], SETTINGS), [[0, 0, 100, 100, 0.401]])


def test_agreeing_boxes_are_averaged_and_others_added():
    model1 = np.array([[0, 0, 100, 100, 0.6]])
    model2 = np.array([[0, 0, 110, 100, 0.4], [300, 300, 350, 350, 0.3]])
    fused = fuse([model1] * 2, [model2] * 2, SETTINGS)
    np.testing.assert_allclose(fused, [[0, 0, 104, 100, 0.5], [300, 300, 350, 350, 0.3]])


def test_a_mass_and_a_distortion_in_one_place_are_one_finding():
    masses, distortions = merge_types(np.array([[0, 0, 50, 50, 0.2]]), np.array([[5, 5, 60, 60, 0.5]]))
    assert len(masses) == 0
    np.testing.assert_allclose(distortions, [[5, 5, 60, 60, 0.6]])


@given(box_sets, box_sets, box_sets, box_sets)
def test_fused_boxes_are_distinct_sorted_and_sound(a, b, c, d):
    fused = fuse([a, b], [c, d], SETTINGS)
    assert np.array_equal(same_lesion(fused, fused), np.eye(len(fused), dtype=bool))
    assert (np.diff(fused[:, 4]) <= 0).all()
    assert (fused[:, 2:4] > fused[:, :2]).all()
    assert (fused[:, 4] <= np.concatenate([a, b, c, d])[:, 4].max(initial=0) + 1e-9).all()


@given(st.sampled_from(Turn), st.integers(0, 20), st.integers(0, 40), st.integers(1, 9), st.integers(1, 9))
def test_a_box_comes_back_from_every_view(view, x, y, width, height):
    pixels = np.zeros((50, 30))
    pixels[y : y + height, x : x + width] = 1
    rows, columns = np.nonzero(turned(pixels, view))
    seen = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.5]])
    assert boxes_turned_back(seen, view, pixels.shape).tolist() == [[x, y, x + width, y + height, 0.5]]
