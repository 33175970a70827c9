"""`cad evaluate --outcomes`, `cad compare` and `cad calibrate`, on results that are made by hand."""

import json
import shutil

import numpy as np
import pytest
from openpyxl import Workbook
from samples import read_csv, write_csv

from cad import Pipeline
from cad.errors import CadError
from cad.evaluation.subjects import Call, Level
from cad.files import SHIPPED_WEIGHTS
from cad.findings import ImageInfo, ModelInfo, Result, Scale, Status, Unread
from cad.store.identity import Identity, id_hash
from cad.store.writer import Writer
from cad.validation.matching import match
from cad.validation.outcomes import subjects_of
from cad.validation.scores import read_scores
from cad.validation.sheet import read_sheet
from cad.verdict import assessment_at

SCALE, MODEL = Scale(0.02, 0.3, 0.6), ModelInfo("default", "0" * 64)
# For each exam, the scores of the left and the right breast. None is an image that failed.
SCORES = [(0.9, 0.1), (0.2, 0.1), (0.1, 0.4), (0.1, 0.05), (0.15, None), (0.5, 0.7)]
OUTCOMES = [1, 1, 0, 0, 0, 1]


def image(source, score, side=None, view=None, model=MODEL, **fields):
    if score is None:
        return Result(source, Status.FAILED, "damaged", unread=Unread(side=side, view=view), model=model, **fields)
    assessment, info = assessment_at(score, SCALE, False), ImageInfo(9, 9, side, view)
    return Result(source, Status.ANALYSED, None, (), info, None, assessment, score, model=model, scale=SCALE, **fields)


def write_results(folder, scores=SCORES, **fields):
    """Exam n has the name `exam-n`, the study UID `1.2.n` and the accession number `00n7`."""
    results, identities = [], {}
    for number, pair in enumerate(scores):
        for side, score in zip("LR", pair, strict=True):
            source = f"archive/{number}/{side}.dcm"
            result = image(source, score, side, "CC", exam=f"exam-{number}", maker="AB"[number % 2], **fields)
            results.append(Result(**vars(result) | {"study": id_hash(f"1.2.{number}")}))
            header = {"patient_id": f"secret-{number}", "accession_number": f"00{number}7"}
            identities[source] = Identity.of(header, {}, keep_clear=False)
    with Writer(folder) as writer:
        writer.add_results(results, identities)
    return folder


@pytest.fixture
def results(tmp_path):
    return write_results(tmp_path / "results")


def sheet_of(tmp_path, outcomes=OUTCOMES, **columns):
    rows = zip((f"exam-{number}" for number in range(len(outcomes))), outcomes, *columns.values(), strict=True)
    return write_csv(tmp_path / "sheet.csv", [("exam", "cancer", *columns), *rows])


def matched(results, rows):
    return match(read_sheet(write_csv(results.parent / "sheet.csv", rows)), read_scores(results)[0])


def outcomes_of(matching, level):
    return {one.title: one.is_cancer for one in subjects_of(matching)[0][level]}


@pytest.mark.parametrize(
    ("column", "name"),
    [
        ("exam", "exam-{}"),
        ("Exam", "EXAM-{}"),
        ("Accession Number", "00{}7"),
        ("AccessionNumber", "{}7"),
        ("accession", "{}7.0"),
        ("StudyInstanceUID", "1.2.{}"),
        ("patient_id", "secret-{}"),
    ],
)
def test_rows_are_matched_by_any_key(results, column, name):
    rows = [(column, "outcome"), (name.format(1), "Yes"), (name.format(2), "benign"), (name.format(9), "1.0")]
    matching = matched(results, rows)
    assert outcomes_of(matching, Level.EXAM) == {"exam-1": True, "exam-2": False}
    assert outcomes_of(matching, Level.BREAST) == {}
    notes = " ".join(matching.notes())
    assert "without a partner are left out: 1, 1 of them with cancer (line 4)" in notes
    assert "without a row are left out: 4 (exam-0, exam-3" in notes
    assert ("leading zeros" in notes) == name.startswith("{}7")
    assert "secret" not in f"{notes} {matching.named_rows()}"


@pytest.mark.parametrize("name", ["archive/0/{}.dcm", "0\\{}.dcm", "0/{}", "D:\\old\\archive\\0\\{}.dcm"])
def test_images_are_matched_by_the_end_of_their_paths(results, name):
    matching = matched(results, [("image", "label"), (name.format("L"), 1), (name.format("R"), 0), ("L.dcm", 0)])
    assert outcomes_of(matching, Level.BREAST) == {"exam-0 L": True, "exam-0 R": False}
    assert outcomes_of(matching, Level.EXAM) == {"exam-0": True}
    assert "more than one image" in " ".join(matching.notes())


def test_a_number_is_matched_only_if_one_exam_fits(tmp_path):
    with Writer(tmp_path / "results") as writer:
        writer.add_results(image(f"{name}.png", 0.1, exam=name) for name in ("012", "0012", "034", "005678"))
    rows = [("exam", "cancer"), ("12", 1), ("034", 0), ("34", 1), ("5,678", 1)]
    matching = matched(tmp_path / "results", rows)
    assert outcomes_of(matching, Level.EXAM) == {"034": False, "005678": True}
    assert "more than one exam, perhaps since they lost their leading zeros: 1 (line 2)" in " ".join(matching.notes())


def test_an_outcome_decides_only_what_it_covers(tmp_path):
    results = write_results(tmp_path / "results", [(0.1, 0.1)] * 12)
    rows = [("exam-0", "left", 1), ("exam-1", "", 1), ("exam-2", "R", 0), ("exam-3", "both", 1)]
    rows += [("exam-4", "L", 1), ("exam-4", "L", 0), ("exam-4", "R", 0), *((f"exam-{n}", "", 0) for n in range(5, 12))]
    matching = matched(results, [("exam", "side", "cancer"), *rows])
    exams, breasts = outcomes_of(matching, Level.EXAM), outcomes_of(matching, Level.BREAST)
    assert [name for name in exams if exams[name]] == ["exam-0", "exam-1", "exam-3", "exam-4"]
    assert [name for name in breasts if breasts[name]] == ["exam-0 L", "exam-3 L", "exam-3 R", "exam-4 L"]
    assert ("exam-2" in exams, len(exams), len(breasts)) == (False, 11, 20)
    assert not {"exam-0 R", "exam-1 L", "exam-1 R", "exam-2 L"} & set(breasts)


def test_a_sheet_joins_pictures_to_breasts_but_to_no_misleading_exams(tmp_path):
    rows = [
        ("a.png", 1, "L", 1),
        ("b.png", 1, "L", 1),
        ("c.png", 2, "L", 0),
        ("d.png", 2, "R", 0),
        ("e.png", 2, "R", 0),
    ]
    with Writer(tmp_path / "results") as writer:
        writer.add_results(image(row[0], score) for row, score in zip(rows, (0.4, 0.4, 0.1, 0.2, None), strict=True))
    subjects, notes = subjects_of(matched(tmp_path / "results", [("image", "patient", "side", "label"), *rows]))
    assert [one.call for one in subjects[Level.BREAST]] == [Call.INDETERMINATE, Call.CLEARED, Call.NOT_READ]
    assert (len(subjects[Level.IMAGE]), subjects[Level.EXAM]) == (5, [])
    assert "no exam figures" in " ".join(notes)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([("accession", "cancer"), ("1.23457E+11", 1)], ("no row matches", "rounded")),
        ([("exam", "cancer"), ("exam-0", "maybe")], ("line 2", "maybe")),
        ([("exam", "side", "cancer"), ("exam-0", "top", 1)], ("line 2", "top")),
        ([("exam", "result"), ("exam-0", 1)], ("--label",)),
        ([("number", "cancer"), ("exam-0", 1)], ("one of the columns",)),
    ],
)
def test_a_sheet_that_cannot_be_used_gets_one_line(cad, results, tmp_path, rows, words):
    call = cad("evaluate", results, "--outcomes", write_csv(tmp_path / "sheet.csv", rows))
    call.assert_one_line_error(1, *words)


def test_wrong_calls(cad, results, tmp_path):
    sheet = sheet_of(tmp_path)
    cad("evaluate", results).assert_one_line_error(2, "--outcomes")
    cad("evaluate", results, "--outcomes", sheet, "-o", results).assert_one_line_error(2, "holds results")
    cad("evaluate", results, "--outcomes", sheet, "--by", "age").assert_one_line_error(2, "age", "maker")
    cad("compare", results, "reader", "--outcomes", sheet).assert_one_line_error(2, "reader", "no column")
    cad("calibrate", results, "-o", "site").assert_one_line_error(2, "--recall-rate")
    cad("calibrate", results, "-o", "site", "--recall-rate", 10).assert_one_line_error(2, "between 0 and 1")


@pytest.mark.slow
def test_evaluate_takes_a_workbook_and_writes_its_folder(cad, results, tmp_path):
    book = Workbook()
    for row in [("Outcomes of 2024",), ("Accession No", "Cancer", "Unit")]:
        book.active.append(row)
    for number, outcome in enumerate(OUTCOMES):
        book.active.append((10 * number + 7, bool(outcome), "<b>north</b>"))
    book.save(tmp_path / "sheet.xlsx")
    call = cad("evaluate", results, "--outcomes", "sheet.xlsx", "--by", "maker", "--by", "unit", "-o", "out", "--json")
    sections = json.loads(call.out)["datasets"]["results"]["sections"]
    exams = sections["malignancy per exam"]
    assert exams["counts"] == {"exams": 6, "malignant": 3, "not read in full": 1}
    # Cancers score 0.9, 0.7 and 0.2. The others score 0.4 and 0.1, and the unread one ranks above all.
    assert (exams["figures"]["AUC"]["value"], exams["figures"]["recall rate"]["value"]) == (0.555556, 0.666667)
    assert sections["malignancy per exam, maker = B"]["counts"] == {"exams": 3, "malignant": 2}
    assert "indeterminate counts as recalled" in call.err

    calls = [row["call"] for row in read_csv(tmp_path / "out/predictions.csv")]
    assert calls == ["malignant", "cleared", "indeterminate", "cleared", "not read", "malignant"]
    x, y = np.array([(row["x"], row["y"]) for row in read_csv(tmp_path / "out/roc.csv")], float).T
    assert np.trapezoid(y, x) == pytest.approx(5 / 9)
    page = (tmp_path / "out/report.html").read_text()
    missed, false_alarms = page.split("Missed cancers")[1].split("False alarms")
    assert [number for number in range(6) if f"exam-{number}" in missed] == [1]
    assert [number for number in range(6) if f"exam-{number}" in false_alarms] == [2, 4]
    assert "<b>" not in page
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "out").iterdir())


@pytest.mark.slow
def test_compare_takes_results_evaluations_and_columns(cad, results, tmp_path):
    better = write_results(tmp_path / "better", [SCORES[0], (0.95, 0.1), *SCORES[2:4], (0.15, 0.1), SCORES[5]])
    sheet = sheet_of(tmp_path, birads=[5, 0, 3, 1, "", "4a"])

    def auc(*arguments):
        report = json.loads(cad("compare", *arguments, "--json").out)
        return [section["figures"]["AUC"]["value"] for section in report["sections"].values()]

    assert auc(results, better, "--outcomes", sheet) == [0.555556, 1, 0.444444]
    changes = read_csv(tmp_path / "cad-comparison/changes.csv")
    assert {(row["name"], row["favours"]) for row in changes[:2]} == {("exam-1", "B"), ("exam-4", "B")}
    assert len({row["curve"] for row in read_csv(tmp_path / "cad-comparison/roc.csv")}) == 2
    assert auc("birads", results, "--outcomes", sheet) == [1, 0.833333, -0.166667]
    cad("evaluate", results, "--outcomes", sheet, "-o", "first")
    assert auc("first", "birads", "--outcomes", sheet) == [0.833333, 1, 0.166667]
    assert auc("first", "first") == [0.555556, 0.555556, 0]
    sheet_of(tmp_path, [0, *OUTCOMES[1:]])
    cad("compare", "first", better, "--outcomes", sheet).assert_one_line_error(1, "disagree", "exam-0")


@pytest.fixture
def sample(tmp_path, pipeline):
    scores = [(number / 100, 0.0) for number in range(50)]
    return write_results(tmp_path / "sample", scores, model=pipeline.model)


@pytest.mark.slow
def test_calibrate_sets_a_recall_rate_that_weights_takes(cad, sample, tmp_path, phantom):
    cad("calibrate", sample, "--recall-rate", 0.05, "-o", "site").assert_one_line_error(1, "too small", "100 exams")
    call = cad("calibrate", sample, "--recall-rate", 0.2, "-o", "site")
    assert "not cleared" in call.err
    assert [file.name for file in (tmp_path / "site").iterdir()] == ["site.json"]
    scale = Pipeline(weights="site").run(phantom.pixels).scale
    assert (scale.cleared_below, scale.malignant_from) == (0.395, 0.475)
    with pytest.raises(CadError, match="other weights"):
        Pipeline("paper", "site")


def test_calibrate_from_outcomes(cad, sample, tmp_path):
    sheet = sheet_of(tmp_path, [int(number % 5 == 4) for number in range(50)])
    site = json.loads(cad("calibrate", sample, "--outcomes", sheet, "-o", "site", "--json").out)
    assert (site["cleared_below"], site["malignant_from"]) == (0.04, 0.475)
    call = cad("calibrate", sample, "--outcomes", sheet, "--sensitivity", 0.99, "-o", "site")
    call.assert_one_line_error(1, "too small", "100 cancers")


def test_calibrate_takes_along_the_users_own_models(cad, results, tmp_path):
    cad("calibrate", results, "--recall-rate", 0.5, "-o", "site").assert_one_line_error(2, "other weights", "--weights")
    (tmp_path / "mine").mkdir()
    for ending in ("onnx", "json"):
        shutil.copy(SHIPPED_WEIGHTS / f"classify-paper.{ending}", tmp_path / f"mine/classify.{ending}")
    model = Pipeline(weights="mine").model
    own = write_results(tmp_path / "own", [(number / 20, 0.0) for number in range(10)], model=model)
    assert cad("calibrate", own, "--recall-rate", 0.5, "--weights", "mine", "-o", "site").status == 0
    assert Pipeline(weights="site").model == model
