import json
import shutil

import cv2
import numpy as np
import pydicom
import pydicom.examples
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import get_sample_data
from samples import dicom, item, read_csv, save, write_csv
from test_released_weights import released

from cad import CadError, WholeImageClassifier
from cad.datasets.groups import group_numbers, grouped_folds, likeness
from cad.findings import Box, Split
from cad.images.geometry import AxisMap
from cad.images.ultrasound import scan_areas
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


def region(box, spatial_format=1, data_type=1):
    x0, y0, x1, y1 = box
    corners = {"MinX0": x0, "MinY0": y0, "MaxX1": x1 - 1, "MaxY1": y1 - 1}
    located = {f"RegionLocation{name}": value for name, value in corners.items()}
    return item(RegionSpatialFormat=spatial_format, RegionDataType=data_type, **located)


def screen(*pictures):
    """An ultrasound machine's RGB screen with a pane for each BGR picture, and where the pictures lie."""
    height, width = pictures[0].shape[:2]
    pixels = np.zeros((height + 160, (width + 60) * len(pictures) + 40, 3), np.uint8)
    pixels[:30] = (40, 60, 110)
    boxes = [Box(left, 60, left + width, 60 + height) for left in range(60, pixels.shape[1] - width, width + 60)]
    for picture, (x0, y0, x1, y1) in zip(pictures, boxes, strict=True):
        pixels[y0:y1, x0:x1] = picture[..., ::-1]
        cv2.putText(pixels, "4 cm", (x0, y1 + 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    regions = [region((x0 - 20, y0 - 10, x1 + 20, y1 + 30)) for x0, y0, x1, y1 in boxes]
    return dicom(pixels, photometric="RGB", Modality="US", SequenceOfUltrasoundRegions=regions), boxes


def test_a_screens_panes_are_its_pictures_without_margins_traces_or_doppler_boxes():
    dataset, boxes = screen(spotted(0, "red"), spotted(1, "red"))
    doppler, trace = region((70, 70, 130, 130), data_type=2), region((0, 190, 300, 250), 3, 3)
    dataset.SequenceOfUltrasoundRegions += [doppler, trace, item(RegionSpatialFormat=1), region((900, 0, 990, 90))]
    assert scan_areas(dataset, dataset.pixel_array) == boxes
    dataset.SequenceOfUltrasoundRegions = [trace]
    assert "traces only" in WholeImageClassifier("ultrasound").classify(dataset).reason


def test_a_scan_that_a_dark_band_cuts_in_two_stays_whole():
    pixels = np.pad(texture(0, 300), 50)
    pixels[62:200] = 0
    assert scan_areas(item(Modality="US"), pixels) == [Box(50, 50, 350, 350)]
    assert scan_areas(item(Modality="CT"), pixels) == []


@given(st.lists(st.tuples(*[st.integers(-50, 150)] * 4), max_size=4))
def test_any_regions_give_panes_on_the_screen(corners):
    header = item(Modality="US", SequenceOfUltrasoundRegions=[])
    with pydicom.config.disable_value_validation():
        header.SequenceOfUltrasoundRegions = [region(box) for box in corners]
    panes = scan_areas(header, texture(0))
    assert panes
    assert all(pane == pane.clipped(96, 96) and min(pane.width, pane.height) >= 32 for pane in panes)


def test_calibration_undoes_overconfidence_and_doubts_a_few_patients():
    pytest.importorskip("torch", reason="the train extra is not installed")
    from cad.whole_image.training.calibration import calibrating_factor

    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibrating_factor(4 * logits, labels, patients=4000) == pytest.approx(1 / 4, rel=0.06)
    # Three patients, all called rightly, give odds of 4 to 1.
    assert calibrating_factor(10 * np.eye(2), np.arange(2), patients=3) == pytest.approx(np.log(4) / 10, rel=0.01)


def test_restaining_changes_the_stains_more_than_the_bare_glass():
    pytest.importorskip("torch", reason="the train extra is not installed")
    from cad.whole_image.training.augment import restained

    slide, random = np.array([[(230, 110, 190), (110, 70, 160), (255, 255, 255)]], np.uint8), np.random.default_rng(0)
    np.testing.assert_array_equal(restained(slide, 0, random), slide)
    eosin, nuclei, glass = np.std([restained(slide, 0.25, random)[0] for _ in range(100)], axis=0).max(axis=1)
    assert min(eosin, nuclei) > 1.5 * glass > 0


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


@pytest.mark.slow
def test_an_attending_model_reads_screens_and_mirror_images(cad, spots, tmp_path):
    (spots / "red").rename(spots / "malignant")
    (spots / "green").rename(spots / "normal")
    shutil.rmtree(spots / "blue")
    network = {"backbone": "test_resnet", "backbone_stages": 2, "size": 64, "averaged_flips": "both"}
    values = {"network": network, "cached_copies": 5, "schedule": {"repeats": 10}}
    train(cad, spots, "ultrasound", values)
    classifier, red, green = WholeImageClassifier("mine"), spotted(98, "red", (24, 70)), spotted(99, "green")
    alone = classifier.classify(red[..., ::-1])
    assert alone.assessment == "malignant"
    # The four images in val, all called rightly, justify no more than about 5 in 6.
    assert 0.7 < alone.malignancy < 0.93
    assert classifier.classify(red[::-1, ::-1, ::-1]).malignancy == pytest.approx(alone.malignancy, abs=2e-4)

    dataset, boxes = screen(green, red)
    analysis = classifier.analyse(save(dataset, tmp_path / "screen.dcm"))
    assert analysis.result.classification == alone.classification
    assert analysis.result.warnings == (f"2 of its 2 panes were scored; this is the one at {boxes[1]}",)
    (heat,) = analysis.heat.values()
    opacity = heat.layer(AxisMap((1, 1)), dataset.Columns, dataset.Rows)[..., 3]
    row, column = np.unravel_index(opacity.argmax(), opacity.shape)
    assert np.hypot(column - boxes[1].x0 - 24, row - boxes[1].y0 - 70) < 18
    assert not opacity[:, : boxes[0].x1].any()
    learned_from = LabelledImage("set", save(screen(red)[0], tmp_path / "one.dcm"), "malignant", "", None)
    np.testing.assert_array_equal(learned_from.pixels(classifier.shape), red)

    assert classifier.classify(screen(green)[0]).assessment == "normal"
    assert classifier.classify(screen(green, np.full_like(green, 200))[0]).assessment == "indeterminate"


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ultrasound", "histology"])
def test_released_models_run_and_are_fine_tuned(cad, spots, tmp_path, model):
    (old := tmp_path / "old").mkdir()
    for file in list(released(2, old, [model]).iterdir()):
        file.rename(file.with_stem("whole-image"))
    assert WholeImageClassifier(old).classify(spotted(0, "red")).status == "skipped"
    train(cad, spots, model, {"cached_copies": 1}, "--from", old, "--epochs", 1)
    assert WholeImageClassifier("mine").classify(spotted(0, "red")[..., ::-1]).classification.label in COLOURS


@pytest.mark.parametrize("model", ["ultrasound", "histology"])
def test_shipped_models_skip_a_ct_slice_and_a_photograph(model):
    classifier, ct = WholeImageClassifier(model), pydicom.examples.ct
    photograph = cv2.imread(get_sample_data("grace_hopper.jpg", asfileobj=False))
    assert "Modality is not" in classifier.classify(ct).reason
    for pixels in (ct.pixel_array, photograph[..., ::-1], photograph[..., 1]):
        assert "colour or texture" in classifier.classify(pixels).reason


def test_a_pane_with_a_benign_lesion_outranks_a_normal_one(monkeypatch):
    classifier, heat = WholeImageClassifier("ultrasound"), [0] * 32**2
    outputs = iter([[0.1, 0.1, 0.8, *heat], [0.98, 0.01, 0.01, *heat]])
    monkeypatch.setattr(classifier, "_network", lambda pixels: np.array([next(outputs)], np.float32))
    monkeypatch.setattr(classifier, "_strangeness", lambda pixels: 0)
    assert classifier.classify(screen(spotted(0, "red"), spotted(1, "red"))[0]).assessment == "benign"


def test_the_ultrasound_model_says_of_a_screen_what_it_says_of_the_scan(real_data):
    classifier = WholeImageClassifier("ultrasound")
    for one in load_labelled([real_data / "busi"])[::160]:
        on_screen = classifier.classify(screen(cv2.imread(one.image))[0])
        assert on_screen.malignancy == pytest.approx(classifier.classify(one.image).malignancy, abs=0.1)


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
