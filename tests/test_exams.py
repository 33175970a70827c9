import shutil
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import save, write_csv
from tiny_exams import CANCER, CLEAN, DOUBTFUL, UNUSABLE, cells, four_views, pixels, read_greys, table, view

from cad import CadError, read_results, run_batch
from cad.exams import exam_of, make_exam, suspicion
from cad.findings import Assessment, Bearing, Density, ImageInfo, Result, Scale, Status, Unread
from cad.store.identity import bare_id_hash, id_hash
from cad.verdict import assessment_at

SCALE = Scale(0.02, 0.2, 0.5)
RAW = {"PresentationIntentType": "FOR PROCESSING"}


@pytest.fixture(autouse=True)
def grey_reader(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    read_greys(monkeypatch)


def analysed(score, side="L", position="CC", scale=SCALE, **fields):
    assessment = assessment_at(score, SCALE, False)
    image = ImageInfo(10, 10, side, position)
    return Result("a", Status.ANALYSED, image=image, assessment=assessment, malignancy=score, scale=scale, **fields)


sides, positions = st.sampled_from(["L", "R", None]), st.sampled_from(["CC", "MLO", None])
some_analysed = st.lists(st.builds(analysed, st.floats(0, 1), sides, positions, st.sampled_from([SCALE, None])))


@given(some_analysed, sides, positions, st.sampled_from([Status.FAILED, Status.SKIPPED]))
def test_an_unread_image_never_clears_its_breast_or_exam_nor_lowers_them(results, side, position, status):
    exam = make_exam("", [*results, Result("b", status, unread=Unread(Bearing.MISSED, side, position))])
    touched = [exam, *(breast for breast in exam.breasts if side in (breast.side, None))]
    assert all(one.assessment in ("indeterminate", "malignant") and not one.complete for one in touched)
    assert side is None or exam.breast(side)
    assert not results or suspicion(exam) >= suspicion(make_exam("", results))


def test_views_on_one_scale_are_joined_and_others_give_the_worst():
    views = [analysed(0.6), analysed(0.0, position="MLO"), analysed(0.1, "R")]
    exam = make_exam("", views)
    assert exam.malignancy == exam.breast("L").malignancy < 0.6
    assert exam.breast("R").assessment == "normal"
    mixed = make_exam("", [replace(views[0], scale=None), *views[1:]])
    assert (mixed.assessment, mixed.malignancy) == ("malignant", 0.6)
    assert "different weights" in mixed.note


def test_a_copy_of_a_view_does_not_outvote_the_other():
    cancer, clean = analysed(0.9, sha256="a"), analysed(0.1, position="MLO", sha256="b")
    assert make_exam("", [cancer, *[clean] * 5]).malignancy == make_exam("", [cancer, clean]).malignancy


def test_a_cancer_of_unknown_side_clears_neither_breast():
    exam = make_exam("", [analysed(0.0), analysed(0.0, "R"), analysed(0.9, None)])
    assert [exam.assessment, *(one.assessment for one in exam.breasts)] == ["malignant", *["indeterminate"] * 2]


def test_an_exams_density_is_the_middle_of_its_images():
    assert make_exam("", [analysed(0, density=Density(one)) for one in "abcc"]).density == "c"
    assert make_exam("", [analysed(0, density=Density(one)) for one in "bbbd"]).density == "b"


def test_two_studies_are_no_exam():
    with pytest.raises(CadError, match="2 studies"):
        exam_of([analysed(0, study="a"), analysed(0, study="b")])


def test_a_skipped_view_beside_a_clean_one_leaves_the_breast_open():
    four_views("in", greys=(UNUSABLE, CLEAN, CLEAN, CLEAN))
    run_batch("in", "out")
    assert cells("breasts", "side", "assessment", "complete") == [
        ("L", "indeterminate", "false"),
        ("R", "normal", "true"),
    ]
    assert cells("exams", "exam", "assessment", "complete") == [(id_hash("1.2.1"), "indeterminate", "false")]


@pytest.mark.parametrize("fault", ["skipped", "raw", "truncated"])
def test_a_breast_that_was_not_read_at_all_has_a_row(fault):
    four_views("in")
    for position in ("CC", "MLO"):
        attributes = RAW if fault == "raw" else {}
        path = view(f"in/R-{position}.dcm", UNUSABLE if fault == "skipped" else CLEAN, 1, "R", position, **attributes)
        path.write_bytes(path.read_bytes()[: -1000 if fault == "truncated" else None])
    run_batch("in", "out")
    assert cells("breasts", "side", "assessment", "findings") == [("L", "normal", "0"), ("R", "indeterminate", "")]
    assert cells("exams", "right_malignancy", "complete") == [("", "false")]
    assert set(cells("files", "exam", "side")) == {(id_hash("1.2.1"), side) for side in "LR"}


def test_raw_twins_and_other_objects_do_not_count_against_an_exam():
    four_views("in")
    four_views("in/raw", **RAW)
    view("in/ultrasound.dcm", Modality="US")
    view("in/other study.dcm", study=2, Modality="CT")
    save("litter", Path("in/notes.txt"))
    assert run_batch("in", "out").exam_assessments == {Assessment.NORMAL: 1}
    assert cells("exams", "assessment", "complete", "note") == [("normal", "true", "")]
    assert len(table("files")) == 11


@pytest.mark.parametrize("content", [b"", b"litter"])
def test_a_view_that_is_later_destroyed_still_counts_against_its_exam(content):
    four_views("in")[0].rename("in/IM1")
    run_batch("in", "out")
    Path("in/IM1").write_bytes(content)
    run_batch("in", "out")
    assert cells("breasts", "side", "assessment") == [("L", "indeterminate"), ("R", "normal")]


def test_two_patients_under_one_study_uid_are_noted():
    four_views("in", PatientID="one")
    view("in/R-CC.dcm", side="R", PatientID="another")
    run_batch("in", "out")
    assert cells("exams", "note") == [("its images are of 2 patients",)]


def test_the_terminal_lists_exams_by_suspicion(cad):
    for study, grey in enumerate((CLEAN, CANCER, UNUSABLE)):
        four_views(f"in/{study}", study, (grey, grey, CLEAN, CLEAN))
    lines = cad("run", "in", "-o", "out").out.splitlines()
    assert [line.split()[:2] for line in lines[2:5]] == [
        [id_hash("1.2.1"), "malignant"],
        [id_hash("1.2.2"), "indeterminate"],
        [id_hash("1.2.0"), "normal"],
    ]
    assert "3 exams: 1 malignant, 1 indeterminate, 1 normal. 1 of them could not be read in full." in lines


def pictures_with_table(rows, greys):
    for number, (name, grey) in enumerate(greys.items()):
        save(pixels(grey, number), Path("in", name))
    return write_csv(Path("exams.csv"), [("Image", "Exam", "Side", "View", "Site", "note"), *rows])


def test_a_table_groups_pictures_and_its_further_columns_are_carried():
    rows = [("in/a.png", "E1", "left", "cc", "=north", "x"), ("b.png", "E1", "R", "MLO", "=north", "y")]
    exams = pictures_with_table(rows, {"a.png": CANCER, "b.png": CLEAN, "alone.png": CLEAN})
    run_batch("in", "out", exams=exams)
    expected = [("E1", "malignant", "'=north", "x | y"), ("in/alone.png", "normal", "", "")]
    assert cells("exams", "exam", "assessment", "site", "given_note") == expected
    assert cells("breasts", "exam", "side", "views", "given_note") == [("E1", "L", "CC", "x"), ("E1", "R", "MLO", "y")]
    assert run_batch("in/a.png", "out").resumed == 1
    assert cells("exams", "exam", "assessment", "site", "given_note") == expected


def test_numbers_as_pandas_saves_them_are_one_exam_and_a_mistyped_view_is_named():
    exams = pictures_with_table(
        [("a.png", "7", "L", "CC"), ("b.png", "7.0", "L", "MOL")], {"a.png": CLEAN, "b.png": CLEAN}
    )
    summary = run_batch("in", "out", exams=exams)
    assert summary.exams == ["7"]
    assert summary.warnings[0].endswith(": MOL")


def test_a_file_that_the_table_calls_a_view_must_be_read():
    exams = pictures_with_table([("a.png", "E1", "L", "CC"), ("b.dcm", "E1", "L", "MLO")], {"a.png": CLEAN})
    view("in/b.dcm", Modality="US")
    run_batch("in", "out", exams=exams)
    assert cells("breasts", "assessment", "complete") == [("indeterminate", "false")]


def test_a_table_regroups_what_is_analysed_already():
    four_views("in")
    run_batch("in", "out")
    rows = [("image", "exam"), *((path, "mine") for path in Path("in").iterdir())]
    assert run_batch("in", "out", exams=write_csv(Path("exams.csv"), rows)).resumed == 4
    assert cells("exams", "exam", "complete") == [("mine", "true")]


def test_an_exam_waits_for_an_image_that_its_table_lists(cad):
    rows = [("a.png", "E1", "L", "CC"), ("b.png", "E1", "L", "MLO"), ("c.png", "E2", "L", "CC")]
    exams = pictures_with_table(rows, {"a.png": CLEAN})
    assert "2 of its rows match no input: b.png, c.png" in cad("run", "in", "-o", "out", "--exams", exams).err
    assert cells("exams", "exam", "assessment", "complete") == [("E1", "indeterminate", "false")]
    save(pixels(CLEAN, 7), Path("later/b.png"))
    run_batch("later", "out", exams=exams)
    assert cells("exams", "exam", "assessment", "complete") == [("E1", "normal", "true")]


@pytest.mark.parametrize(
    ("rows", "word"),
    [
        ([("a.png", "E1", "up")], "side is 'up'"),
        ([("a.png", "E1", "L"), ("a.png", "E2", "L")], "says otherwise"),
        ([("z.png", "E1", "L")], "none of its rows"),
    ],
)
def test_a_bad_table_of_exams_gets_one_line(rows, word, cad):
    cad("run", "in", "--exams", pictures_with_table(rows, {"a.png": CLEAN})).assert_one_line_error(1, word)


def test_identifiers_are_kept_only_when_asked_for():
    known = {"patient_id": "ID4711", "accession_number": "00815XY", "study_uid": "1.2.987654", "study_date": "20240229"}
    four_views("in", 987654, (DOUBTFUL,) * 4, PatientID="ID4711", AccessionNumber="00815XY", StudyDate="20240229")
    run_batch("in", "out")
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert not any(value.encode() in written for value in known.values())
    with read_results("out") as results:
        (scores,) = results.scores()
    assert (scores.patient, scores.bare_accessions) == (id_hash("id4711"), (bare_id_hash("815XY"),))

    assert run_batch("in", "out", identifiers=True).resumed == 4
    for name in ("exams", "breasts", "files", "findings"):
        assert set(cells(name, *known)) == {tuple(known.values())}
    assert "ID4711" not in Path("out/report.html").read_text()
    run_batch("in", "out")
    assert "patient_id" not in table("exams")[0]


@pytest.mark.slow
def test_an_exams_dicom_report_follows_the_exam():
    paths = four_views("in", greys=(CLEAN, CLEAN, CANCER, CANCER))
    report = Path("out/exams", f"{id_hash('1.2.1')}.cad-sr.dcm")

    def report_after(inputs, **options):
        run_batch(inputs, "out", **options)
        assert list(Path("out").glob("[!.]*/*.dcm")) in ([report], [])
        return pydicom.dcmread(report) if report.exists() else None

    first = report_after(paths[:2], dicom_objects=["cad-sr"])
    shutil.move("in", "moved")
    assert report_after([f"moved/{path.name}" for path in paths[:2]]) == first
    assert report_after("moved") is None
    (replaced,) = report_after("moved", dicom_objects=["cad-sr"]).PredecessorDocumentsSequence
    assert (
        replaced.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    )
