import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from cad.datasets.cases import Case, Lesion
from cad.evaluation.classification import Scores
from cad.evaluation.detection import GROUPS, Marks, match
from cad.evaluation.intervals import with_intervals
from cad.findings import Box, Finding, LesionType, Split

MASS, CALCIFICATION, DISTORTION = LesionType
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


def test_evaluate_writes_a_table_json_and_plots(cad, dataset, tmp_path):
    call = cad("evaluate", dataset, "-o", "out")
    assert call.status == 0
    assert "AP50" in call.out
    sections = json.loads((tmp_path / "out/metrics.json").read_text())["datasets"]["phantoms"]["sections"]
    assert sections["detection of masses"]["counts"] == {"lesions": 4, "images": 4}
    dice = sections["outlines from true boxes"]["figures"]["Dice"]
    assert 0.5 < dice["low"] <= dice["value"] <= dice["high"] < 1
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == {"froc", "roc", "calibration", "confusion"}


def test_an_unreadable_image_counts_as_a_miss(cad, dataset, tmp_path):
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    (damaged / "images/19.png").write_bytes(b"")
    call = cad("evaluate", damaged, "--json")
    report = json.loads(call.out)
    detection = report["datasets"]["damaged"]["sections"]["detection of masses"]
    assert (call.status, len(report["not_analysed"]), detection["counts"]["lesions"]) == (1, 1, 4)
    assert detection["figures"]["sensitivity at 2 false marks"]["value"] <= 0.75
