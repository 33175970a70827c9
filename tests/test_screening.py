"""The figures of a screening study, against scikit-learn and worked examples."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad.errors import CadError
from cad.evaluation import intervals
from cad.evaluation.curves import Plot
from cad.evaluation.screening import Screening, screening_sections
from cad.evaluation.subgroups import grouped
from cad.evaluation.subjects import Call, Level, Subject
from cad.validation.compare import paired_sections
from cad.validation.thresholds import for_outcomes, for_recall_rate

LOWER_IS_BETTER = ("recall rate", "cancer-free called malignant")


def subjects(truth, scores, groups=None):
    def call(score):
        return Call.MALIGNANT if score >= 0.8 else Call.INDETERMINATE if score >= 0.5 else Call.CLEARED

    groups = groups if groups is not None else [""] * len(truth)
    return [
        Subject(str(index), None, str(index), bool(is_cancer), float(score), call(score), {"site": group})
        for index, (is_cancer, score, group) in enumerate(zip(truth, scores, groups, strict=True))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("decimals", [1, 2, 6])
def test_the_figures_agree_with_scikit_learn(decimals):
    metrics = pytest.importorskip("sklearn.metrics")
    random = np.random.default_rng(decimals)
    truth = random.random(900) < 0.3
    score = random.normal(0.35 + 0.3 * truth, 0.2).round(decimals)
    weights = random.integers(0, 4, 900).astype(float)
    false_rates, true_rates, thresholds = metrics.roc_curve(
        truth, score, sample_weight=weights, drop_intermediate=False
    )
    recalled, called = score >= 0.5, score >= 0.8
    assert Screening(subjects(truth, score)).figures(weights) == pytest.approx(
        {
            "AUC": metrics.roc_auc_score(truth, score, sample_weight=weights),
            "average precision": metrics.average_precision_score(truth, score, sample_weight=weights),
            "sensitivity at 90% specificity": true_rates[false_rates <= 0.1].max(),
            "sensitivity at 95% specificity": true_rates[false_rates <= 0.05].max(),
            "ruled out with 99% of cancers kept": np.average(
                score < thresholds[true_rates >= 0.99][0], weights=weights
            ),
            "recall rate": np.average(recalled, weights=weights),
            "cancers found per 1,000": 1000 * np.average(recalled & truth, weights=weights),
            "positive predictive value": metrics.precision_score(truth, recalled, sample_weight=weights),
            "sensitivity of recall": metrics.recall_score(truth, recalled, sample_weight=weights),
            "specificity of recall": metrics.recall_score(~truth, ~recalled, sample_weight=weights),
            "cancers called malignant": metrics.recall_score(truth, called, sample_weight=weights),
            "cancer-free called malignant": metrics.recall_score(~truth, called, sample_weight=weights),
        }
    )


def test_a_specificity_of_exactly_90_percent_counts():
    figures = Screening(subjects([0] * 10 + [1, 1], [0.9] + [0.1] * 9 + [0.95, 0.5])).figures()
    assert (figures["sensitivity at 90% specificity"], figures["sensitivity at 95% specificity"]) == (1, 0.5)
    assert figures["ruled out with 99% of cancers kept"] == 9 / 12


@pytest.mark.slow
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0.2, 0.5, 0.7, 0.9, 1])), min_size=2, max_size=25))
def test_what_was_not_read_helps_no_figure(rows):
    everyone = subjects(*zip(*rows, strict=True))
    for index, one in enumerate(everyone):
        before = Screening(everyone).figures()
        everyone[index] = replace(one, call=Call.NOT_READ)
        for name, after in Screening(everyone).figures().items():
            gain = before[name] - after if name in LOWER_IS_BETTER else after - before[name]
            assert not gain > 1e-9, name


def test_pairs_of_the_same_group_take_no_credit_for_telling_groups_apart():
    # Site b has more cancers and higher scores. Within a, 1 of 3 pairs is in order, and within b 2 of 3.
    sample = subjects([1, 0, 0, 0, 1, 1, 1, 0], [0.2, 0.1, 0.3, 0.4, 0.6, 0.8, 0.9, 0.7], "aaaabbbb")
    sections = screening_sections({Level.BREAST: sample}, ["site"])
    assert {section.name: section.figures["AUC"]["value"] for section in sections} == {
        "malignancy per breast": 0.75,
        "malignancy per breast, pairs of the same site": 0.5,
        "malignancy per breast, site = a": 0.333333,
        "malignancy per breast, site = b": 0.666667,
    }
    roc = next(curve for curve in sections[0].curves if curve.plot == Plot.ROC)
    assert np.trapezoid(roc.y, roc.x) == 0.75
    assert (roc.band.low <= roc.band.high).all()
    assert (roc.band.low < roc.band.high).any()


def test_a_measure_is_cut_at_its_quartiles():
    groups = grouped([*map(str, range(40, 80)), ""], "age")
    assert {name: len(members) for name, members in groups.items()} == {
        **dict.fromkeys(["40 to 49", "50 to 59", "60 to 69", "70 to 79"], 10),
        "unknown": 1,
    }
    with pytest.raises(CadError, match="60 groups"):
        grouped([f"reader {number}" for number in range(60)], "reader")


@pytest.mark.slow
def test_the_interval_of_a_difference_covers_zero_for_equally_good_scores(monkeypatch):
    monkeypatch.setattr(intervals, "_RESAMPLES", 200)
    monkeypatch.setattr(Screening, "curves", lambda *_: [])
    random, truth, covered = np.random.default_rng(0), np.arange(200) < 60, []
    for _ in range(150):
        shared = truth + random.normal(0, 0.8, 200)
        a, b = (subjects(truth, shared + random.normal(0, 0.5, 200)) for _ in "ab")
        difference = paired_sections(Level.EXAM, list(zip(a, b, strict=True)), ("a", "b"), False)[2].figures["AUC"]
        covered.append(difference["low"] <= 0 <= difference["high"])
    assert 0.9 <= np.mean(covered) <= 0.99


@given(st.integers(0, 1000), st.integers(100, 400), st.sampled_from([0.1, 0.25, 0.5]), st.integers(0, 4))
def test_a_recall_rate_is_met_to_the_exam(seed, count, rate, unread):
    scores = np.random.default_rng(seed).permutation(count - unread) / count
    cleared_below, malignant_from = for_recall_rate(scores, unread, rate)
    assert (scores >= cleared_below).sum() + unread == int(round(rate * count, 6))
    assert cleared_below <= malignant_from <= scores.max()


def test_thresholds_from_outcomes_keep_their_promise_on_new_patients():
    random = np.random.default_rng(0)
    # Cancers are uniform on 0.2 to 1.2 and the others on 0 to 1, so a threshold's true rates are known.
    chosen = np.array([for_outcomes(0.2 + random.random(29), random.random(59), 0.9, 0.95) for _ in range(1000)])
    assert 1.2 - chosen[:, 0].mean() == pytest.approx(0.9, abs=0.005)
    assert chosen[:, 1].mean() == pytest.approx(0.95, abs=0.01)
    assert chosen[:, 1].mean() >= 0.948
