"""On generated images, which show that the recipes work and say nothing about accuracy."""

import json

import numpy as np
import pytest
import yaml
from samples import save, with_specks, write_csv

from cad.findings import Box
from cad.images.phantom import make_phantom

pytest.importorskip("torch", reason="the train extra is not installed")

pytestmark = pytest.mark.slow

PLACE = (160, 250)
BOX = Box(PLACE[0] - 20, PLACE[1] - 20, PLACE[0] + 20, PLACE[1] + 20)


def write_clusters(folder, splits):
    """Every other cluster has many more specks, and is called malignant. Those of a class differ only in contrast."""
    images = [("image", "patient", "split", "annotated")]
    lesions = [("image", "type", "x0", "y0", "x1", "y1", "pathology")]
    marks = [("image", "x0", "y0", "x1", "y1")]
    breast = make_phantom(height=900).pixels
    for index, split in enumerate(splits):
        random = np.random.default_rng(index % 2)
        pixels, points = with_specks(breast, PLACE, 6 if index % 2 else 24, random, contrast=50 + index * 7 % 23)
        save(pixels, folder / f"{index}.png")
        images.append((f"{index}.png", f"secret-{index}", split, "calcification"))
        lesions.append((f"{index}.png", "calcification", *BOX, "benign" if index % 2 else "malignant"))
        marks.append((f"{index}.png", *(points[0] - 1), *(points[0] + 2)))
    for name, rows in (("images", images), ("lesions", lesions), ("calcification_marks", marks)):
        write_csv(folder / f"{name}.csv", rows)
    return folder


def clusters_of(cad, image, *options):
    (result,) = cad("run", image, "--json", *options).results
    return result, [one for one in result["findings"] if one["type"] == "calcification"]


def test_the_speck_model_trains_and_its_thresholds_can_be_chosen_again(cad, tmp_path):
    data = write_clusters(tmp_path / "data", ["train", "train", "val"])
    config = save(yaml.safe_dump({"schedule": {"epochs": 2, "repeats": 200}}), tmp_path / "config.yaml")
    call = cad("train", "calcifications", data, "--config", config, "-o", "mine")
    assert call.status == 0, call.err
    trained = json.loads((tmp_path / "mine/calcifications.json").read_text())
    assert trained["val"]["mean sensitivity"] == 1
    assert "secret" not in json.dumps(trained)
    result, (cluster, *_) = clusters_of(cad, data / "2.png", "--weights", "mine")
    assert BOX.contains(Box(*cluster["box"]).centre)
    assert result["model"]["sha256"] != clusters_of(cad, data / "2.png")[0]["model"]["sha256"]

    save(yaml.safe_dump({"false_marks": {"sensitive": 50}}), config)
    assert cad("train", "calcifications", data, "--config", config, "--thresholds-only", "-o", "mine").status == 0
    again = json.loads((tmp_path / "mine/calcifications.json").read_text())
    assert again["sha256"] == trained["sha256"]
    assert again["thresholds"]["sensitive"] < trained["thresholds"]["sensitive"]


def test_coarse_images_cannot_train_it(cad, dataset):
    cad("train", "calcifications", dataset, "-o", "mine").assert_one_line_error(1, "too coarse")


def test_a_score_is_learned_from_labelled_calcifications_and_then_used(cad, tmp_path):
    data = write_clusters(tmp_path / "data", ["train"] * 16 + ["val"] * 4 + ["test"] * 2)
    values = {"network": {"breastnet_size": 32}, "svm_share": 0.4, "breastnet_schedule": {"epochs": 8, "batch_size": 8}}
    config = save(yaml.safe_dump(values), tmp_path / "config.yaml")
    call = cad("train", "classify", data, "--preset", "paper", "--config", config, "-o", "mine")
    assert call.status == 0, call.err
    assert [file.name for file in (tmp_path / "mine").glob("*.onnx")] == ["classify-paper-calcifications.onnx"]

    own = ("--preset", "paper", "--weights", "mine")
    box = save(
        f"image,type,x0,y0,x1,y1\ndata/20.png,calcification,{BOX}\ndata/21.png,calcification,{BOX}", tmp_path / "a.csv"
    )
    scored = cad("classify", "data/20.png", "data/21.png", "--regions", box, "--json", *own).results
    malignant, benign = (result["findings"][0] for result in sorted(scored, key=lambda result: result["source"]))
    assert malignant["malignancy"] > benign["malignancy"]
    (before, (unscored,)), (after, (cluster,)) = (clusters_of(cad, data / "20.png", *one) for one in (own[:2], own))
    assert unscored["malignancy"] is None
    assert 0 <= cluster["malignancy"] <= 1
    assert cluster["diagnosis"] in ("benign", "malignant")
    assert before["model"]["sha256"] != after["model"]["sha256"]
