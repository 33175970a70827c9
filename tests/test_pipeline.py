import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from samples import dicom, iou, save

from cad import Box, CadError, Finding, Pipeline
from cad.evaluation.segmentation import dice
from cad.files import SHIPPED_WEIGHTS
from cad.findings import Diagnosis, LesionType, assess
from cad.images.polygons import polygon_mask
from cad.outputs.result_json import result_from_dict
from cad.verdict import assessment_at
from cad.whole_image.classifier import WHOLE_IMAGE_MODELS


def test_the_phantoms_mass_is_found_outlined_and_scored(pipeline, phantom, scan):
    result = pipeline.run(scan)
    finding = result.findings[0]
    assert (result.status, finding.type) == ("analysed", "mass")
    assert iou(finding.box, phantom.box) > 0.4
    assert dice(polygon_mask(finding.outline, 1152, 1536), phantom.mask) > 0.6
    assert finding.diameter_mm == pytest.approx(finding.box.width * result.image.pixel_mm, rel=0.25)
    assert 0 < finding.cancer_probability <= min(result.malignancy, finding.confidence * finding.malignancy + 1e-6)
    assert result.assessment == assessment_at(result.malignancy, result.scale, True)
    assert result.assessment in ("indeterminate", "malignant")
    assert result.focus is None


def test_paths_data_sets_and_arrays_agree(pipeline, phantom, scan):
    boxes = [
        [one.box for one in pipeline.run(source).findings] for source in (scan, phantom.to_dicom(), phantom.pixels)
    ]
    assert boxes[0] == boxes[1] == boxes[2]


@pytest.mark.parametrize("min_confidence", [0.02, 1.0])
def test_the_stages_in_a_row_give_what_run_gives(min_confidence, scan):
    pipeline = Pipeline(min_confidence=min_confidence)
    detected = pipeline.detect(scan)
    outlined = pipeline.segment(scan, detected)
    assert detected.malignancy is outlined.malignancy is None
    assert pipeline.classify(scan, outlined) == pipeline.classify(scan, detected) == pipeline.run(scan)


def test_the_images_malignancy_does_not_depend_on_what_is_shown(pipeline, scan):
    hidden = Pipeline(min_confidence=1).run(scan)
    shown = pipeline.run(scan)
    assert (hidden.assessment, hidden.malignancy, hidden.findings) == (shown.assessment, shown.malignancy, ())
    assert shown.findings[0].box.contains(hidden.focus.centre)


def test_operating_points_are_ordered():
    pipelines = [Pipeline(operating_point=name) for name in ("sensitive", "balanced", "specific")]
    limits = [(*one.thresholds, one.scale.cleared_below, one.scale.malignant_from) for one in pipelines]
    assert (np.diff(limits, axis=0) >= 0).all()
    assert (np.subtract(limits[2], limits[0])[:3] > 0).all()
    assert all(one.scale.cleared_below < one.scale.malignant_from for one in pipelines)


def test_each_region_comes_back_unchanged(pipeline, phantom):
    in_background = Box(1000.5, 1400, 1100, 1500.25)
    calcification = Finding(LesionType.CALCIFICATION, Box(100, 700, 120, 720))
    mass, outside, unscored = pipeline.classify(phantom.pixels, [phantom.box, in_background, calcification]).findings
    assert (mass.box, outside.box, unscored.box) == (phantom.box, in_background, calcification.box)
    assert (unscored.type, unscored.malignancy) == ("calcification", None)
    assert mass.confidence is None
    assert mass.malignancy is not None


def test_a_crop_is_one_lesion(pipeline, phantom):
    x0, y0, x1, y1 = phantom.box
    crop = np.s_[y0 - 12 : y1 + 12, x0 - 12 : x1 + 12]
    (finding,) = pipeline.classify(phantom.pixels[crop], crop=True).findings
    assert dice(polygon_mask(finding.outline, *phantom.mask[crop].shape[::-1]), phantom.mask[crop]) > 0.75
    assert finding.diagnosis


def test_the_paper_preset_has_its_own_classifier(pipeline, phantom):
    default, paper = (one.classify(phantom.pixels, [phantom.box]) for one in (pipeline, Pipeline("paper")))
    assert paper.model.name == "paper"
    assert paper.findings[0].outline == default.findings[0].outline
    assert paper.findings[0].malignancy != default.findings[0].malignancy


def test_assessment():
    unscored = Finding(LesionType.CALCIFICATION, Box(0, 0, 1, 1))
    benign, malignant = (replace(unscored, diagnosis=diagnosis) for diagnosis in Diagnosis)
    cases = [(), (benign,), (benign, unscored), (unscored, malignant)]
    assert [assess(findings) for findings in cases] == ["normal", "benign", "indeterminate", "malignant"]


def test_a_result_survives_json(pipeline, scan):
    result = pipeline.run(scan)
    assert result_from_dict(json.loads(result.to_json())) == result


def page():
    sheet = np.full((1400, 1000), 245, np.uint8)
    for y in range(100, 1300, 35):
        cv2.putText(sheet, "The findings of the examination are as follows", (60, y), 0, 1.0, (20,), 2)
    return sheet


def ct_slice():
    body = cv2.ellipse(np.zeros((512, 512), np.uint8), (256, 256), (220, 160), 0, 0, 360, (120,), -1)
    return cv2.circle(body, (256, 350), 30, (240,), -1) + NOISE[:512, :512] // 24


def ultrasound():
    fan = cv2.ellipse(np.zeros((600, 800), np.uint8), (400, 20), (560, 560), 0, 50, 130, (1,), -1)
    return fan * cv2.GaussianBlur(NOISE[:600, :800], (0, 0), 1)


def photograph():
    return cv2.resize(NOISE[:8, :24].reshape(8, 8, 3), (800, 600))


NOISE = np.random.default_rng(0).integers(0, 256, (1200, 900), dtype=np.uint8)


@pytest.mark.parametrize("make", [page, ct_slice, ultrasound, photograph, lambda: NOISE, lambda: dicom(NOISE)])
def test_what_is_no_mammogram_is_skipped(make, pipeline):
    result = pipeline.run(make())
    assert (result.status, result.assessment, result.malignancy) == ("skipped", None, None)
    assert "mammogram" in result.reason or "no breast" in result.reason


@pytest.mark.parametrize("grey", [0, 90, 255])
def test_a_blank_image_fails(grey, pipeline):
    for source in (np.full((800, 600), grey, np.uint8), dicom(np.full((800, 600), grey, np.uint16))):
        result = pipeline.run(source)
        assert (result.status, result.assessment) == ("failed", None)
        assert "blank" in result.reason


def test_labels_and_film_edges_get_no_marks(phantom):
    film = np.maximum(phantom.pixels, 12)
    film[:25] = film[-25:] = film[:, -25:] = 255
    cv2.circle(film, (790, 140), 30, (250,), -1)
    for finding in Pipeline(min_confidence=0).detect(film).findings:
        x, y = (int(value) for value in finding.box.centre)
        assert phantom.pixels[max(y - 30, 0) : y + 30, : x + 30][:, -60:].any()
        assert not finding.box.contains((790, 140))


@pytest.mark.parametrize("damage", ["flipped byte", "missing", "manifest"])
def test_damaged_weights_are_refused_at_once(damage, tmp_path):
    for suffix in (".onnx", ".json"):
        shutil.copy(SHIPPED_WEIGHTS / f"segment{suffix}", tmp_path)
    model = tmp_path / "segment.onnx"
    if damage == "flipped byte":
        model.write_bytes(model.read_bytes()[:-1] + b"?")
    elif damage == "missing":
        model.unlink()
    else:
        save("{", tmp_path / "segment.json")
    with pytest.raises(CadError, match=r"segment\.(onnx|json)"):
        Pipeline(weights=tmp_path)


def test_one_stages_weights_under_anothers_name_are_refused(tmp_path):
    for suffix in (".onnx", ".json"):
        shutil.copy(SHIPPED_WEIGHTS / f"segment{suffix}", tmp_path / f"classify{suffix}")
    with pytest.raises(CadError, match="weights of a segmenter"):
        Pipeline(weights=tmp_path)


def test_the_weights_fit_their_budget():
    sizes = [(path.stem in WHOLE_IMAGE_MODELS, path.stat().st_size) for path in SHIPPED_WEIGHTS.iterdir()]
    assert sum(size for is_whole, size in sizes if is_whole) < 36e6
    assert sum(size for _, size in sizes) < 90e6
