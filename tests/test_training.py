import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import yaml
from samples import read_csv, save, write_csv

pytest.importorskip("torch", reason="the train extra is not installed")

from safetensors.numpy import load_file

from cad.config.training import DetectTraining, load_settings
from cad.datasets.cases import Case, Lesion
from cad.errors import CadError
from cad.findings import Box, Finding, LesionType, Split
from cad.stages.detect import Detection
from cad.training import loop
from cad.training.detect_figures import chosen_thresholds
from cad.training.svm import fit_svms

pytestmark = pytest.mark.slow

SHORT = {"epochs": 2, "repeats": 1, "batch_size": 4}
TINY = {
    "detect": {
        "network": {"backbone": "test_efficientnet", "neck_width": 16, "height": 128},
        "pretrained": False,
        "frozen": ["conv_stem"],
        "crop_size": 64,
        "schedule": {**SHORT, "precision": "bfloat16"},
    },
    "segment": {"network": {"widths": [4, 4, 8, 8], "inner_size": 32, "stem_stride": 1}, "schedule": SHORT},
    "classify": {
        "network": {"breastnet_size": 16, "backbone": "test_resnet", "backbone_size": 32},
        "pretrained": False,
        "frozen": [],
        "svm_share": 0.4,
        "svm_repeats": 2,
        "schedule": {**SHORT, "precision": "bfloat16"},
        "breastnet_schedule": SHORT,
    },
}


def config(folder, values):
    return save(yaml.safe_dump(values), folder / "config.yaml")


def test_every_stage_trains_and_its_folder_runs(cad, dataset, scan, tmp_path):
    shipped = cad("run", scan, "--json").results[0]["model"]["sha256"]
    hashes = {shipped}
    for stage, values in TINY.items():
        call = cad("train", stage, dataset, "--config", config(tmp_path, values), "-o", "mine")
        assert call.status == 0, call.err
        assert "min left" in call.err
        assert ("thresholds were chosen on only" in call.err) == (stage != "segment")
        assert (tmp_path / f"mine/{stage}-curves.png").read_bytes().startswith(b"\x89PNG")
        (result,) = cad("run", scan, "--weights", "mine", "--json").results
        assert result["status"] == "analysed"
        hashes.add(result["model"]["sha256"])
    assert len(hashes) == 4

    (result,) = cad("classify", scan, "--box", "300,600,420,720", "--weights", "mine", "--json").results
    assert 0 < result["findings"][0]["malignancy"] < 1
    for file in (tmp_path / "mine").rglob("*.*"):
        content = file.read_bytes()
        assert b"secret-" not in content
        assert b"site-packages" not in content


def test_fine_tuning_starts_from_the_shipped_model_and_ends_no_worse(cad, dataset, tmp_path):
    call = cad("train", "segment", dataset, "--epochs", 1, "--from", "shipped", "-o", "mine")
    assert call.status == 0, call.err
    starting_score = float(call.err.split("segment 0/1  score ")[1].split()[0])
    manifest = json.loads((tmp_path / "mine/segment.json").read_text())
    assert starting_score > 0.7
    assert manifest["val"]["score"] >= starting_score - 0.005
    assert "P_00001" in manifest["public_patients_seen"]


def test_patients_of_public_data_are_left_out_of_a_later_test(cad, dataset, tmp_path):
    values = {**TINY["classify"], "network": {"breastnet_size": 16}}
    arguments = ("--preset", "paper", "--config", config(tmp_path, values))
    assert cad("train", "classify", dataset, *arguments, "--public-data", "-o", "mine").status == 0
    resplit = shutil.copytree(dataset, tmp_path / "resplit")
    table = resplit / "images.csv"
    table.write_text(table.read_text().replace("secret-0,train", "secret-0,test"))

    report = json.loads(cad("evaluate", resplit, "--weights", "mine", "--preset", "paper", "--json").out)
    assert report["left_out_patients"] == 1
    assert report["datasets"]["resplit"]["patients"] == 4


def test_an_interrupted_run_ends_like_an_unbroken_one(cad, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("cad.training.segment.export", lambda *_: (_ for _ in ()).throw(SystemExit(0)))
    command = ("train", "segment", dataset, "--config", config(tmp_path, TINY["segment"]), "-o")
    cad(*command, "unbroken")

    step, steps = loop.step, iter(range(100))

    def interrupted_once(*arguments):
        if next(steps) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "step", interrupted_once)
    assert cad(*command, "broken").status == 130
    assert "resuming at step 3 of 6" in cad(*command, "broken").err
    unbroken, broken = (load_file(f"{name}/checkpoints/segment.safetensors") for name in ("unbroken", "broken"))
    for name, values in unbroken.items():
        np.testing.assert_allclose(broken[name], values, atol=1e-5, err_msg=name)

    config(tmp_path, {**TINY["segment"], "box_jitter": 0.2})
    cad(*command, "broken").assert_one_line_error(1, "other data or settings")


def test_training_stops_early_without_a_gain(cad, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("cad.training.segment.export", lambda *_: (_ for _ in ()).throw(SystemExit(0)))
    monkeypatch.setattr("cad.training.segment.mean_dice", lambda *_: 0.5)
    values = {**TINY["segment"], "schedule": {**SHORT, "epochs": 9, "patience": 2}}
    call = cad("train", "segment", dataset, "--config", config(tmp_path, values), "-o", "mine")
    assert "segment 3/9" in call.err
    assert "segment 4/9" not in call.err


def test_a_patient_in_two_splits_is_refused(cad, dataset, tmp_path):
    leaky = shutil.copytree(dataset, tmp_path / "leaky")
    table = leaky / "images.csv"
    table.write_text(table.read_text().replace("secret-19,", "secret-0,"))
    cad("train", "detect", leaky, "-o", "mine").assert_one_line_error(1, "secret-0", "line 21", "one split")


def test_a_bad_key_is_named(cad, dataset, tmp_path):
    call = cad("train", "detect", dataset, "--config", config(tmp_path, {"schedule": {"epoch": 1}}), "-o", "mine")
    call.assert_one_line_error(2, "schedule.epoch", "epochs")


def test_the_svm_is_calibrated_on_unseen_lesions():
    random = np.random.default_rng(0)
    truth = random.random(12000) < 0.4
    features = random.normal(size=(12000, 4)) + np.outer(truth, [0, 0, 0, 1.5])
    patients = [str(index) for index in range(6000)]
    svm = fit_svms(features[:6000], [3, 1], truth[:6000], patients, seed=0)[-1]
    slope, intercept = svm.calibration
    scores = 1 / (1 + np.exp(-(slope * (features[6000:] @ svm.weights + svm.bias) + intercept)))
    for part in (scores < 0.3, scores > 0.6):
        assert scores[part].mean() == pytest.approx(truth[6000:][part].mean(), abs=0.05)


def test_corrected_masks_do_not_resume_the_earlier_run(cad, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("cad.training.segment.export", lambda *_: (_ for _ in ()).throw(SystemExit(0)))
    mine = shutil.copytree(dataset, tmp_path / "data")
    command = ("train", "segment", mine, "--config", config(tmp_path, TINY["segment"]), "--epochs", 1, "-o", "mine")
    assert cad(*command).status == 0
    mask = cv2.imread(str(mine / "masks/0.png"), cv2.IMREAD_GRAYSCALE)
    save(cv2.erode(mask, np.ones((3, 3))), mine / "masks/0.png")
    cad(*command).assert_one_line_error(1, "other data or settings")


def test_a_starting_folder_without_the_stage_is_a_wrong_call(cad, dataset, tmp_path):
    (tmp_path / "earlier").mkdir()
    cad("train", "segment", dataset, "--from", "earlier", "-o", "mine").assert_one_line_error(2, "segment.onnx")


def test_outcomes_alone_fine_tune_a_detector_and_leave_its_thresholds(cad, dataset, scan, tmp_path, monkeypatch):
    assert cad("train", "detect", dataset, "--config", config(tmp_path, TINY["detect"]), "-o", "boxes").status == 0
    rows = [(dataset / row["image"], row["split"], row["label"]) for row in read_csv(dataset / "images.csv")]
    write_csv(tmp_path / "archive/images.csv", [("image", "split", "label"), *rows])
    # The tiny detector is sure of nothing.
    for name, value in (("_MIN_CONFIDENCE", 0), ("_MIN_SHARE_OF_ODDS", 0), ("_MIN_LOG_ODDS", -99)):
        monkeypatch.setattr(f"cad.training.model_labels.{name}", value)
    monkeypatch.setattr("cad.stages.detect.MIN_CONFIDENCE", 0)
    monkeypatch.setattr("cad.training.score.FEWEST", 2)

    call = cad("train", "detect", "archive", "--config", "config.yaml", "--from", "boxes", "-o", "tuned")
    assert call.status == 0, call.err
    labels = read_csv(tmp_path / "tuned/checkpoints/detect-model-labelled.csv")
    assert {(row["labelled_by"], row["pathology"]) for row in labels} == {("model", "malignant")}
    before, after = (json.loads((tmp_path / name / "detect.json").read_text()) for name in ("boxes", "tuned"))
    assert after["thresholds"] == before["thresholds"]
    assert "map AUC" in after["val"]
    (result,) = cad("run", scan, "--weights", "tuned", "--json").results
    assert result["scale"]["prevalence"] == 0.02
    assert result["density"] in list("abcd")

    (tmp_path / "at-once.yaml").write_text(f"{Path('config.yaml').read_text()}\nfirst_round_share: 0")
    # A third export would add half a minute and show nothing new.
    monkeypatch.setattr("cad.training.detect.export", Mock(side_effect=CadError("trained")))
    call = cad("train", "detect", "archive", "--config", "at-once.yaml", "--from", "tuned", "-o", "again")
    assert call.err.endswith("error: trained\n")
    written = {path.name for path in (tmp_path / "again/checkpoints").iterdir()}
    assert written == {"detect-model-labelled.csv", "detect.safetensors"}


def test_a_val_split_without_masses_chooses_no_thresholds():
    settings = load_settings(DetectTraining, "train-detect")
    box = Box(10, 10, 40, 40)
    case = Case("set", Path("a"), "a", Split.VAL, frozenset(LesionType), (Lesion(LesionType.MASS, box),))
    marks = Detection([Finding(kind, box, 0.3) for kind in (LesionType.MASS, LesionType.CALCIFICATION)])
    assert set(chosen_thresholds([case], [marks], settings)) == {"sensitive", "balanced", "specific"}
    assert chosen_thresholds([replace(case, lesions=())], [marks], settings) == {}
