"""The weights of earlier releases, as git history holds them."""

import subprocess
from pathlib import Path

import pytest

from cad import Pipeline
from cad.findings import Stage
from cad.models import find_model

pytestmark = pytest.mark.slow

# By manifest format.
RELEASES = {1: "1989b98", 2: "5ae1d7b", 3: "4878146"}


def released(number, folder, names=("detect", "segment", "classify")):
    for file in [f"{name}.json" for name in names] + [f"{name}.onnx" for name in names if name != "score"]:
        command = ["git", "show", f"{RELEASES[number]}:weights/{file}"]
        shown = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True)
        if shown.returncode:
            pytest.skip("this copy has no git history")
        (folder / file).write_bytes(shown.stdout)
    return folder


@pytest.mark.parametrize("number", [1, 2])
def test_weights_without_a_cancer_map_run(number, phantom, tmp_path):
    pipeline = Pipeline(weights=released(number, tmp_path))
    assert pipeline.models.detector.manifest.format == number
    analysis = pipeline.analyse(phantom.pixels, Stage.RUN)
    result, first = analysis.result, analysis.result.findings[0]
    assert first.box.contains(phantom.box.centre)
    assert result.malignancy == pytest.approx(first.confidence * first.malignancy, abs=1e-4)
    assert (result.density, result.image.view, result.scale.prevalence, first.shape) == (None,) * 4
    assert (analysis.heat[first.box] is None) == (number == 1)
    # What they call malignant is never cleared.
    assert result.scale.cleared_below <= pipeline.thresholds.min_confidence * pipeline.malignant_from + 1e-4


def test_weights_with_four_heads_give_what_their_release_gave(phantom, tmp_path):
    names = ("detect", "segment", "classify", "calcifications", "score")
    result = Pipeline(weights=released(3, tmp_path, names)).run(phantom.pixels)
    first = result.findings[0]
    assert (result.malignancy, first.confidence, first.malignancy) == pytest.approx((0.5299, 0.7162, 0.9648), abs=2e-3)
    assert result.scale.prevalence == 0.02


@pytest.mark.parametrize("name", ["detect", "classify"])
def test_one_released_stage_runs_beside_the_shipped_ones(name, phantom, tmp_path):
    result = Pipeline(weights=released(2, tmp_path, [name])).run(phantom.pixels)
    assert result.findings[0].box.contains(phantom.box.centre)
    assert result.scale.prevalence is None
    assert result.assessment in ("indeterminate", "malignant")


@pytest.mark.parametrize("number", RELEASES)
def test_released_weights_load_for_fine_tuning(number, tmp_path):
    pytest.importorskip("torch", reason="the train extra is not installed")
    from cad.config.inference import ClassifierShape
    from cad.config.training import DetectTraining, load_settings
    from cad.networks.breastnet_svm import BreastNetSvm
    from cad.networks.fused_yolo import FusedYolo
    from cad.training.detect import _shape_and_new_parts
    from cad.training.export import load_parameters

    detector, classifier = (find_model(name, released(number, tmp_path, [name])) for name in ("detect", "classify"))
    shape, new_parts = _shape_and_new_parts(load_settings(DetectTraining, "train-detect"), detector, has_outcomes=True)
    assert shape.cancer_map
    load_parameters(FusedYolo(shape), detector, skipped=new_parts)
    network = BreastNetSvm(ClassifierShape(**classifier.manifest.network))
    load_parameters(network, classifier, skipped=("describers.",))
    assert network.svm_weights.any()
