import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from samples import read_csv, write_csv

from cad.datasets.cases import Case, Lesion
from cad.evaluation.attributes import attribute_sections
from cad.evaluation.classification import Scores, linear_kappa
from cad.evaluation.detection import GROUPS, Marks, match
from cad.evaluation.intervals import with_intervals
from cad.evaluation.left_out import without_seen_patients
from cad.evaluation.malignancy import malignancy_sections
from cad.evaluation.observe import LesionObservation, Observation
from cad.evaluation.subjects import Level
from cad.findings import Assessment, Box, Density, Finding, ImageInfo, LesionType, Result, Shape, Split, Status
from cad.whole_image.evaluation import Predictions

MASS, CALCIFICATION, DISTORTION = LesionType
PLOTS = {"froc", "roc", "precision-recall", "calibration", "confusion"}
HERE, THERE = Box(0, 0, 100, 100), Box(500, 500, 600, 600)


def case(*lesions, annotated=LesionType):
    return Case("set", Path("image"), "patient", Split.TEST, frozenset(annotated), lesions)


def hits(labelled, *findings, group="masses"):
    return [lesion is not None for _, lesion in match(labelled, findings, GROUPS[group])]


def test_a_lesion_is_hit_once_by_the_most_confident_finding():
    weak, strong = Finding(MASS, HERE, 0.3), Finding(DISTORTION, Box(0, 0, 100, 21), 0.9)
    lesion = Lesion(MASS, HERE)
    assert match(case(lesion), [weak, strong], GROUPS["masses"]) == [(strong, lesion), (weak, None)]
    assert hits(case(lesion), Finding(MASS, Box(0, 0, 100, 19), 0.9)) == [False]


def test_a_calcification_is_hit_by_its_centre():
    speck = Finding(CALCIFICATION, Box(40, 40, 44, 44), 0.5)
    assert hits(case(Lesion(CALCIFICATION, HERE)), speck, group="calcifications") == [True]


def test_unannotated_types_and_asymmetries_are_ignored():
    assert hits(case(annotated=[DISTORTION]), Finding(MASS, HERE, 0.5), Finding(DISTORTION, THERE, 0.4)) == [False]
    assert hits(case(Lesion(None, HERE)), Finding(MASS, HERE, 0.5), Finding(MASS, THERE, 0.4)) == [False]


def test_froc_and_ap_of_a_worked_example():
    cases = [case(Lesion(MASS, HERE))] * 3 + [case(), case(annotated=[CALCIFICATION])]
    findings = [
        [Finding(MASS, box, score)] for box, score in [(HERE, 0.9), (HERE, 0.5), (THERE, 0.7), (HERE, 0.6), (HERE, 1)]
    ]
    marks = Marks.collect(cases, findings, GROUPS["masses"])
    assert marks.sensitivity_at(0.25) == pytest.approx(1 / 3)
    assert marks.sensitivity_at(0.5) == pytest.approx(2 / 3)
    assert marks.at_confidence(0.7) == pytest.approx((0.25, 1 / 3))
    assert marks.average_precision() == pytest.approx((1 + 2 / 4) / 3)


def test_classification_figures_agree_with_scikit_learn():
    metrics = pytest.importorskip("sklearn.metrics")
    random = np.random.default_rng(0)
    truth = random.random(200) < 0.4
    score = np.clip(random.normal(0.35 + 0.3 * truth, 0.2), 0, 1).round(1)
    weights = random.integers(0, 4, 200).astype(float)
    figures = Scores(truth, score, score > 0.5).figures(weights)
    assert figures["AUC"] == pytest.approx(metrics.roc_auc_score(truth, score, sample_weight=weights))
    references = {
        "accuracy": metrics.accuracy_score,
        "sensitivity": metrics.recall_score,
        "precision": metrics.precision_score,
        "F1": metrics.f1_score,
        "kappa": metrics.cohen_kappa_score,
    }
    for name, reference in references.items():
        assert figures[name] == pytest.approx(reference(truth, score > 0.5, sample_weight=weights))


def test_calibration_error():
    truth = np.array([True, False, False, False])
    assert Scores(truth, np.full(4, 0.75), truth).figures()["calibration error"] == pytest.approx(0.5)


def test_repeating_a_patients_images_does_not_narrow_the_interval():
    def interval(copies):
        values, patients = np.repeat(np.arange(20.0), copies), np.repeat(np.arange(20), copies).astype(str)
        return with_intervals(lambda weights: {"mean": weights @ values / weights.sum()}, patients)["mean"]

    assert interval(1) == interval(10)
    assert interval(1)["low"] < 9.5 < interval(1)["high"]


@pytest.mark.slow
def test_evaluate_writes_a_table_json_and_plots(cad, dataset, tmp_path):
    call = cad("evaluate", dataset, "-o", "out")
    assert call.status == 0
    assert "AP50" in call.out
    sections = json.loads((tmp_path / "out/metrics.json").read_text())["datasets"]["phantoms"]["sections"]
    assert sections["detection of masses"]["counts"] == {"lesions": 4, "images": 4}
    dice = sections["outlines from true boxes"]["figures"]["Dice"]
    assert 0.5 < dice["low"] <= dice["value"] <= dice["high"] < 1
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == PLOTS
    assert {path.stem for path in (tmp_path / "out").glob("*.svg")} == PLOTS
    assert [row["level"] for row in read_csv(tmp_path / "out/predictions.csv")] == ["image"] * 4 + ["lesion"] * 4
    for written in ("report.html", "predictions.csv", "metrics.json"):
        assert "secret-" not in (tmp_path / "out" / written).read_text()


@pytest.mark.slow
def test_an_unreadable_image_counts_as_a_miss(cad, dataset, tmp_path):
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    (damaged / "images/19.png").write_bytes(b"")
    call = cad("evaluate", damaged, "--json")
    report = json.loads(call.out)
    detection = report["datasets"]["damaged"]["sections"]["detection of masses"]
    assert (call.status, len(report["not_analysed"]), detection["counts"]["lesions"]) == (1, 1, 4)
    assert detection["figures"]["sensitivity at 2 false marks"]["value"] <= 0.75


def values(sections):
    return {one.name: {name: figure["value"] for name, figure in one.figures.items()} for one in sections}


def test_no_interval_has_zero_width():
    figures = with_intervals(lambda weights: {"found": weights @ np.ones(2) / weights.sum()}, ["a", "b"])
    assert figures["found"] == {"value": 1, "low": None, "high": None}


def test_an_unread_image_has_more_false_marks_than_any_other():
    cases = [case(Lesion(MASS, HERE)), case(), case()]
    findings = [
        [Finding(MASS, HERE, 0.5)],
        [Finding(MASS, HERE, 0.7), Finding(MASS, THERE, 0.2)],
        [Finding(MASS, HERE, 0.9)],
    ]
    read = Marks.collect(cases, findings, GROUPS["masses"])
    for index in range(3):
        unread = Marks.collect(cases, [*findings[:index], None, *findings[index + 1 :]], GROUPS["masses"])
        assert unread.average_precision() <= read.average_precision()
        assert unread.at_confidence(0)[0] >= read.at_confidence(0)[0]
        assert unread.sensitivity_at(0.5) <= read.sensitivity_at(0.5)


def test_an_unread_whole_image_helps_no_figure():
    random = np.random.default_rng(0)
    truth, probabilities = np.arange(12) % 3, random.dirichlet(np.ones(3), 12)
    read = Predictions("abc", truth, probabilities, np.arange(12)).figures()
    for index in range(12):
        damaged = probabilities.copy()
        damaged[index] = np.where(np.arange(3) == truth[index], -np.inf, np.inf)
        unread = Predictions("abc", truth, damaged, np.arange(12)).figures()
        assert unread.pop("calibration error") >= read["calibration error"]
        assert [name for name in unread if unread[name] > read[name] + 1e-9 and name != "kappa"] == []


def test_linear_kappa_agrees_with_scikit_learn():
    metrics = pytest.importorskip("sklearn.metrics")
    truth, called = np.random.default_rng(0).integers(4, size=(2, 80))
    called[:40] = truth[:40]
    expected = metrics.cohen_kappa_score(truth, called, weights="linear")
    assert linear_kappa(metrics.confusion_matrix(truth, called)) == pytest.approx(expected)


def test_density_view_and_shape_of_a_worked_example():
    def seen(number, density, view, shape, result):
        lesion = Lesion(MASS, HERE, descriptors=frozenset({shape}))
        found = Finding(MASS, HERE, shape=Shape.OVAL) if result.status == Status.ANALYSED else None
        labelled = replace(case(lesion), patient=str(number), density=Density(density), view=view)
        return Observation(labelled, result, [LesionObservation(lesion, found, {})])

    inferred = Result("", Status.ANALYSED, image=ImageInfo(9, 9, view="CC", view_inferred=True), density=Density.B)
    from_header = replace(inferred, image=ImageInfo(9, 9, view="MLO"))
    observations = [
        seen(1, "b", "CC", "oval", inferred),
        seen(2, "b", "MLO", "lobulated", inferred),
        seen(3, "c", "MLO", "round", from_header),
        seen(4, "d", "CC", "oval", Result("", Status.FAILED)),
    ]
    baseline = "accuracy of always the largest class"
    assert values(attribute_sections(observations)) == {
        # The failed image counts as density a. The calls are off by 4 steps in all, as they would be by chance.
        "density": {"linear kappa": 0, "accuracy": 0.5, baseline: 0.5},
        "inferred view": {"accuracy": 0.333333, baseline: 0.666667},
        "shape, from true boxes": {"accuracy": 0.5, baseline: 0.75},
    }


def test_birads_1_and_2_count_as_healthy_only_without_a_label():
    def seen(malignant, birads, assessment):
        result = Result("", Status.ANALYSED, assessment=Assessment(assessment), malignancy=0.1) if assessment else None
        labelled = replace(case(), malignant=malignant, birads=birads)
        return Observation(labelled, result or Result("", Status.FAILED), [])

    observations = [
        seen(None, "1", "normal"),
        seen(None, "2", "indeterminate"),
        seen(False, "4", "benign"),
        seen(False, "", None),
        seen(None, "4", "malignant"),
        seen(True, "2", "indeterminate"),
        seen(True, "", None),
    ]
    assert values(malignancy_sections(observations, {Level.LESION: []}, ())) == {
        "verdicts on cancer-free images": {"called malignant": 0.25, "cleared": 0.5},
        "verdicts on cancer images": {"called malignant": 0, "cleared": 0.5},
    }


def test_seen_patients_are_left_out_under_any_spelling():
    by_id = replace(case(), patient="p_00038")
    by_file = replace(case(), patient="7", image=Path("Mass-Test_P_00116_RIGHT_CC_png.rf.0a1b.jpg"))
    assert without_seen_patients([by_id, by_file, case()], ["P_00038", "P_00116"], Split.TEST) == ([case()], 2)


@pytest.mark.slow
def test_a_data_set_needs_only_images_and_labels(cad, dataset, tmp_path):
    rows = [(dataset / f"images/{index}.png", "yes" if index < 2 else "no", index // 2, "L", "x") for index in range(4)]
    write_csv(tmp_path / "bare/images.csv", [("image", "label"), *(row[:2] for row in rows[1:3])])
    report = json.loads(cad("evaluate", "bare", "--json").out)
    assert report["datasets"]["bare"]["sections"]["malignancy per image"]["counts"] == {"images": 2, "malignant": 1}

    write_csv(tmp_path / "sided/images.csv", [("image", "label", "patient", "side", "Site"), *rows])
    cad("evaluate", "sided", "--by", "age").assert_one_line_error(2, "age", "site")
    call = cad("evaluate", "sided", "--by", "Site", "--json")
    sections = json.loads(call.out)["datasets"]["sided"]["sections"]
    assert sections["malignancy per breast, site = x"]["counts"] == {"breasts": 2, "malignant": 1}
    assert "malignancy per exam" not in sections
    assert "no exam figures" in call.err


@pytest.mark.parametrize(
    "arguments",
    [
        ("--model", "histology", "--preset", "default"),
        ("--model", "histology", "--weights", "mine"),
        ("--model", "histology", "--min-confidence", "0.2"),
        ("--model", "histology", "--operating-point", "specific"),
        ("--model", "histology", "--config", "mine.yaml"),
        ("--outcomes", "sheet.csv", "--weights", "mine"),
        ("--outcomes", "sheet.csv", "--split", "val"),
        ("--label", "kind"),
    ],
)
def test_an_option_that_would_be_ignored_is_a_wrong_call(cad, arguments):
    cad("evaluate", "data", *arguments).assert_one_line_error(2, arguments[-2], "has no meaning")
