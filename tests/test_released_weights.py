"""Weights of manifest format 1: no speck map, one threshold for all types, and no heat map."""

import json
import shutil

import numpy as np

from cad import Pipeline
from cad.files import SHIPPED_WEIGHTS
from cad.findings import Stage


def test_format_1_weights_still_run(phantom, tmp_path):
    shutil.copy(SHIPPED_WEIGHTS / "detect.onnx", tmp_path)
    manifest = json.loads((SHIPPED_WEIGHTS / "detect.json").read_text())
    del manifest["network"]["specks"]
    manifest |= {"format": 1, "thresholds": {"sensitive": 0.03, "balanced": 0.135, "specific": 0.275}}
    (tmp_path / "detect.json").write_text(json.dumps(manifest))
    pipeline = Pipeline(weights=tmp_path)
    assert pipeline.thresholds == (0.135, 0.135)

    # The networks of that format take one channel, and give the score alone.
    models, (detect, classify) = pipeline.models, (pipeline.models.detect, pipeline.models.classify)
    models.detect = lambda grey: detect(np.concatenate([grey, 0 * grey], axis=1))
    models.classify = lambda *inputs: classify(*inputs)[:, 0]
    analysis = pipeline.analyse(phantom.pixels, Stage.RUN)
    first = analysis.result.findings[0]
    assert first.box.contains(phantom.box.centre)
    assert 0 < first.malignancy < 1
    assert analysis.heat[first.box] is None
