"""Generated YOLO and COCO folders, as the common tools write them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from importing import PHANTOM, SIZE, TRIANGLE, imported
from PIL import Image
from pycocotools import mask as coco_masks
from samples import dicom, save

from cad.datasets.importers.naming import lesion_class, patient_of
from cad.datasets.importers.records import Download
from cad.datasets.importers.run_lengths import run_length_mask
from cad.errors import UsageError
from cad.files import make_folder

BOX = "0 0.5 0.25 0.2 0.1\n"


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


def write_yolo(download, images, files):
    for image in images:
        save(PHANTOM.pixels, download / image)
        save(BOX, (download / "/labels/".join(f"./{image}".rsplit("/images/", 1))).with_suffix(".txt"))
    for name, text in files.items():
        save(text, download / name)


# Each has the image a in train and b in val.
YOLO_LAYOUTS = {
    "lists": (
        ["images/a.png", "images/b.png", "images/unlisted.png"],
        {
            "data.yaml": "names: [mass]\ntrain: x.txt\nval: y.txt",
            "x.txt": "./images/a.png",
            "y.txt": "images/b.png\r\n",
        },
    ),
    "folders against their names": (
        ["images/test/a.png", "images/train/b.png"],
        {"set.yaml": "names: {0: mass}\ntrain: [images/test]\nval: images/train\ntest:"},
    ),
    "another machine's paths": (
        ["set/images/x/a.png", "set/images/y/b.png"],
        {
            "data.yaml": "names: [mass]\npath: /gone/set\ntrain: images/x\nval: y.txt",
            "set/y.txt": "C:\\set\\images\\y\\b.png",
        },
    ),
    "Roboflow": (
        ["train/images/a.png", "valid/images/b.png"],
        {"data.yaml": "names: [mass]\ntrain: ../train/images\nval: ../valid/images\ntest: ../test/images"},
    ),
    "CVAT for Darknet": (
        ["obj_train_data/a.png", "obj_train_data/b.png"],
        {
            "obj.data": "classes = 1\ntrain = data/train.txt\nvalid = data/other.txt\nnames = data/obj.names",
            "obj.names": "mass",
            "train.txt": "data/obj_train_data/a.png",
            "other.txt": "data/obj_train_data/b.png",
        },
    ),
    "CVAT for ultralytics": (
        ["images/1/a.png", "images/2/b.png"],
        {
            "data.yaml": "names: [mass]\npath: .\nTrain: Train.txt\nValidation: Validation.txt",
            "Train.txt": "data/images/1/a.png",
            "Validation.txt": "data/images/2/b.png",
        },
    ),
    "bare lists, and images twice in the path": (
        ["images/set/images/a.png", "images/set/images/b.png"],
        {"classes.txt": "mass", "train.txt": "images/set/images/a.png", "val.txt": "images/set/images/b.png"},
    ),
}


@pytest.mark.parametrize("layout", YOLO_LAYOUTS)
def test_yolo_splits_follow_the_settings(layout, cad, tmp_path):
    write_yolo(tmp_path / "download", *YOLO_LAYOUTS[layout])
    cases, _ = imported(cad, tmp_path, "yolo")
    assert {(case.patient, case.split, len(case.lesions)) for case in cases} == {("a", "train", 1), ("b", "val", 1)}


def test_a_val_entry_that_repeats_train_is_no_split_and_unlabelled_test_images_are_no_negatives(cad, tmp_path):
    settings = {"data.yaml": "names: [mass]\ntrain: images/x\nval: images/x\ntest: images/y"}
    write_yolo(tmp_path / "download", ["images/x/a.png", "images/x/b.png"], settings)
    save(PHANTOM.pixels, tmp_path / "download/images/y/c.png")
    (first, second, unlabelled), _ = imported(cad, tmp_path, "yolo")
    assert "train" in (first.split, second.split)
    assert (unlabelled.split, unlabelled.annotated) == ("test", set())


def test_one_womans_dicom_files_stay_in_one_split(cad, tmp_path):
    save("names: [mass]", tmp_path / "download/data.yaml")
    for split in ("train", "val", "test"):
        save(dicom(PHANTOM.pixels, PatientID="secret"), tmp_path / f"download/images/{split}/IM{split}.dcm")
        save(BOX, tmp_path / f"download/labels/{split}/IM{split}.txt")
    cases, log = imported(cad, tmp_path, "yolo")
    assert [case.split for case in cases] == ["test"] * 3
    assert "secret" not in (log + cases[0].patient).lower()


@pytest.mark.parametrize(
    ("path", "patient"),
    [
        ("ann_L_CC_jpg.rf.0a1b.jpg", "ann"),
        ("ann/L_MLO.png", "ann"),
        ("images/L_001_CC.png", "L_001"),
        ("IM1.png", "IM1"),
    ],
)
def test_the_patient_is_guessed_from_the_name(path, patient, tmp_path):
    assert patient_of(tmp_path / path, Download(tmp_path)) == patient


def test_labels_are_for_the_image_as_its_exif_turns_it(cad, tmp_path):
    write_yolo(tmp_path / "download", ["images/a.jpg"], {"classes.txt": "mass"})
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(PHANTOM.pixels)).save(tmp_path / "download/images/a.jpg", exif=exif)
    (case,), _ = imported(cad, tmp_path, "yolo")
    assert (case.lesions[0].box, case.pixels().shape[::-1]) == ((120, 80, 180, 120), SIZE)


@pytest.mark.slow
def test_link_loops_and_deep_folders_are_walked(cad, tmp_path):
    download = tmp_path / "download"
    write_yolo(download, ["images/a.png"], {"classes.txt": "mass"})
    for name in ("one", "two"):
        (download / "images" / name).symlink_to(download)
    deepest = download.joinpath(*"d" * 1100)
    make_folder(deepest)
    try:
        assert len(imported(cad, tmp_path, "yolo")[0]) == 1
    finally:
        # pytest's own clearing up cannot go that deep.
        os.removedirs(deepest)


@pytest.mark.parametrize("name", ["nonmalignant", "Non-Malignant mass", "NotMalignant", "benign_without_callback"])
def test_a_class_that_is_not_malignant(name):
    assert lesion_class(name, Download(Path())) == ("mass", "benign")


@pytest.mark.parametrize(
    "name", ["NoMass", "nonmass", "no_tumor", "premalignant", "benign/malignant", "calcified mass"]
)
def test_an_unclear_class_is_asked_about(name):
    with pytest.raises(UsageError, match="--class"):
        lesion_class(name, Download(Path()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@given(arrays(bool, (37, 41)))
def test_run_lengths_decode_as_pycocotools_encodes_them(mask):
    counts = coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    np.testing.assert_array_equal(run_length_mask(counts, 41, 37) > 0, mask)


def test_coco_outlines_in_every_form(cad, tmp_path):
    save(PHANTOM.pixels, tmp_path / "download/a.png")
    annotations = [
        {"segmentation": [np.ravel(TRIANGLE).tolist()]},
        {"bbox": [], "segmentation": {"size": [400, 300], "counts": [4005, 20, 380, 20, 115575]}},
        {"bbox": [1, 2, 3, 4], "segmentation": {"size": [400, 300], "counts": [5, 10**12]}},
        {"bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 4, 2, 4, 6, 1, 6, 1, 2]]},
        {"segmentation": []},
    ]
    coco = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "mass"}],
        "annotations": [{"image_id": "1", "category_id": 1, **one} for one in annotations],
    }
    save(json.dumps(coco), tmp_path / "download/labels.json")

    (case,), log = imported(cad, tmp_path, "coco")
    assert [(one.box, bool(one.mask)) for one in case.lesions] == [
        ((30, 40, 90, 120), True),
        ((10, 5, 12, 25), True),
        *[((1, 2, 4, 6), False)] * 2,
    ]
    assert ("does not cover" in log, "neither a box" in log, case.annotated) == (True, True, set())


@pytest.mark.slow
@pytest.mark.parametrize(("stage", "has_mask"), [("detect", False), ("run", True)])
def test_our_own_export_comes_back_as_model_labelled(stage, has_mask, cad, scan, tmp_path):
    (result,) = cad(stage, scan.name, "--format", "coco", "--min-confidence", 0.02, "--json", "-o", "download").results
    (case,), _ = imported(cad, tmp_path, "coco")
    np.testing.assert_allclose([one.box for one in case.lesions], [one["box"] for one in result["findings"]], atol=0.1)
    assert {bool(one.mask) for one in case.lesions if one.type == "mass"} == {has_mask}
    assert all(one.model_labelled for one in case.lesions)


ALIASES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES, "aliases"),
        ("names: &a [*a]", "aliases"),
        ("names: [mass]\nmade: 2026-02-30", "line 2: '2026-02-30' is not a possible date"),
        ("names: !!bool maybe", "not a possible bool"),
        ("- " * 2000, "nested too deeply"),
        ("#" * 300_000, "too large"),
    ],
    ids=["aliases", "a loop", "a date", "a tag", "depth", "size"],
)
def test_yaml_past_its_limits_gets_one_line(text, cause, cad, scan, tmp_path):
    settings = save(text, tmp_path / "download/data.yaml")
    cad("data", "import", "yolo", "download", "-o", "set").assert_one_line_error(1, cause)
    cad("run", scan, "--config", settings).assert_one_line_error(2, cause)
