"""Generated trees that follow the layouts of the real downloads, with their known faults."""

import json
import plistlib

import cv2
import numpy as np
import pytest
from samples import dicom, read_csv, save, write_csv

from cad.datasets.cases import load_cases
from cad.images.phantom import make_phantom

PHANTOM = make_phantom(height=400)
SIZE = (300, 400)
TRIANGLE = [(30, 40), (90, 40), (60, 120)]


def imported(cad, tmp_path, layout, *options):
    call = cad("data", "import", layout, "download", "-o", "set", *options)
    assert call.status == 0, call.err
    log = [f"{row['case']} {row['action']} {row['what']}" for row in read_csv(tmp_path / "set/import-log.csv")]
    return load_cases([tmp_path / "set"]), "\n".join(log)


@pytest.mark.parametrize("copy", ["archive", "jpeg"])
def test_cbis_ddsm(copy, cad, tmp_path):
    download = tmp_path / "download"
    x0, y0, x1, y1 = PHANTOM.box
    tables = {}

    def store(case, series, number, pixels):
        if copy == "jpeg":
            save(pixels, download / f"jpeg/{series}/{number}-042.jpg")
        else:
            content = pixels if set(np.unique(pixels)) == {0, 255} else pixels.astype(np.uint16) * 257
            save(dicom(content), download / f"CBIS-DDSM/{case}/07-20-2016-DDSM-NA-1/1.000000-images-9/1-{number}.dcm")

    def add(case, number=1, pathology="BENIGN", shape="OVAL", mask=PHANTOM.mask, swapped=False, present=True):
        kind, split, _, patient, side, view = case.replace("-", "_").split("_")
        image_series, mask_series = (f"1.3.{abs(hash((case, part)))}" for part in (0, number))
        if present:
            store(case, image_series, 1, PHANTOM.pixels)
            for position, pixels in enumerate([mask, PHANTOM.pixels[y0:y1, x0:x1]][:: -1 if swapped else 1], 1):
                store(f"{case}_{number}", mask_series, position, pixels)
        roi = f"{case}_{number}/1.2/{mask_series}"
        paths = (f"{case}/1.1/{image_series}/000000.dcm", f"{roi}/000000.dcm", f"{roi}/000001.dcm\n")
        name = f"{kind.lower()}_case_description_{'test' if split == 'Test' else 'train'}_set.csv"
        tables.setdefault(name, []).append((f"P_{patient}", 2, side, view, number, shape, 4, pathology, *paths))

    add("Mass-Training_P_00001_LEFT_CC", pathology="BENIGN_WITHOUT_CALLBACK")
    add("Mass-Training_P_00001_LEFT_CC", 2, "MALIGNANT", "ARCHITECTURAL_DISTORTION", swapped=True)
    add("Mass-Training_P_00002_RIGHT_MLO", mask=cv2.resize(PHANTOM.mask, (360, 480), interpolation=cv2.INTER_NEAREST))
    add("Mass-Training_P_00003_LEFT_CC", mask=PHANTOM.mask[:300])
    add("Mass-Training_P_00004_LEFT_CC", present=False)
    add("Mass-Training_P_00005_LEFT_CC")
    add("Calc-Test_P_00005_LEFT_MLO")
    for name, rows in tables.items():
        density, shape = ("breast_density", "mass shape") if "mass" in name else ("breast density", "calc type")
        header = ("patient_id", density, "left or right breast", "image view", "abnormality id", shape, "assessment")
        paths = ("image file path", "cropped image file path", "ROI mask file path")
        write_csv(download / "csv" / name, [(*header, "pathology", *paths), *rows])

    (calcification, mixed, rescaled, moved), log = imported(cad, tmp_path, "cbis-ddsm")
    assert [(one.type, one.malignant) for one in mixed.lesions] == [("mass", False), ("distortion", True)]
    assert (mixed.malignant, mixed.annotated, calcification.annotated) == (
        True,
        {"mass", "distortion"},
        {"calcification"},
    )
    for lesion in (*mixed.lesions, *rescaled.lesions):
        np.testing.assert_allclose(lesion.box, PHANTOM.box, atol=1)
        assert lesion.read_mask(SIZE).any()
    assert (moved.split, calcification.split, {mixed.split, rescaled.split}) == ("test", "test", {"train", "val"})
    for line in (
        "P_00002_RIGHT_MLO repaired a mask was rescaled",
        "another aspect",
        "P_00004_LEFT_CC dropped",
        "to test",
    ):
        assert line in log


def test_inbreast(cad, tmp_path):
    def outlines(*regions):
        rois = [{"Name": name, "Point_px": [f"({x:.6f}, {y:.6f})" for x, y in points]} for name, points in regions]
        return plistlib.dumps({"Images": [{"ROIs": rois}]})

    for name in ("1_aa_MG_R_ML", "2_aa_MG_L_CC", "3_bb_MG_L_CC", "4_cc_MG_L_CC"):
        save(dicom(PHANTOM.pixels), tmp_path / f"download/AllDICOMs/{name}_ANON.dcm")
    regions = [("Mass", TRIANGLE), ("Calcification", [(5, 5)]), ("Cluster", [(200, 200), (240, 200), (220, 230)])]
    save(outlines(*regions), tmp_path / "download/AllXML/1.xml")
    save(outlines(("Mass", [(9, 9)])), tmp_path / "download/AllXML/3.xml")
    save("Patient ID;File Name;Bi-Rads\nx;1;4c\nx;2;1\nx;3;2\nx;4;5\n", tmp_path / "download/INbreast.csv")

    (marked, normal, one_point), log = imported(cad, tmp_path, "inbreast")
    assert [(one.type, one.box) for one in marked.lesions] == [
        ("mass", (30, 40, 90, 120)),
        ("calcification", (200, 200, 240, 230)),
    ]
    assert np.count_nonzero(marked.lesions[0].read_mask(SIZE)) == pytest.approx(2400, rel=0.03)
    assert (marked.patient, marked.split, len(normal.annotated)) == ("aa", normal.split, 3)
    assert "mass" not in one_point.annotated
    assert read_csv(tmp_path / "set/images.csv")[0]["view"] == "MLO"
    assert "outlines are missing" in log
    assert "not boxed: 1" in log


def test_mias(cad, tmp_path):
    rows = ["mdb401 G CIRC B 500 100 30", "mdb401 G ARCH M 300 600 20", "mdb402 D NORM ", "mdb403 F CALC M *NOTE 3*"]
    save("\n".join(["REFNUM BG CLASS SEVERITY X Y RADIUS", *rows, "mdb404 F CIRC B"]), tmp_path / "download/Info.txt")
    for number in range(401, 405):
        save(np.zeros((1024, 1024), np.uint8), tmp_path / f"download/all-mias/mdb{number}.pgm")

    (marked, normal, noted, unplaced), log = imported(cad, tmp_path, "mias")
    assert [(one.type, one.box) for one in marked.lesions] == [
        ("mass", (470, 894, 530, 954)),
        ("distortion", (280, 404, 320, 444)),
    ]
    assert marked.patient == normal.patient != noted.patient
    assert (noted.malignant, noted.annotated) == (True, {"mass", "distortion"})
    assert "mass" not in unplaced.annotated
    assert log.count("no coordinates") == 2


def test_yolo(cad, tmp_path):
    download = tmp_path / "download"
    save("names: [Malignant, blob]", download / "data.yaml")
    labels = {
        "train/ann_L_CC": "0 0.5 0.25 0.2 0.1\n",
        "valid/ann_L_MLO": "1 0.1 0.1 0.3 0.1 0.2 0.3\n",
        "train/bea_R_CC": None,
        "train/cat_R_CC": "0 150 100 60 40",
    }
    for name, text in labels.items():
        save(PHANTOM.pixels, download / f"images/{name}.png")
        if text:
            save(text, download / f"labels/{name}.txt")
    cad("data", "import", "yolo", download, "-o", "set").assert_one_line_error(2, "--class 'blob=mass'")

    (boxed, empty, outlined), log = imported(cad, tmp_path, "yolo", "--class", "blob=distortion")
    assert (boxed.lesions[0].box, boxed.lesions[0].malignant) == ((120, 80, 180, 120), True)
    assert (outlined.lesions[0].type, outlined.lesions[0].box) == ("distortion", (30, 40, 90, 120))
    assert (boxed.patient, boxed.split, outlined.split) == ("ann", "val", "val")
    assert (empty.lesions, empty.annotated) == ((), {"mass", "distortion"})
    assert "cat_R_CC.png dropped" in log
    cad("data", "import", "yolo", download, "-o", "set").assert_one_line_error(2, "already holds")


def test_coco(cad, tmp_path):
    for split, patient in (("train", "a"), ("test", "b")):
        save(PHANTOM.pixels, tmp_path / f"download/{split}/1.png")
        polygon = [np.ravel(TRIANGLE).tolist()]
        coco = {
            "images": [{"id": 7, "file_name": "1.png", "patient_id": patient}, {"id": 8, "file_name": "gone.png"}],
            "categories": [{"id": 0, "name": "my-project"}, {"id": 1, "name": "Mass"}],
            "annotations": [{"image_id": 7, "category_id": 1, "bbox": [30, 40, 60, 80], "segmentation": polygon}],
        }
        save(json.dumps(coco), tmp_path / f"download/annotations/instances_{split}2026.json")

    cases, log = imported(cad, tmp_path, "coco")
    assert [(case.patient, case.split, case.image.parent.name) for case in cases] == [
        ("b", "test", "test"),
        ("a", "train", "train"),
    ]
    assert cases[0].lesions[0].box == (30, 40, 90, 120)
    assert cases[0].lesions[0].read_mask(SIZE)[60, 60]
    assert "gone.png dropped" in log


@pytest.mark.parametrize("layout", ["cbis-ddsm", "inbreast", "mias", "yolo", "coco"])
def test_the_wrong_folder_gets_one_line(layout, cad, tmp_path):
    cad("data", "import", layout, tmp_path, "-o", "set").assert_one_line_error(1, ": no ")
