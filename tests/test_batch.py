import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from samples import read_csv, save

from cad import run_batch
from cad.batch import processes
from cad.files import SHIPPED_WEIGHTS, file_sha256
from cad.images.phantom import make_phantom
from cad.threads import in_order

SMALL = make_phantom(height=512)


def statuses(output):
    return {Path(row["image"]).name: row["status"] for row in read_csv(output / "files.csv")}


@pytest.mark.slow
def test_an_archive_is_mirrored_and_every_file_accounted_for(cad, tmp_path):
    archive, report = tmp_path / "archive", SMALL.to_dicom()
    for name in ("a/1-1.dcm", "b/1-1.dcm", "b/deep/IM0001", "a.dcm"):
        save(SMALL.to_dicom(), archive / name)
    save(SMALL.pixels, archive / "a.png")
    save((archive / "a.dcm").read_bytes()[:5000], archive / "cut.dcm")
    del report[0x00280000:]
    report.SOPClassUID = uid.BasicTextSRStorage
    save(report, archive / "report.dcm")
    for name in ("Thumbs.db", "README.txt", "._a.dcm"):
        save(b"litter", archive / name)
    os.mkfifo(archive / "pipe")
    (archive / "loop").symlink_to(archive)
    before = {path: path.read_bytes() for path in archive.glob("*.*")}

    for _ in range(2):
        call = cad("run", "archive", "-o", "archive/out")
        assert call.status == 1
        assert "11 files: 5 analysed, 5 skipped, 1 failed" in call.out
    assert "5 were done by an earlier run" in call.out
    for name in ("a/1-1.dcm", "b/1-1.dcm", "b/deep/IM0001", "a.dcm", "a.png"):
        assert json.loads((archive / f"out/{name}.json").read_text())["source"] == f"archive/{name}"
    assert len(read_csv(archive / "out/files.csv")) == 11
    assert len({row["image"] for row in read_csv(archive / "out/findings.csv")}) == 5
    assert before == {path: path.read_bytes() for path in before}


@given(st.lists(st.booleans(), max_size=30), st.integers(1, 6))
def test_work_comes_back_in_order_and_little_is_under_way(finishes_at_once, most_ahead):
    started, returned = [], []

    def futures():
        for is_done in finishes_at_once:
            started.append(Future())
            if is_done:
                started[-1].set_result(None)
            yield started[-1]

    for future in in_order(futures(), lambda: most_ahead):
        assert len(started) - len(returned) <= most_ahead
        returned.append(future)
    assert returned == started
    assert len(returned) == len(finishes_at_once)


def test_nothing_analysed_is_no_success(cad, tmp_path):
    save("litter", tmp_path / "in/notes.txt")
    (tmp_path / "empty").mkdir()
    assert cad("run", "in").status == 1
    cad("run", "empty").assert_one_line_error(1, "no files")


@pytest.mark.slow
def test_separate_runs_of_namesakes_do_not_overwrite_each_other(tmp_path):
    paths = [save(SMALL.pixels, tmp_path / f"{folder}/1.png") for folder in "ab"]
    assert [run_batch(path, tmp_path / "out").resumed for path in paths * 2] == [0, 0, 1, 1]
    assert {json.loads(file.read_text())["source"] for file in (tmp_path / "out").glob("*.json")} == set(
        map(str, paths)
    )


@pytest.mark.slow
def test_outputs_beside_the_inputs_are_not_analysed(tmp_path):
    save(SMALL.pixels, tmp_path / "a.png")
    assert [run_batch(tmp_path, tmp_path, jobs=1).statuses["analysed"] for _ in range(2)] == [1, 1]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="elsewhere every file is read again")
def test_only_a_file_that_was_written_to_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("cad.files.SETTLING_SECONDS", 0)
    path, output, hashed = save(SMALL.pixels, tmp_path / "a.bmp"), tmp_path / "out", []
    monkeypatch.setattr("cad.batch.job.file_sha256", lambda path: hashed.append(path) or file_sha256(path))
    assert [run_batch(path, output).resumed for _ in range(2)] == [0, 1]
    assert not hashed

    # One pixel changes, far from where a first look goes, and the size and the date stay.
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [run_batch(path, output).resumed for _ in range(2)] == [0, 1]
    assert hashed == [path]


@pytest.mark.slow
def test_a_file_is_redone_when_its_content_options_weights_or_outputs_change(tmp_path):
    path, output, weights = save(SMALL.pixels, tmp_path / "a.bmp"), tmp_path / "out", tmp_path / "weights"

    def is_redone(**options):
        return [run_batch(path, output, **options).resumed for _ in range(2)] == [0, 1]

    assert is_redone()
    stamp = path.stat()
    save(SMALL.pixels[::-1], path)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert is_redone()
    (output / "a.bmp.overlay.png").unlink()
    assert is_redone()
    weights.mkdir()
    for suffix in (".onnx", ".json"):
        shutil.copy(SHIPPED_WEIGHTS / f"classify-paper{suffix}", weights / f"classify{suffix}")
    assert is_redone(weights=weights)
    assert list(output.glob("*.mask-*"))
    assert is_redone(weights=weights, min_confidence=1)
    assert not list(output.glob("*.mask-*"))


@pytest.mark.slow
@pytest.mark.parametrize("named", ["in", "in/a.dcm"])
def test_another_format_adds_to_the_outputs_of_the_same_analysis(named, tmp_path):
    save(SMALL.to_dicom(), tmp_path / "in/a.dcm")
    output = tmp_path / "out"

    def outputs_after(**options):
        run_batch(tmp_path / named, output, **options)
        return {path for path in output.rglob("*.*") if path.is_file()}

    first = outputs_after()
    assert {path.suffix for path in first} >= {".json", ".png", ".html", ".jpg"}
    assert outputs_after(formats=["json"]) == first
    (added,) = outputs_after(formats=["json"], dicom_objects=["cad-sr"]) - first
    assert (added.parent.name, added.suffixes) == ("exams", [".cad-sr", ".dcm"])
    left = outputs_after(formats=["json"], min_confidence=1)
    assert [path.name for path in left if ".dcm" in path.name and ".cad" not in path.parts] == ["a.dcm.json"]


@pytest.mark.slow
def test_a_file_that_no_longer_reads_loses_its_old_result(tmp_path):
    path = save(SMALL.pixels, tmp_path / "a.png")
    run_batch(path, tmp_path / "out")
    path.write_bytes(b"")
    run_batch(path, tmp_path / "out")
    (result,) = (tmp_path / "out").glob("a.png*")
    assert json.loads(result.read_text())["status"] == "failed"
    assert "the file is empty" in (tmp_path / "out/report.html").read_text()
    assert not list((tmp_path / "out").rglob("*.jpg"))


@pytest.mark.slow
def test_a_crash_costs_only_its_own_file(tmp_path, monkeypatch):
    crashing_reader = """
import os, signal, cad.pipeline
read = cad.pipeline.read_scan
cad.pipeline.read_scan = lambda path: os.kill(os.getpid(), signal.SIGSEGV) if "bomb" in path.name else read(path)
"""
    monkeypatch.setattr(processes, "_START", crashing_reader + processes._START)
    for name in ("a", "bomb", "c", "d"):
        save(SMALL.pixels, tmp_path / f"in/{name}.png")
    run_batch(tmp_path / "in", tmp_path / "out", jobs=1)
    assert statuses(tmp_path / "out") == {
        "a.png": "analysed",
        "bomb.png": "failed",
        "c.png": "analysed",
        "d.png": "analysed",
    }


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_carries_on_after_a_stop(stop, cad, tmp_path):
    for index in range(10):
        save(SMALL.pixels, tmp_path / f"in/{index}.png")
    command = ["run", "in", "-o", "out", "--json"]
    running = subprocess.Popen(
        [sys.executable, "-m", "cad", *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    running.stdout.readline()
    running.send_signal(stop)
    # This returns only when the workers, which share stderr, have ended too.
    assert b"Traceback" not in running.communicate(timeout=60)[1]
    assert running.returncode in (130, -signal.SIGKILL)

    call = cad(*command)
    assert "10 analysed" in call.err
    assert "done by an earlier run" in call.err
    assert not list((tmp_path / "out").rglob("*.partial"))


@pytest.mark.slow
def test_a_full_disk_gets_one_line_and_the_next_run_finishes(cad, scan, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("cad.store.writer.stage", full)
        cad("run", scan, "-o", "out").assert_one_line_error(1, "No space left")
    assert cad("run", scan, "-o", "out").status == 0
    assert json.loads((tmp_path / "out/scan.dcm.json").read_text())["status"] == "analysed"


@pytest.mark.slow
def test_odd_file_names_work_and_stay_text(cad, tmp_path):
    names = ["=1+1.png", "[bold]é (1) :smile:.png", "a\x1b[31m\nb.png", "x" * 250 + ".png", os.fsdecode(b"\xe9.png")]
    for name in names:
        save(SMALL.pixels, tmp_path / name)
    call = cad("detect", *names, "-o", "out")
    assert (call.status, len(list((tmp_path / "out").glob("*.json")))) == (0, 5)
    assert names[1] in call.out
    assert "\x1b" not in call.out
    assert [row["image"] for row in read_csv(tmp_path / "out/files.csv")][:2] == ["'=1+1.png", names[1]]
    assert cad("segment", names[0], "--regions", "out/findings.csv").status == 0
