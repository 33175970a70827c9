import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest
from samples import save
from tiny_exams import (
    CANCER,
    CLEAN,
    DOUBTFUL,
    UNUSABLE,
    VIEWS,
    GreyReader,
    assert_outputs_agree,
    cells,
    four_views,
    page_exams,
    pixels,
    read_greys,
    table,
    view,
)

from cad import CadError, read_results, run_batch
from cad.batch.plan import Plan
from cad.batch.session import Session
from cad.files import file_sha256
from cad.images.phantom import make_phantom
from cad.store.moves import Moves
from cad.store.writer import Writer

RELEASE_0_3 = "5ae1d7b"


@pytest.fixture(autouse=True)
def grey_reader(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    read_greys(monkeypatch)


def assessments():
    return dict(cells("files", "image", "assessment"))


def test_a_result_says_when_it_was_made_and_of_which_bytes():
    before = datetime.now(UTC).replace(microsecond=0)
    path = view("a.dcm", Manufacturer="Acme")
    run_batch(path, "out")
    result = json.loads(Path("out/a.dcm.json").read_text())
    assert (result["sha256"], result["maker"]) == (file_sha256(path), "Acme")
    assert before <= datetime.fromisoformat(result["made"]) <= datetime.now(UTC)


def test_a_file_replaced_during_a_run_does_not_keep_the_old_result(monkeypatch):
    path = view("a.dcm")
    clean = file_sha256(path)
    with monkeypatch.context() as patch:
        patch.setattr(GreyReader, "after_reading", lambda: view(path, CANCER))
        run_batch(path, "out")
    assert cells("files", "assessment", "sha256") == [("normal", clean)]
    assert run_batch(path, "out").resumed == 0
    assert cells("files", "assessment", "sha256") == [("malignant", file_sha256(path))]


@pytest.mark.parametrize("inputs", ["in", "in/deep/L-CC.dcm"])
@pytest.mark.parametrize("formats", [None, ["json"], ["csv"], ["overlay"]])
def test_a_rerun_with_other_options_shows_everywhere(inputs, formats):
    four_views("in/deep", greys=(DOUBTFUL,) * 4)
    run_batch("in", "out")
    run_batch(inputs, "out", formats=formats, min_confidence=0.3)
    assert json.loads(Path("out/deep/L-CC.dcm.json").read_text())["assessment"] == "malignant"
    assert cells("exams", "assessment") == [("malignant",)]
    assert_outputs_agree()


def test_runs_add_up_and_a_namesake_spares_a_file_that_has_moved():
    view("X/IM1", CANCER, study=1)
    run_batch("X", "out")
    shutil.move("X", "elsewhere")
    view("Y/IM1", CLEAN, study=2)
    run_batch("Y", "out")
    assert assessments() == {"X/IM1": "malignant", "Y/IM1": "normal"}
    assert json.loads(Path("out/IM1.json").read_text())["source"] == "X/IM1"
    assert run_batch("elsewhere", "out").resumed == 1
    assert assessments() == {"elsewhere/IM1": "malignant", "Y/IM1": "normal"}
    assert_outputs_agree()


def test_the_same_path_from_two_folders_is_two_exams(monkeypatch, tmp_path):
    for folder, grey in (("X", CANCER), ("Y", CLEAN)):
        save(pixels(grey), tmp_path / folder / "a.png")
        monkeypatch.chdir(tmp_path / folder)
        run_batch("a.png", tmp_path / "out")
    assert cells("exams", "assessment", folder=tmp_path / "out") == [("malignant",), ("normal",)]


def test_a_renamed_input_takes_its_result_and_outputs_along():
    view("in/old/a.dcm", CANCER)
    save(view("in/old/cut.dcm", side="R").read_bytes()[:-1000], Path("in/old/cut.dcm"))
    run_batch("in", "out")
    Path("in/old").rename("in/new")
    assert run_batch("in", "out").resumed == 1
    assert assessments() == {"in/new/a.dcm": "malignant", "in/new/cut.dcm": ""}
    assert not Path("out/old").exists()
    assert Path("out/new/a.dcm.mask-1.png").exists()
    assert_outputs_agree()


def test_a_path_that_names_no_file_costs_no_result_and_is_soon_forgotten():
    path = view("a.dcm", CANCER)
    run_batch([path, "typo.dcm"], "out")
    assert assessments() == {"a.dcm": "malignant", "typo.dcm": ""}
    path.unlink()
    assert not run_batch(path, "out").succeeded
    assert assessments() == {"a.dcm": "malignant"}


def test_a_second_writer_is_refused_and_a_reader_is_not(cad):
    four_views("in")
    with Session(Plan.of("out"), keep_warm=True) as session, read_results("out") as results:
        revision = results.revision
        (key,) = session.analyse(["in"]).exams
        cad("run", "in", "-o", "out").assert_one_line_error(1, "another run")
        assert results.exam(key).assessment == "normal"
        assert results.revision != revision
    assert_outputs_agree()
    assert cad("run", "in", "-o", "out").status == 0


def test_a_session_names_outputs_from_a_root_and_examines_without_storing():
    with Session(Plan.of("out"), keep_warm=True) as session:
        assert session.examine(view("a.dcm", CANCER)).assessment == "malignant"
        session.analyse([view("in/1/b.dcm")], root=Path("in"))
    assert [str(path) for path in Path("out").rglob("*.json")] == ["out/1/b.dcm.json"]
    assert_outputs_agree()


def test_after_ctrl_c_the_tables_are_there_and_half_an_exam_is_not_normal():
    four_views("in/1", 1)
    four_views("in/2", 2, (CLEAN, CLEAN, CANCER, CANCER))
    four_views("in/3", 3)

    def interrupt(result, summary):
        if result.source == "in/2/L-MLO.dcm":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch("in", "out", on_result=interrupt)
    assert cells("exams", "assessment", "complete") == [("normal", "true"), ("indeterminate", "false")]
    assert_outputs_agree()
    assert run_batch("in", "out").resumed == 6
    assert cells("exams", "assessment") == [("normal",), ("malignant",), ("normal",)]


def test_a_users_own_table_in_the_output_folder_is_left_alone():
    mine = save("mine", Path("out/files.csv"))
    for grey in (CLEAN, CANCER):
        run_batch(view("a.dcm", grey), "out", formats=["json"])
    assert mine.read_text() == "mine"


def test_a_damaged_or_newer_store_gets_one_line(cad):
    run_batch(view("a.dcm"), "out")
    store = Path("out/.cad/store.sqlite")
    connection = sqlite3.connect(store)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    cad("run", "a.dcm", "-o", "out").assert_one_line_error(1, "newer release")
    store.write_bytes(b"litter" * 1000)
    cad("run", "a.dcm", "-o", "out").assert_one_line_error(1, "store.sqlite")
    with pytest.raises(CadError, match="not a folder of results"):
        read_results(".")


def run_until_killed(step, *arguments, **options):
    """In a copy of this process, which ends without any cleaning up at that change to the store or the folder."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    steps = count()

    def fatal(function):
        return lambda *given: (function(*given), next(steps) == step and os._exit(0))[0]

    Writer._execute, Moves._make = fatal(Writer._execute), fatal(Moves._make)
    try:
        run_batch(*arguments, **options)
        os._exit(0)
    finally:
        os._exit(1)


def assert_nothing_contradicts():
    """A kill may leave the tables and the page unwritten or short of the newest files, but never wrong."""
    shown = cells("files", "image", "assessment") if Path("out/files.csv").exists() else []
    if Path("out/report.html").exists():
        shown += [(one["source"], one["assessment"] or "") for exam in page_exams("out") for one in exam["images"]]
    results = [json.loads(path.read_text()) for path in Path("out").glob("[!.]*/*.json")]
    for result in results:
        said = {assessment for source, assessment in shown if source == result["source"]}
        assert said <= {result["assessment"] or ""}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_after_any_runs_edits_renames_and_kills_all_outputs_agree(seed):
    chance, numbers = random.Random(seed), count()

    def any_path():
        return Path("in", chance.choice("XY"), chance.choice(["IM1", "IM2", "a.dcm", "b.dcm"]))

    def write(path):
        grey = chance.choice([CLEAN, DOUBTFUL, CANCER, UNUSABLE])
        view(path, grey, chance.randrange(3), *chance.choice(VIEWS), next(numbers))

    for folder in "XY":
        write(Path("in", folder, "IM1"))
    run_batch("in", "out")
    for _ in range(25):
        present = sorted(Path("in").glob("*/*"))
        path, other = chance.choice(present), any_path()
        options = {
            "formats": chance.choice([None, ["json"], ["csv"], ["masks"]]),
            "min_confidence": chance.choice([None, 0.3]),
            "identifiers": chance.random() < 0.1,
        }
        inputs = chance.choice([path, path.parent, "in"])
        match chance.choice(["write", "damage", "rename", "swap", "copy", "run", "run", "kill", "kill"]):
            case "write":
                write(other)
            case "damage":
                path.write_bytes(path.read_bytes()[: chance.choice([0, 700])])
            case "rename":
                path.replace(other)
            case "swap" if other.exists():
                first, second = path.read_bytes(), other.read_bytes()
                save(first, other), save(second, path)
            case "copy":
                save(path.read_bytes(), other)
            case "run":
                run_batch(inputs, "out", **options)
                assert_outputs_agree()
            case "kill":
                run_until_killed(chance.randrange(90), inputs, "out", **options)
                assert_nothing_contradicts()

    run_batch("in", "out")
    run_batch("in", "fresh")
    assert_outputs_agree()
    fresh = {row for row in cells("files", "image", "assessment", "sha256", folder="fresh") if row[1]}
    assert fresh == {row for row in cells("files", "image", "assessment", "sha256") if row[1] and Path(row[0]).exists()}


@pytest.mark.slow
def test_a_folder_that_release_0_3_wrote_opens_whole(tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE_0_3], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip("the project's history is not here")
    with tarfile.open(save(archive.stdout, tmp_path / "release.tar")) as packed:
        packed.extractall("release", filter="data")

    for name, seed, side in (("X/a/IM1", 0, "L"), ("X/a/cut.dcm", 1, "R"), ("Y/b.dcm", 2, "L")):
        dataset = make_phantom(seed, height=512).to_dicom()
        dataset.StudyInstanceUID, dataset.ImageLaterality = f"1.2.{ord(name[0])}", side
        save(dataset, Path(name))
    save(Path("X/a/cut.dcm").read_bytes()[:5000], Path("X/a/cut.dcm"))
    save("litter", Path("X/notes.txt"))
    script = "import cad; cad.run_batch('Y/b.dcm', 'out'); cad.run_batch('X', 'out', jobs=1)"
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(tmp_path / "release")}, check=True
    )
    written = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    old = [json.loads(content) for path, content in written.items() if path.suffix == ".json"]
    shutil.move("X", "moved")

    with read_results("out") as results:
        opened = {result.source: result for result in results.images()}
        assert [[(one.side, one.complete) for one in exam.breasts] for exam in results] == [
            [("L", True)],
            [("L", True), ("R", False)],
        ]
    assert set(opened) == {"Y/b.dcm", "X/a/IM1", "X/a/cut.dcm", "X/notes.txt"}
    assert opened["X/a/IM1"].sha256 == file_sha256(Path("moved/a/IM1"))
    for fields in old:
        result = opened[fields["source"]]
        assert (result.assessment, result.malignancy) == (fields["assessment"], fields["malignancy"])
        assert [list(one.box) for one in result.findings] == [one["box"] for one in fields["findings"]]

    run_batch(view("new.dcm"), "out")
    assert len(table("files")) == 5
    assert all(path.read_bytes() == content for path, content in written.items() if path.suffix in (".json", ".png"))
    shown = [image["pictures"] for exam in page_exams("out") for image in exam["images"] if image["assessment"]]
    assert [Path("out", pictures["whole"]).is_file() for pictures in shown] == [True] * 3

    run_batch(["Y/b.dcm", "moved/a/IM1"], "out")
    assert set(assessments()) == {"Y/b.dcm", "moved/a/IM1", "X/a/cut.dcm", "X/notes.txt", "new.dcm"}
    assert not Path("out/a/IM1.json").exists()
    assert not Path("out/b.dcm.report.html").exists()
