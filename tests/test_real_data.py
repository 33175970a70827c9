"""Checks on the research data. They skip without CAD_DATA."""

import math

import numpy as np
import pytest
from samples import read_csv, save

from cad import Pipeline
from cad.datasets.cases import in_split, load_cases
from cad.datasets.importers.convert import import_dataset
from cad.datasets.importers.records import Download
from cad.errors import WrongKind
from cad.evaluation.evaluate import evaluate
from cad.findings import Layout, Split
from cad.images.mammogram import mammogram_frame
from cad.images.read import read_scan
from cad.threads import map_in_threads

pytestmark = pytest.mark.slow

MAMMOGRAMS = ("cbis-ddsm", "inbreast", "mias", "rsna")


@pytest.mark.parametrize(
    ("name", "side", "view", "pixel_mm"),
    [
        ("ge_sigmoid_lut", "R", "MLO", 0.094),
        ("ge_marker", "R", "CC", 0.094),
        ("stripped_mono1_j2k", "R", None, None),
        ("film_secondary_capture", "L", "MLO", None),
    ],
)
def test_vendor_files_are_analysed(name, side, view, pixel_mm, pipeline, real_data):
    result = pipeline.run(real_data / f"dicom/{name}.dcm")
    assert (result.status, result.image.side) == ("analysed", side)
    assert (None if result.image.view_inferred else result.image.view) == view
    assert result.image.pixel_mm == pytest.approx(pixel_mm, abs=0.001)


def test_the_marker_gets_no_finding(real_data):
    findings = Pipeline(min_confidence=0).detect(real_data / "dicom/ge_marker.dcm").findings
    assert min(finding.box.x0 for finding in findings) > 1000


def test_the_stripped_files_background_is_black(real_data):
    assert read_scan(real_data / "dicom/stripped_mono1_j2k.dcm").pixels[:, :2000].max() == 0


def test_the_stereotactic_scout_is_warned_of(pipeline, real_data):
    result = pipeline.run(real_data / "dicom/hologic_stereo_mono1.dcm")
    assert "stereotactic" in result.warnings[0]
    assert result.image.pixel_mm == 0.1


@pytest.mark.parametrize(("name", "word"), [("tomosynthesis", "tomosynthesis"), ("for_processing", "FOR PROCESSING")])
def test_other_kinds_are_skipped(name, word, pipeline, real_data):
    result = pipeline.run(real_data / f"dicom/{name}_header.dcm")
    assert result.status == "skipped"
    assert word in result.reason


def test_the_rulers_bar_is_50_mm(real_data):
    assert read_scan(real_data / "dicom/ruler_calibrated.dcm").pixel_mm * 200 == 50


def is_skipped(path):
    try:
        mammogram_frame(read_scan(path))
    except WrongKind:
        return True
    return False


def skipped_share(folders, most=400):
    """Of at most that many images, spread evenly over the folders' tables."""
    paths = [folder / row["image"] for folder in folders for row in read_csv(folder / "images.csv")]
    return np.mean(list(map_in_threads(is_skipped, paths[:: math.ceil(len(paths) / most)])))


@pytest.mark.parametrize("name", MAMMOGRAMS)
def test_real_mammograms_are_not_skipped(name, real_data):
    assert skipped_share([real_data / name]) <= 0.005


def test_ultrasound_and_histology_are_skipped(real_data):
    assert skipped_share([real_data / name for name in ("busi", "ultrasound-250", "breakhis")]) >= 0.99


def val_figures(pipeline, folder, patients):
    """By section and name, for the first patients of the val split."""
    cases = in_split(load_cases([folder]), Split.VAL)
    chosen = list(dict.fromkeys(case.patient for case in cases))[:patients]
    evaluation = evaluate(pipeline, [case for case in cases if case.patient in chosen], Split.VAL)
    (measured,) = evaluation.datasets.values()
    return {(one.name, name): figure["value"] for one in measured.sections for name, figure in one.figures.items()}


def test_accuracy_on_film_keeps_above_its_floor(pipeline, real_data):
    figures = val_figures(pipeline, real_data / "cbis-ddsm", patients=30)
    assert figures["detection of masses", "sensitivity at 1 false marks"] >= 0.88
    assert figures["outlines from true boxes", "Dice"] >= 0.91
    assert figures["malignancy per lesion, from true boxes", "AUC"] >= 0.7
    assert figures["verdicts on cancer images", "cleared"] <= 0.15
    assert figures["density", "linear kappa"] >= 0.45


def test_accuracy_on_screening_images_keeps_above_its_floor(pipeline, real_data):
    figures = val_figures(pipeline, real_data / "rsna", patients=30)
    assert figures["malignancy per breast", "AUC"] >= 0.72
    assert figures["verdicts on cancer images", "cleared"] <= 0.2
    assert figures["verdicts on cancer-free images", "called malignant"] <= 0.12


def test_the_shipped_weights_saw_no_test_patient(real_data):
    test_patients = {
        case.patient for case in load_cases([real_data / name for name in MAMMOGRAMS]) if case.split == Split.TEST
    }
    for model in (*Pipeline().models.all, Pipeline("paper").models.classifier):
        assert model.manifest.public_patients_seen
        assert not test_patients & set(model.manifest.public_patients_seen)


def test_the_original_mias_table_imports_like_the_reference(real_data, tmp_path):
    save((real_data / "mias/original/Info.txt").read_bytes(), tmp_path / "download/Info.txt")
    (tmp_path / "download/images").symlink_to(real_data / "mias/images")
    import_dataset(Layout.MIAS, Download(tmp_path / "download"), tmp_path / "out")

    def labels(folder):
        return {
            case.image.name: (
                case.patient,
                case.annotated,
                case.malignant,
                {(one.type, one.box.centre, one.malignant) for one in case.lesions},
            )
            for case in load_cases([folder])
            # The reference leaves out two circles of a few pixels.
            if case.image.stem not in ("mdb212", "mdb214")
        }

    assert labels(tmp_path / "out") == labels(real_data / "mias")
