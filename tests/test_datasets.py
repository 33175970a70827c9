import csv
import io
import json
import shutil
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import dicom, save, write_csv

from cad.datasets.cases import load_cases
from cad.datasets.patients import names_to_record, seen_patients
from cad.datasets.splits import assign_splits
from cad.datasets.table import read_table
from cad.errors import CadError
from cad.findings import Split
from cad.whole_image.labelled import LabelledImage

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


@pytest.mark.parametrize(
    "rows",
    [
        'a.png,"note\nb.png,x\nc.png,y\n',
        'a.png,"note\nb.png,"x"\nc.png,y\n',
        'a.png,"note\nb.png,5"\nc.png,y\n',
        'a.png,"note',
        'a.png,"note\n' + "b.png,x\n" * 20_000,
    ],
    ids=["to the end", "to a quoted cell", "to an inch sign", "in the last row", "in a long table"],
)
def test_an_unclosed_quote_is_named(rows, tmp_path):
    with pytest.raises(CadError, match="line 2: a quote is not closed"):
        read_table(save(f"image,note\n{rows}", tmp_path / "table.csv"), ("image",))


@given(
    st.lists(st.text('ab ,;"é\n', max_size=6), min_size=1, max_size=5), st.sampled_from(["utf-8", "utf-16", "cp1252"])
)
def test_quoted_cells_come_back_whole(tmp_path_factory, notes, encoding):
    text = io.StringIO()
    csv.writer(text).writerows([("image", *"abcdef", "note"), *(("x.png", *"123456", note) for note in notes)])
    table = save(text.getvalue().encode(encoding), tmp_path_factory.getbasetemp() / "quoted.csv")
    assert [row.text("note") for row in read_table(table, ("image",))] == [note.strip() for note in notes]


def test_a_workbook_reads_as_people_see_it(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read the next sheet"])
    sheet = workbook.create_sheet()
    for row in (["Exam"], [], ["Exam", "Outcome", "Date", "Size"], [42, 1.0, datetime(2026, 1, 31), 2.5, "a note"]):
        sheet.append(row)
    sheet["A4"].number_format = "00000"
    workbook.save(tmp_path / "outcomes.xlsx")

    (row,) = read_table(tmp_path / "outcomes.xlsx", (), one_of=("image", "exam"))
    assert (row.line, row.cells) == (4, {"exam": "00042", "outcome": "1", "date": "2026-01-31", "size": "2.5"})
    with pytest.raises(CadError, match="one of the columns image, accession"):
        read_table(tmp_path / "outcomes.xlsx", (), one_of=("image", "accession"))
    with pytest.raises(CadError, match="cannot read it as an"):
        read_table(save((tmp_path / "outcomes.xlsx").read_bytes()[:900], tmp_path / "cut.xlsx"), ("exam",))


def test_images_and_labels_are_enough(tmp_path):
    rows = ["a.png,1.0,e1,3.0,5.0,GE", "b.png,No,e1,C,,", "c.png,malignant,,,,", "d.png,,,,,"]
    save("\n".join(["image,label,exam,density,birads,Machine", *rows]), tmp_path / "images.csv")
    first, second, *others = cases = load_cases([tmp_path])
    assert [case.malignant for case in cases] == [True, False, True, None]
    assert (first.density, second.density, first.birads, first.columns) == ("c", "c", "5", {"machine": "GE"})
    assert len({first.patient, second.patient}) == 1 < len({case.patient for case in others})
    assert not any(case.split_given or case.annotated for case in set(cases))


def test_an_image_without_boxes_is_no_negative_unless_something_says_so(tmp_path):
    save("image,label,annotated\na.png,malignant,mass\nb.png,normal,mass\n", tmp_path / "images.csv")
    assert [case.annotated for case in load_cases([tmp_path])] == [set(), {"mass"}]

    lesions = "image,type,x0,y0,x1,y1,birads,labelled_by\na.png,mass,1,1,9,9,5.0,Model\n"
    drawn, undrawn, clear = load(tmp_path, "image,label\na.png,1\nb.png,1\nc.png,0\n", lesions)
    assert (drawn.annotated, undrawn.annotated, clear.annotated) == ({"mass"}, set(), {"mass"})
    assert [(one.birads, one.model_labelled, one.mask_by_model) for one in drawn.lesions] == [("5", True, False)]


def test_the_header_names_the_patient_but_her_id_is_not_shown(tmp_path):
    headers = [("Secret", "1.1"), ("SECRET", "1.2"), ("ANONYMOUS", "1.3"), ("", "1.3"), ("ANONYMOUS", "1.4")]
    for index, (patient, study) in enumerate(headers):
        save(dicom(np.zeros((2, 2), np.uint8), PatientID=patient, StudyInstanceUID=study), tmp_path / f"{index}.dcm")
    save("image,split\n0.dcm,val\n1.dcm,\n2.dcm,\n3.dcm,\n4.dcm,\n", tmp_path / "images.csv")
    cases = load_cases([tmp_path])
    patients = [case.patient for case in cases]
    assert [patients.index(patient) for patient in patients] == [0, 0, 2, 2, 4]
    assert (cases[1].split, "secret" in patients[0].lower()) == ("val", False)

    save("image,split,patient\n0.dcm,val,\nother.png,test,secret\n", tmp_path / "images.csv")
    with pytest.raises(CadError, match="keep each patient in one split"):
        load_cases([tmp_path])


@pytest.mark.parametrize(
    ("patient", "image", "is_seen"),
    [
        ("p_00012", "a.png", True),
        ("x", "Mass-Training_P_00012_LEFT_CC_jpg.rf.0a1b2c.jpg", True),
        ("x", "mass-training-p-00012-left-cc.png", True),
        ("x", "Mass-Training_P_00012_LEFT_CC/date/series/1-1.dcm", True),
        ("x", f"jpeg/1.3.6.1.4.1.9590.100.1.2.{'7' * 38}/1-1.jpg", True),
        ("P_00013", f"jpeg/1.3.6.1.4.1.9590.100.1.2.{'7' * 38}/1-1.jpg", False),
        ("0123456789ABCDEF", "a.png", True),
        ("x", "aug_3_20000002_0123456789ABCDEF_MG_L_CC_ANON_png.rf.0a1b2c.jpg", True),
        ("x", "20000001 (7).png", True),
        ("x", "20000001_png.rf.0a1b2c.jpg", True),
        ("x", "MDB004rl.pgm", True),
        ("77", "77_123456789.png", True),
        ("77", "train_images/77/123456789.dcm", True),
        ("77", "77_20260131.png", False),
        ("P-00012", "P-00012.png", False),
        ("x", "P_000123.png", False),
        ("x", "mdb005.pgm", False),
    ],
)
def test_seen_patients_are_known_under_other_names(patient, image, is_seen):
    def one(patient, image):
        return LabelledImage("set", Path(image), "benign", patient, None)

    trained_on = [one(patient, "a.png") for patient in ("P_00012", "mias002", "rsna77")]
    manifest = names_to_record([*trained_on, one("0123456789abcdef", "20000001_0123456789abcdef_MG_R_CC_ANON.jpg")])
    assert seen_patients([one(patient, image)], manifest) == ({patient} if is_seen else set())


@given(st.dictionaries(st.text(max_size=4), st.sets(st.sampled_from(Split)), max_size=40))
def test_every_patient_gets_one_split_and_test_stays_whole(given):
    splits = assign_splits(given)
    assert splits == assign_splits(dict(reversed(given.items())))
    assert splits.keys() == given.keys()
    if any(given.values()):
        assert all((split == Split.TEST) == (Split.TEST in given[patient]) for patient, split in splits.items())


@given(st.sets(st.text(max_size=4)), st.sets(st.text(max_size=4)), st.sampled_from([set(), {Split.TRAIN}]))
def test_a_patients_split_stays_when_the_set_grows(first, added, source):
    before, after = (assign_splits(dict.fromkeys(patients, source)) for patients in (first, first | added))
    assert before.items() <= after.items()


def test_drawn_splits_have_their_shares_and_test_avoids_seen_patients():
    patients = [str(number) for number in range(4000)]
    splits = assign_splits({patient: set() for patient in patients}, keep_out_of_test=set(patients[:1000]))
    assert Split.TEST not in {splits[patient] for patient in patients[:1000]}
    shares = [np.mean([splits[patient] == split for patient in patients[1000:]]) for split in Split]
    assert shares == pytest.approx([0.68, 0.12, 0.2], abs=0.02)


@pytest.mark.slow
def test_check_counts_the_cancers_of_a_set_without_boxes(cad, dataset, tmp_path):
    rows = [(dataset / f"images/{index}.png", index % 2, "test") for index in range(3)]
    write_csv(tmp_path / "set/images.csv", [("image", "label", "split"), *rows])
    call = cad("data", "check", "set", "--json")
    assert (call.status, call.results[0]["counts"]["test"]["malignant images"]) == (0, 1)


@pytest.mark.slow
def test_check_counts_a_sound_data_set(cad, dataset):
    call = cad("data", "check", dataset, "--json")
    assert (call.status, call.results[0]["problems"]) == (0, [])
    assert call.results[0]["counts"]["train"]["malignant"] == 6


@pytest.mark.slow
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
