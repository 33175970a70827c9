from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from samples import save

pytest.importorskip("torch", reason="the train extra is not installed")

import torch

from cad.config.training import DetectTraining, load_settings
from cad.datasets.cases import Case, Lesion
from cad.findings import Box, Finding, LesionType, Split
from cad.images.geometry import AxisMap
from cad.images.polygons import mask_box
from cad.images.specks import speck_map
from cad.stages.cancer_map import CancerMap
from cad.stages.detect import Detection
from cad.training.checkpoint import History
from cad.training.clusters import add_cluster
from cad.training.detect_samples import BreastDrawer, epoch_pools
from cad.training.loop import _rate_share
from cad.training.model_labels import with_model_box
from cad.training.outcomes import map_loss, map_targets
from cad.training.stored_frame import StoredFrame
from cad.training.tone import varied_tone
from cad.whole_image.settings import whole_image_settings


def test_a_turned_samples_box_and_map_region_fit_its_lesion(phantom, tmp_path):
    mask = cv2.ellipse(np.zeros_like(phantom.mask), (330, 760), (110, 35), 40, 0, 360, (255,), -1)
    image = save(np.maximum(phantom.pixels // 3, mask), tmp_path / "a.png")
    lesion = Lesion(LesionType.MASS, mask_box(mask), save(mask, tmp_path / "mask.png"), malignant=True)
    case = Case("set", image, "a", Split.TRAIN, frozenset([LesionType.MASS]), (lesion,), malignant=True)
    settings = load_settings(DetectTraining, "train-detect")
    draw, stored = BreastDrawer(settings, settings.network), StoredFrame.store(case, tmp_path / "a.npz")
    for seed in range(20):
        layers, slots, _, regions, risks, _ = draw([stored], np.random.default_rng(seed))
        bright = mask_box((layers[0] > 170).astype(np.uint8))
        np.testing.assert_allclose(slots[0, :4] * (layers.shape[:0:-1] * 2), bright, atol=3.5)
        np.testing.assert_allclose(np.multiply(mask_box((regions == 0).astype(np.uint8)), 16), bright, atol=20)
        assert (risks[0], risks[-1]) == (1, 0)


def outcome_only(malignant, machine="", name="a"):
    return Case("set", Path(name), name, Split.TRAIN, frozenset(), malignant=malignant, columns={"machine": machine})


def test_an_outcome_alone_teaches_the_sum_of_the_whole_map():
    regions, risks = map_targets(outcome_only(True), [], (64, 128), is_whole=True)
    log_odds = torch.full((1, 8, 4), -8.0, requires_grad=True)
    map_loss(log_odds, torch.tensor(regions[None]), torch.tensor(risks[None])).backward()
    assert (log_odds.grad < 0).all()
    # A closer look may have left the cancer out.
    assert (map_targets(outcome_only(True), [], (64, 128), is_whole=False)[1] < 0).all()


def test_each_scanner_shows_about_the_same_share_of_cancers_and_every_image_has_a_place():
    counts = {("rich", True): 40, ("rich", False): 60, ("poor", True): 40, ("poor", False): 200}
    cases = [outcome_only(sick, machine) for (machine, sick), count in counts.items() for _ in range(count)]
    frames = [SimpleNamespace(case=case, path=index) for index, case in enumerate(cases)]
    pools = epoch_pools(frames)
    places = Counter((pool[0].case.columns["machine"], pool[0].case.malignant) for pool in pools)
    assert places == {("rich", True): 40, ("rich", False): 56, ("poor", True): 40, ("poor", False): 56}
    assert sorted(one.path for pool in pools for one in pool) == list(range(len(frames)))


@pytest.mark.parametrize(("confidence", "elsewhere", "is_boxed"), [(0.5, -9, True), (0.05, -9, False), (0.5, 3, False)])
def test_a_cancer_is_boxed_only_where_mark_and_map_agree(confidence, elsewhere, is_boxed):
    log_odds = np.full((8, 8), -9.0)
    log_odds[1, 1], log_odds[6, 6] = 1, elsewhere
    mark = Finding(LesionType.MASS, Box(16, 16, 32, 32), confidence)
    case = with_model_box(outcome_only(True), Detection([mark], CancerMap(log_odds, AxisMap((16, 16)))))
    assert [(one.box, one.model_labelled) for one in case.lesions] == [(mark.box, True)] * is_boxed


def test_tone_changes_keep_the_air_black_and_the_speck_map_as_it_is():
    torch.manual_seed(0)
    layers = torch.rand(16, 2, 128, 128) * 200 + 20
    layers[:, 0, :, 64:] = 0
    changed = varied_tone(layers)
    assert torch.equal(changed[:, 1], layers[:, 1])
    assert changed[:, 0, :, 80:].max() < 1
    assert (changed[:, 0] != layers[:, 0]).flatten(1).any(1).sum() > 12


def test_the_speck_map_sees_a_drawn_cluster_and_not_a_vessel():
    for seed in range(10):
        random = np.random.default_rng(seed)
        tissue = random.normal(120, 3, (300, 300)).astype(np.uint8)
        vessel = cv2.GaussianBlur(cv2.line(np.zeros((300, 300), np.uint8), (0, 0), (300, 200), (30,), 2), (0, 0), 1)
        usual = speck_map(tissue + vessel).max()
        assert usual < 1.2 * speck_map(tissue).max()
        box = add_cluster(tissue, random)
        row, column = np.unravel_index(speck_map(tissue).argmax(), tissue.shape)
        assert box.contains((column, row))
    assert add_cluster(np.zeros((300, 300), np.uint8), random) is None


def test_the_rate_falls_on_each_plateau():
    schedule, scores = whole_image_settings("transfer").schedule, [0.5, 0.6, 0.6, 0.55, 0.7, 0.7, 0.6, 0.6, 0.6]
    epochs = [{"epoch": index, "loss": 1, "score": score} for index, score in enumerate(scores)]
    shares = [_rate_share(schedule, History(epochs=epochs[:count]), 100) for count in range(3, 10)]
    assert shares == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3, 1 / 9, 1 / 9, 1 / 27])
