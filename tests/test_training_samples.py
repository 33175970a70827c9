import cv2
import numpy as np
import pytest
from samples import save

pytest.importorskip("torch", reason="the train extra is not installed")

from cad.config.training import DetectTraining, load_settings, whole_image_settings
from cad.datasets.cases import Case, Lesion
from cad.findings import LesionType, Split
from cad.images.polygons import mask_box
from cad.images.specks import speck_map
from cad.training.checkpoint import History
from cad.training.clusters import add_cluster
from cad.training.detect_samples import CropDrawer, StoredFrame
from cad.training.loop import _rate_share


def test_a_turned_crops_box_fits_its_lesion(phantom, tmp_path):
    mask = cv2.ellipse(np.zeros_like(phantom.mask), (330, 760), (110, 35), 40, 0, 360, (255,), -1)
    image = save(np.maximum(phantom.pixels // 3, mask), tmp_path / "a.png")
    lesion = Lesion(LesionType.MASS, mask_box(mask), save(mask, tmp_path / "mask.png"))
    case = Case("set", image, "a", Split.TRAIN, frozenset([LesionType.MASS]), (lesion,))
    settings = load_settings(DetectTraining, "train-detect").model_copy(update={"lesion_crop_share": 1})
    draw, stored = CropDrawer(settings, settings.network), StoredFrame.store(case, tmp_path / "a.npy")
    draw.transform.transforms = []
    for seed in range(20):
        layers, slots, _ = draw(stored, np.random.default_rng(seed))
        bright = (layers[0] > 170).astype(np.uint8)
        np.testing.assert_allclose(slots[0, :4] * settings.crop_size, mask_box(bright), atol=2.5)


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
