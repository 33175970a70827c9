import json
import shutil

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from samples import dicom, read_csv, save, write_csv

from cad import CadError, WholeImageClassifier
from cad.datasets.groups import group_numbers, grouped_folds, likeness
from cad.findings import Box, Split
from cad.whole_image.evaluation import Predictions
from cad.whole_image.labelled import LabelledImage, load_labelled
from cad.whole_image.pixels import network_input
from cad.whole_image.settings import whole_image_settings

COLOURS = {"blue": (200, 90, 90), "green": (90, 200, 90), "red": (90, 90, 200)}


def texture(seed, side=96):
    coarse = np.random.default_rng(seed).normal(128, 40, (side // 6, side // 6))
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)


def spotted(seed, colour, centre=None):
    """A texture whose class is the colour of one spot."""
    centre = centre or tuple(np.random.default_rng(seed).integers(20, 76, 2).tolist())
    return cv2.circle(np.dstack([texture(seed)] * 3), centre, 16, COLOURS[colour], -1)


@pytest.fixture
def spots(tmp_path):
    for seed in range(48):
        colour = list(COLOURS)[seed % 3]
        save(spotted(seed, colour), tmp_path / f"spots/{colour}/{seed}.png")
    return tmp_path / "spots"


def test_folders_give_classes_splits_and_breakhis_patients_but_no_masks(tmp_path):
    names = [
        "Train/Benign/SOB/adenosis/100X/SOB_B_A-14-22549AB-100-001.png",
        "Train/Benign/SOB/adenosis/40X/SOB_B_A-14-22549G-40-007.png",
        "valid/malignant/SOB_M_DC-14-2523-100-003.png",
    ]
    litter = ["valid/malignant/a (1)_mask.png", "valid/malignant/a (1)_mask_1.png", "valid/malignant/._a.png", "a.png"]
    for name in names + litter:
        save(texture(0), tmp_path / name)
    found = [(one.label, one.patient, one.split) for one in load_labelled([tmp_path])]
    assert found == [("benign", "22549", Split.TRAIN)] * 2 + [("malignant", "2523", Split.VAL)]
    assert [one.label for one in load_labelled([tmp_path], "subtype")] == ["adenosis"] * 2 + ["ductal_carcinoma"]
    save(texture(0), tmp_path / "test/benign/SOB_B_A-14-22549CD-100-001.png")
    with pytest.raises(CadError, match="patient 22549 is in several splits"):
        load_labelled([tmp_path])


def test_near_duplicates_share_a_group_unless_their_patients_are_known():
    original = texture(0)
    marked = cv2.putText(original.copy(), "+", (40, 50), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,))
    pictures = [original, marked, cv2.resize(original, (150, 130))[:, ::-1], *map(texture, range(1, 10))]

    def groups(patients):
        images = [LabelledImage("set", None, "a", patient, None) for patient in patients]
        return group_numbers(images, [likeness(picture) for picture in pictures]).tolist()

    assert groups([""] * 12) == [0, 0, 0, *range(3, 12)]
    assert groups([*"abcdefghijk", "A"]) == [*range(11), 0]


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 2)), min_size=1), st.integers(2, 6), st.integers(0, 9))
def test_folds_keep_groups_whole_and_none_is_empty(rows, count, seed):
    groups, labels = np.array(rows).T
    folds = grouped_folds(groups, labels, count, seed)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert len(set(folds)) == min(count, len(set(groups)))


def test_the_figures_equal_scikit_learns():
    metrics = pytest.importorskip("sklearn.metrics")
    random = np.random.default_rng(0)
    truth = random.integers(4, size=200)
    probabilities = random.dirichlet(np.ones(4), 200) * 0.8 + np.eye(4)[truth] * 0.2
    called = probabilities.argmax(axis=1)
    predictions = Predictions("abcd", truth, probabilities, np.arange(200))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, called, average="macro")
    expected = {
        "accuracy": metrics.accuracy_score(truth, called),
        "precision": precision,
        "recall": recall,
        "F1": f1,
        "kappa": metrics.cohen_kappa_score(truth, called),
        "AUC": metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
        "b: specificity": metrics.recall_score(truth != 1, called != 1),
    }
    assert {name: predictions.figures()[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_array_equal(predictions.confusion(), metrics.confusion_matrix(truth, called))


def test_equalisation_and_complement():
    shape = whole_image_settings("lwcnn").network
    dull = texture(0) // 8 + 20
    assert np.ptp(network_input(dull, shape)) < 32
    assert np.ptp(network_input(dull, shape.model_copy(update={"equalise": True}))) == 255
    assert network_input(dull, shape.model_copy(update={"complement": True})).min() > 200


def train(cad, data, model, values, *more):
    pytest.importorskip("torch", reason="the train extra is not installed")
    config = save(yaml.safe_dump({"pretrained": False, **values}), data.parent / "config.yaml")
    call = cad("train", "classify", data, "--model", model, "--config", config, "-o", "mine", *more)
    assert call.status == 0, call.err
    return call


def test_lwcnn_trains_cross_validates_and_its_heat_lies_on_the_evidence(cad, spots, tmp_path):
    schedule = {"epochs": 12, "repeats": 4, "batch_size": 16, "learning_rate": 0.005}
    call = train(
        cad, spots, "lwcnn", {"network": {"size": 96, "average_pooling": True}, "schedule": schedule}, "--folds", 2
    )
    assert "kappa" in call.out
    report = json.loads((tmp_path / "mine/metrics.json").read_text())
    assert np.sum(report["confusion"]) == 48
    assert np.trace(report["confusion"]) > 40
    assert {"roc.png", "confusion.png", "whole-image-curves.png"} <= {path.name for path in tmp_path.glob("mine/*")}
    assert "spots" not in (tmp_path / "mine/whole-image.json").read_text()

    analysis = WholeImageClassifier("mine").analyse(spotted(99, "red", (20, 76))[..., ::-1])
    assert analysis.result.classification.label == "red"
    assert (analysis.result.assessment, analysis.result.malignancy) == ("indeterminate", None)
    heat = analysis.heat[Box(0, 0, 96, 96)]
    row, column = np.unravel_index(heat.values.argmax(), heat.values.shape)
    assert Box(0, 48, 48, 96).contains(heat.to_input.points((column + 0.5, row + 0.5)))

    save(spotted(100, "green"), tmp_path / "new/green/a.png")
    save(dicom(spotted(101, "blue")[..., ::-1].copy(), photometric="RGB", Modality="US"), tmp_path / "new/blue/b.dcm")
    save(b"DICM", tmp_path / "new/red/c.png")
    assert cad("classify", "new", "--model", "mine", "-o", "out").status == 1
    assert [row["class"] for row in read_csv(tmp_path / "out/files.csv")] == ["blue", "green", ""]
    assert (tmp_path / "out/green/a.png.overlay.png").exists()
    report = json.loads(cad("evaluate", "new", "--model", "mine", "--json").out)
    assert (np.trace(report["confusion"]), len(report["not_analysed"])) == (2, 1)


def test_a_frozen_backbone_runs_once_and_never_on_the_test_split(cad, spots, tmp_path, monkeypatch):
    network = pytest.importorskip("cad.whole_image.networks.net").WholeImageNet
    rows = [(path.relative_to(spots), path.parent.name, f"secret-{path.stem}", "train") for path in spots.glob("*/*")]
    write_csv(spots / "images.csv", [("image", "Kind", "patient", "split"), *rows, ("absent.png", "red", "x", "test")])
    features, seen = network.features, []
    monkeypatch.setattr(network, "features", lambda self, pixels: seen.append(len(pixels)) or features(self, pixels))
    values = {"network": {"size": 64}, "cached_copies": 3, "schedule": {"epochs": 3, "batch_size": 16}}
    train(cad, spots, "test_resnet", values, "--label", "kind", "--folds", 3)
    assert sum(seen) == 48 * 3 + 1
    assert "secret-" not in (tmp_path / "mine/whole-image.json").read_text()


def test_a_shipped_model_is_fine_tuned_to_other_classes(cad, spots):
    train(cad, spots, "histology", {"cached_copies": 1}, "--from", "shipped", "--epochs", 1)
    assert WholeImageClassifier("mine").classes == list(COLOURS)


@pytest.mark.parametrize("model", ["ultrasound", "histology"])
def test_shipped_models_do_not_score_a_mammogram_or_a_blank(cad, scan, tmp_path, model):
    blank = save(np.full((200, 200), 90, np.uint8), tmp_path / "blank.png")
    call = cad("classify", scan, blank, "--model", model, "--json", "--jobs", 1)
    assert call.status == 1
    assert [(one["status"], one["assessment"]) for one in call.results] == [("skipped", None), ("failed", None)]


def test_shipped_models_score_their_own_kind_alone(real_data):
    own = {"ultrasound": ("busi", "ultrasound-250"), "histology": ("breakhis",), None: ("mias",)}
    for model in ("ultrasound", "histology"):
        classifier = WholeImageClassifier(model)
        for kind, names in own.items():
            chosen = [one for one in load_labelled([real_data / name for name in names]) if one.split != Split.TEST]
            scored = np.mean([bool(classifier.classify(one.image).classification) for one in chosen[::12]])
            assert scored > 0.95 if kind == model else scored == 0


def test_wrong_calls_name_the_cause(cad, scan, spots):
    cad("classify", scan, "--model", "lwcnn").assert_one_line_error(2, "ultrasound, histology", "cad train")
    cad("classify", scan, "--model", "histology", "--crop").assert_one_line_error(2, "whole images")
    cad("classify", scan, "--model", "histology", "--format", "dicom").assert_one_line_error(2, "DICOM")
    cad("evaluate", spots, "--model", "histology").assert_one_line_error(1, "no class 'blue'", "benign, malignant")
    cad("train", "classify", spots / "red", "--model", "lwcnn", "-o", "mine").assert_one_line_error(1, "for each class")
    pytest.importorskip("torch", reason="the train extra is not installed")
    cad("train", "classify", spots, "--model", "resnet19", "-o", "mine").assert_one_line_error(2, "resnet19")
    for colour in ("red", "green"):
        shutil.rmtree(spots / colour)
    cad("train", "classify", spots, "--model", "lwcnn", "-o", "mine").assert_one_line_error(1, "two or more classes")
