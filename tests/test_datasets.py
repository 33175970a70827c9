import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import save

from cad.datasets.cases import load_cases
from cad.datasets.splits import assign_splits
from cad.errors import CadError
from cad.findings import Split

IMAGES = "image,patient,split,annotated\nimages/a.png,p1,train,mass distortion\nimages/b.png,p2,val,\n"
LESIONS = "image,type,x0,y0,x1,y1,mask,pathology\nimages/a.png,mass,10.5,20,30.25,40,masks/a.png,benign\n"

SAVED_AS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "tabs": lambda text: text.replace(",", "\t"),
    "a byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": lambda text: text.replace("image,", "IMAGE,").replace("mass", "Mass").replace("train", "TRAIN"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "a title": lambda text: "Our study, 2026\n\n" + text,
    "spaces": lambda text: text.replace(",", " , "),
    "Windows paths": lambda text: text.replace("/", "\\"),
}


def load(folder, images=IMAGES, lesions=LESIONS):
    save(images, folder / "images.csv")
    save(lesions, folder / "lesions.csv")
    return [
        replace(case, row="", lesions=tuple(replace(lesion, row="") for lesion in case.lesions))
        for case in load_cases([folder])
    ]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_spreadsheets_save_it(form, tmp_path):
    clean = load(tmp_path)
    assert clean[0].lesions[0].box == (10.5, 20, 30.25, 40)
    assert load(tmp_path, SAVED_AS[form](IMAGES), SAVED_AS[form](LESIONS)) == clean


@pytest.mark.parametrize(
    ("lesions", "cause"),
    [
        (LESIONS.replace("10.5", '"1,050"'), "line 2: x0 is '1,050', which may be thousands"),
        (LESIONS.replace("10.5", "10,5"), "line 2: 9 cells under 8 columns"),
        (LESIONS.replace("10.5", "99"), "line 2: the box .* is empty"),
        (LESIONS.replace(",mass,", ",cyst,"), "line 2: type is 'cyst'"),
        (LESIONS.replace("images/a", "images/c"), "line 2: images/c.png is not in images.csv"),
        (LESIONS.replace("x0", "left"), "no column named x0"),
        (LESIONS.encode("utf-32"), "not UTF-8"),
    ],
)
def test_an_unclear_table_names_the_cause(lesions, cause, tmp_path):
    with pytest.raises(CadError, match=cause):
        load(tmp_path, lesions=lesions)


@given(st.dictionaries(st.text(max_size=4), st.sets(st.sampled_from(Split)), max_size=40))
def test_every_patient_gets_one_split_and_test_stays_whole(given):
    splits = assign_splits(given)
    assert splits == assign_splits(dict(reversed(given.items())))
    assert splits.keys() == given.keys()
    if any(given.values()):
        assert all((split == Split.TEST) == (Split.TEST in given[patient]) for patient, split in splits.items())
    elif len(given) >= 3:
        assert set(splits.values()) == set(Split)


def test_a_drawn_test_split_avoids_seen_patients():
    patients = [str(number) for number in range(50)]
    splits = assign_splits({patient: set() for patient in patients}, keep_out_of_test=patients[:40])
    assert [patient for patient in patients if splits[patient] == Split.TEST] == patients[40:]


def test_check_counts_a_sound_data_set(cad, dataset):
    call = cad("data", "check", dataset, "--json")
    assert (call.status, call.results[0]["problems"]) == (0, [])
    assert call.results[0]["counts"]["train"]["malignant"] == 6


def test_check_reports_every_problem_with_its_row(cad, dataset, tmp_path):
    folder = shutil.copytree(dataset, tmp_path / "set")
    (folder / "images/1.png").unlink()
    save(np.zeros((10, 10), np.uint8), folder / "masks/2.png")
    save(np.roll(cv2.imread(str(folder / "masks/3.png")), 80, axis=0), folder / "masks/3.png")
    first = cv2.imread(str(folder / "images/0.png"))
    save(cv2.flip(cv2.resize(first, None, fx=1.5, fy=1.5), 1), folder / "images/copy.jpg")
    with (folder / "images.csv").open("a") as table:
        table.write("images/copy.jpg,other,test,,mass\nimages/x.png,secret-5,val,,mass\nimages/y.png,p,dev,,\n")
    with (folder / "lesions.csv").open("a") as table:
        table.write("images/4.png,mass,200,10,400,50,,\n")

    call = cad("data", "check", folder, "--json")
    problems = json.loads(call.out)["problems"]
    expected = [
        ("images.csv, line 3", "no such file"),
        ("lesions.csv, line 4", "size"),
        ("lesions.csv, line 5", "does not fit"),
        ("lesions.csv, line 22", "outside"),
        ("images.csv, line 22", "duplicate of 0.png"),
        ("images.csv, line 23", "one split"),
        ("images.csv, line 23", "no such file"),
        ("images.csv, line 24", "'dev'"),
    ]
    assert (call.status, len(problems)) == (1, len(expected))
    for row, word in expected:
        assert any(f"{row}:" in problem and word in problem for problem in problems), (row, word)
