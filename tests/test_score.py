"""The score, and the verdict that follows from it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad.config.inference import Turn
from cad.findings import Box, Diagnosis, Finding, ImageInfo, LesionType, OperatingPoint, Result, Status
from cad.images.geometry import AxisMap
from cad.lexicon import Pattern
from cad.scoring import Blend, Limits, Scoring
from cad.stages.assess import Assessor
from cad.stages.cancer_map import CancerMap
from cad.stages.detect import turned, turned_back
from cad.verdict import breast_malignancy

SCORING = Scoring(
    fitted_for=("", ""),
    prevalence=0.02,
    lesion=Blend(1, 0, 0),
    lesion_malignant_from=0.4,
    image=Blend(0.4, 0.7, -2.5),
    limits=dict.fromkeys(OperatingPoint, Limits(0.008, 0.05)),
)
ASSESSOR = Assessor(SCORING, SCORING.scale(OperatingPoint.BALANCED), calcification_risk=0.008 / 0.2)
MARK = Box(16, 16, 48, 48)
shares = st.floats(0.01, 1)


def mass(confidence, malignancy):
    diagnosis = Diagnosis.MALIGNANT if malignancy >= 0.4 else Diagnosis.BENIGN
    return Finding(LesionType.MASS, MARK, confidence, malignancy=malignancy, diagnosis=diagnosis)


def assessed(findings=(), candidates=(), at_mark=-12.0, elsewhere=-12.0):
    log_odds = np.full((16, 16), -12.0)
    log_odds[2, 2], log_odds[12, 12] = at_mark, elsewhere
    result = Result("a", Status.ANALYSED, image=ImageInfo(256, 256), findings=findings, candidates=candidates)
    return ASSESSOR.assessed(result, CancerMap(log_odds, AxisMap((16, 16))), lambda scored: scored)


@given(shares, shares, st.floats(-12, 4), st.floats(-12, 4))
def test_the_verdict_follows_from_the_score_whatever_is_shown(confidence, malignancy, at_mark, elsewhere):
    marks = (mass(confidence, malignancy),)
    shown, hidden = assessed(marks, (), at_mark, elsewhere), assessed((), marks, at_mark, elsewhere)
    assert shown.malignancy == hidden.malignancy
    assert (shown.assessment == "benign") == (hidden.assessment == "normal") == (shown.malignancy < 0.008)
    assert (shown.assessment == "malignant") == (shown.malignancy >= 0.05)
    (finding,) = shown.findings
    assert finding.cancer_probability <= min(shown.malignancy, confidence * malignancy) + 1e-6
    assert shown.assessment != "benign" or finding.diagnosis == "benign"


@given(st.lists(st.floats(0, 0.06), min_size=1, max_size=12))
def test_a_breast_with_a_malignant_view_is_never_cleared(scores):
    score = breast_malignancy(scores, ASSESSOR.scale)
    assert min(scores) - 1e-6 <= score <= max(scores) + 1e-6
    assert score >= 0.008 or max(scores) < 0.05


def test_one_faint_mark_makes_no_image_malignant():
    assert assessed((mass(0.11, 0.9),), at_mark=-3).assessment != "malignant"
    assert assessed((mass(0.8, 0.9),), at_mark=1).assessment == "malignant"


def test_a_high_score_without_a_mark_shows_where_it_comes_from():
    result = assessed((mass(0.2, 0.1),), elsewhere=3)
    assert result.assessment == "malignant"
    assert result.focus.contains((200, 200))
    assert assessed((mass(0.2, 0.1),), at_mark=3).focus is None
    assert assessed().focus is None


@pytest.mark.parametrize(("confidence", "assessment"), [(0.1, "benign"), (0.2, "indeterminate"), (1, "indeterminate")])
def test_calcifications_that_are_shown_ask_for_a_look(confidence, assessment):
    assert assessed((Finding(LesionType.CALCIFICATION, MARK, confidence),)).assessment == assessment


@pytest.mark.parametrize("pattern", [Pattern.COARSE, Pattern.SCATTERED])
def test_plainly_benign_calcifications_ask_for_no_look(pattern):
    marks = (Finding(LesionType.CALCIFICATION, MARK, 0.9, pattern=pattern),)
    assert (assessed(marks).assessment, assessed((), marks).assessment) == ("benign", "normal")


@pytest.mark.parametrize(("malignancy", "assessment"), [(0.1, "benign"), (0.4, "indeterminate"), (1, "indeterminate")])
def test_a_learned_score_can_clear_a_cluster(malignancy, assessment):
    cluster = Finding(LesionType.CALCIFICATION, MARK, 0.3, malignancy=malignancy)
    result = Result("a", Status.ANALYSED, image=ImageInfo(256, 256), findings=(cluster,))
    nothing = CancerMap(np.full((16, 16), -12.0), AxisMap((16, 16)))
    assessor = replace(ASSESSOR, cluster_malignant_from=0.4)
    assert assessor.assessed(result, nothing, lambda scored: scored).assessment == assessment


def test_the_detector_alone_does_not_call_normal_what_its_map_suspects():
    result = Result("a", Status.ANALYSED, image=ImageInfo(256, 256))
    for level, assessment in ((-12.0, "normal"), (-2.0, "indeterminate")):
        cancer_map = CancerMap(np.full((16, 16), level), AxisMap((16, 16)))
        assert ASSESSOR.before_scoring(result, cancer_map).assessment == assessment


@pytest.mark.parametrize("turn", Turn)
def test_a_map_comes_back_from_every_turn(turn):
    cells = np.arange(12).reshape(3, 4)
    np.testing.assert_array_equal(turned_back(turned(cells, turn), turn), cells)


def test_the_fitted_score_is_a_probability_at_the_stated_prevalence():
    pytest.importorskip("torch", reason="the train extra is not installed")
    from cad.config.training import ScoreTraining, load_settings
    from cad.datasets.cases import Case
    from cad.training.score import Evidence, fitted_scoring

    random = np.random.default_rng(0)
    case = Case("set", None, "a", "val", frozenset())
    # A third of val has cancer. For these two normal curves the true log odds are 2 × the map's, plus the prior's.
    seen = [
        Evidence(replace(case, malignant=sick), random.normal(2 * sick - 1), [], [])
        for sick in [True, False, False] * 1500
    ]
    model = SimpleNamespace(manifest=SimpleNamespace(sha256=""), threshold=lambda _: 0.5)
    pipeline = SimpleNamespace(models=SimpleNamespace(detector=model, classifier=model))
    settings = load_settings(ScoreTraining, "train-score")
    scoring = fitted_scoring(seen, settings, pipeline)
    assert scoring.cancer_probability(0, 0.0) == pytest.approx(0.02, rel=0.15)
    assert scoring.image.cancer_map == pytest.approx(2, rel=0.1)
    cancers = np.array([scoring.cancer_probability(0, one.map_log_odds) for one in seen if one.case.malignant])
    cleared = np.mean(cancers < scoring.limits["balanced"].cleared_below)
    assert cleared == pytest.approx(settings.cancers_cleared["balanced"], abs=0.01)
