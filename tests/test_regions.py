import json
import os
import shutil
from pathlib import Path

import pytest
from samples import save, write_csv
from tiny_exams import CANCER, CLEAN, cells, pixels, read_greys, view

from cad import run_batch
from cad.batch.discovery import Input, InputFinder
from cad.files import make_folder
from cad.images.phantom import make_phantom

BOX_COLUMNS = ("image", "x0", "y0", "x1", "y1")


@pytest.fixture
def greys(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    read_greys(monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("regions", ["out", "out/IM1.png.json"])
def test_another_images_result_is_never_taken(regions, cad):
    save(make_phantom(0, height=512).pixels, Path("scans/IM1.png"))
    cad("detect", "scans/IM1.png", "-o", "out", "--min-confidence", 1)
    shutil.move("scans", "moved")
    save(make_phantom(1, height=512).pixels, Path("scans/IM1.png"))
    (other,) = cad("classify", "scans/IM1.png", "--regions", regions, "--json").results
    assert (other["status"], other["assessment"]) == ("failed", None)
    assert "another image" in other["reason"]
    renamed = Path("moved/IM1.png").rename("b.png")
    assert cad("classify", renamed, "--regions", regions, "--json").results[0]["status"] == "analysed"


def test_a_result_without_a_hash_is_matched_by_name_with_a_warning(greys):
    run_batch(view("a.dcm"), "out")
    old = json.loads(Path("out/a.dcm.json").read_text())
    del old["sha256"]
    (warning,) = run_batch("a.dcm", "next", stage="classify", regions=save(json.dumps(old), Path("old.json"))).warnings
    assert "matched by name" in warning


def test_rows_that_match_nothing_are_counted(greys, cad):
    view("in/a.dcm")
    rows = [BOX_COLUMNS, *((name, 1, 1, 9, 9) for name in ("a.dcm", "typo.dcm", "typo.dcm"))]
    call = cad("segment", "in", "--regions", write_csv(Path("boxes.csv"), rows))
    assert "2 of its rows match no input, and were not used: typo.dcm" in call.err


def test_an_image_without_a_region_keeps_its_result_or_else_counts_against_its_exam(greys):
    view("in/a.dcm", CLEAN)
    view("in/b.dcm", CANCER, position="MLO")
    boxes = write_csv(Path("boxes.csv"), [BOX_COLUMNS, ("a.dcm", 1, 1, 9, 9)])
    run_batch("in", "out", stage="classify", regions=boxes)
    assert cells("exams", "assessment", "complete") == [("indeterminate", "false")]
    run_batch("in", "out")
    run_batch("in", "out", stage="classify", regions=boxes)
    assert cells("files", "assessment") == [("normal",), ("malignant",)]


def test_a_link_loop_fails_alone(greys):
    view("in/a.dcm")
    Path("in/loop.dcm").symlink_to("loop.dcm")
    boxes = write_csv(Path("boxes.csv"), [BOX_COLUMNS, ("in/a.dcm", 1, 1, 9, 9), ("in/loop.dcm/x", 1, 1, 9, 9)])
    run_batch("in", "out", stage="segment", regions=boxes)
    assert cells("files", "status") == [("analysed",), ("failed",)]


def test_matching_repeated_names_looks_at_each_input_a_fixed_number_of_times():
    looks = []

    class Watched(Input):
        @property
        def path(self):
            looks.append(self)
            return self[0]

    inputs = [Watched(f"/absent/{number}/IM1", "", False, f"/absent/{number}/IM1") for number in range(500)]
    finder = InputFinder(Path("boxes.csv"), inputs)
    assert [finder.find(f"{number}/IM1", []) for number in range(500)] == [[given] for given in inputs]
    assert len(looks) <= 2 * len(inputs)


@pytest.mark.slow
def test_folders_may_be_a_thousand_deep(greys):
    deepest = Path("in", *"d" * 1100)
    make_folder(deepest)
    path = save(pixels(CANCER), deepest / "a.png")
    try:
        assert run_batch("in", "out").succeeded
        assert len(list(Path("out").glob("a.png*.json"))) == 1
    finally:
        # pytest's own cleaning would call itself for each level.
        path.unlink()
        os.removedirs(deepest)
