"""Generated trees that follow the layouts of the real downloads, with their known faults."""

import plistlib

import cv2
import numpy as np
import pytest
from importing import PHANTOM, SIZE, TRIANGLE, imported
from samples import dicom, read_csv, save, write_csv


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
    add("Mass-Training_P_00006_LEFT_CC", shape="FOCAL_ASYMMETRIC_DENSITY")
    add("Mass-Training_P_00006_LEFT_CC", 2, shape="IRREGULAR-FOCAL_ASYMMETRIC_DENSITY")
    add("Calc-Test_P_00006_LEFT_CC", pathology="MALIGNANT")
    for name, rows in tables.items():
        density, shape = ("breast_density", "mass shape") if "mass" in name else ("breast density", "calc type")
        header = ("patient_id", density, "left or right breast", "image view", "abnormality id", shape, "assessment")
        paths = ("image file path", "cropped image file path", "ROI mask file path")
        write_csv(download / "csv" / name, [(*header, "pathology", *paths), *rows])

    (calcification, merged, mixed, rescaled, moved), log = imported(cad, tmp_path, "cbis-ddsm")
    assert [one.type for one in merged.lesions] == ["calcification", None, "mass"]
    assert (merged.malignant, merged.split, len(merged.annotated)) == (True, "test", 3)
    assert [(one.type, one.malignant) for one in mixed.lesions] == [("mass", False), ("distortion", True)]
    assert (mixed.malignant, mixed.annotated, calcification.annotated) == (
        True,
        {"mass", "distortion"},
        {"calcification"},
    )
    for lesion in (*mixed.lesions, *rescaled.lesions):
        np.testing.assert_allclose(lesion.box, PHANTOM.box, atol=1)
        assert lesion.read_mask(SIZE).any()
    assert (moved.split, calcification.split, mixed.split, mixed.density) == ("test", "test", "train", "b")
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

    (tmp_path / "download/INbreast.csv").unlink()
    (tmp_path / "set/images.csv").unlink()
    cases, log = imported(cad, tmp_path, "inbreast")
    assert [bool(case.annotated) for case in cases] == [True, False, True, False]
    assert "not known to be normal" in log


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


def test_mias_at_full_size(cad, tmp_path):
    rows = [
        "mdb401ls G CIRC B 2000 400 100",
        "     ARCH M 3000 1200 50",
        "mdb402rm D CIRC B 2000 400 100",
        "mdb402rm CALC M",
    ]
    save("\n".join(rows), tmp_path / "download/truth.txt")
    save(np.zeros((160, 432), np.uint8), tmp_path / "download/MDB401LS.pgm")
    save(np.zeros((100, 100), np.uint8), tmp_path / "download/mdb402rm.pgm")

    (lying, squashed), log = imported(cad, tmp_path, "mias")
    assert [one.box for one in lying.lesions] == [(190, 110, 210, 130), (295, 35, 305, 45)]
    assert (lying.side, squashed.side, lying.patient) == ("L", "R", squashed.patient)
    assert (squashed.lesions, squashed.annotated, squashed.malignant) == ((), {"distortion"}, True)
    assert "circle is for 4320×2048" in log


@pytest.mark.parametrize("name", ["train_images/{}/{}.dcm", "png/{}_{}.png"])
def test_rsna(name, cad, tmp_path):
    header = (
        "site_id,patient_id,image_id,laterality,view,cancer,biopsy,BIRADS,density,machine_id,difficult_negative_case"
    )
    rows = ["1,7,11,L,CC,1,1,0.0,B,49,False", "1,7,12,R,MLO,0,0,,B,49,False", "2,8,13,R,CC,0,0,0.0,,21,True"]
    save("\n".join([header, *rows, "2,9,14,L,CC,0,0,1.0,,21,False"]), tmp_path / "download/train.csv")
    for numbers in ((7, 11), (7, 12), (8, 13)):
        pixels = dicom(PHANTOM.pixels) if name.endswith("dcm") else PHANTOM.pixels
        save(pixels, tmp_path / "download" / name.format(*numbers))

    (cancer, other_breast, recalled), log = imported(cad, tmp_path, "rsna")
    assert [row["label"] for row in read_csv(tmp_path / "set/images.csv")] == ["malignant", "normal", "benign"]
    assert (cancer.patient, cancer.exam, cancer.split) == ("rsna7", other_breast.exam, other_breast.split)
    assert (cancer.side, cancer.density, cancer.annotated, recalled.columns["machine"]) == ("L", "b", set(), "21")
    assert "9/14 dropped" in log


def test_vindr(cad, tmp_path):
    header = (
        "study_id",
        "image_id",
        "laterality",
        "view_position",
        "height",
        "width",
        "breast_birads",
        "breast_density",
    )
    # The second is a copy at half the size.
    images = [("s1", "a", 1, 5), ("s1", "b", 2, 4), ("s2", "c", 1, 1), ("s2", "d", 1, 2)]
    breasts = [(*header, "split")]
    for study, image, scale, birads in images:
        save(dicom(PHANTOM.pixels), tmp_path / "scan.dcm")
        save((tmp_path / "scan.dcm").read_bytes(), tmp_path / f"download/images/{study}/{image}.dicom")
        split = "test" if study == "s1" else "training"
        breasts.append((study, image, "L", "CC", 400 * scale, 300 * scale, f"BI-RADS {birads}", "DENSITY C", split))
    write_csv(tmp_path / "download/breast-level_annotations.csv", breasts)
    findings = [
        ("image_id", "finding_categories", "finding_birads", "xmin", "ymin", "xmax", "ymax"),
        ("a", "['Suspicious Calcification', 'Mass']", "BI-RADS 5", -5.2, 10, 50.5, 60),
        ("b", "['Suspicious Lymph Node']", "", 20, 40, 60, 80),
        *((image, "['No Finding']", "", "", "", "", "") for image in "cd"),
    ]
    write_csv(tmp_path / "download/finding_annotations.csv", findings)

    (both, halved, normal, benign), _ = imported(cad, tmp_path, "vindr")
    assert [(one.type, one.box, one.birads) for one in both.lesions] == [
        (kind, (0, 10, 50.5, 60), "5") for kind in ("mass", "calcification")
    ]
    assert [(one.type, one.box) for one in halved.lesions] == [(None, (10, 20, 30, 40))]
    assert (both.split, both.exam, both.birads, both.density, both.malignant) == ("test", "s1", "5", "c", None)
    assert (normal.lesions, len(normal.annotated), benign.annotated) == ((), 3, set())


@pytest.mark.parametrize("layout", ["cbis-ddsm", "inbreast", "mias", "yolo", "coco", "rsna", "vindr"])
def test_the_wrong_folder_gets_one_line(layout, cad, tmp_path):
    cad("data", "import", layout, tmp_path, "-o", "set").assert_one_line_error(1, ": no ")
