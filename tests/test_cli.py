import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from samples import read_csv, save, write_csv

from cad.files import SHIPPED_CONFIGS


def timeless(results):
    return [result | {"made": None} for result in results]


@pytest.mark.slow
def test_run_writes_the_result_an_overlay_and_masks(cad, scan, phantom, tmp_path):
    call = cad("run", scan, "-o", "out")
    result = json.loads((tmp_path / "out/scan.dcm.json").read_text())
    assert call.status == 0
    assert result["assessment"] in call.out
    assert (
        result["image"].items()
        >= {"width": 1152, "height": 1536, "side": "L", "view": "CC", "pixel_mm": 0.1497}.items()
    )
    mask = cv2.imread("out/scan.dcm.mask-1.png", cv2.IMREAD_GRAYSCALE)
    x, y = (int(value) for value in phantom.box.centre)
    assert mask.shape == (1536, 1152)
    assert mask[y, x] == 255
    assert np.ptp(cv2.imread("out/scan.dcm.overlay.png"), axis=2).max() > 100


@pytest.mark.slow
def test_format_picks_the_outputs(cad, scan, tmp_path):
    cad("run", scan, "-o", "out", "--format", "overlay", "--format", "csv")
    written = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert written == {"scan.dcm.overlay.png", "exams.csv", "findings.csv", "files.csv", "breasts.csv"}


@pytest.mark.slow
def test_the_demo_says_that_it_is_synthetic(cad):
    (result,) = cad("demo", "--json").results
    assert "synthetic" in result["warnings"][0]
    assert result["findings"]


@pytest.mark.slow
@pytest.mark.parametrize("regions", ["out", "out/scan.dcm.json", "lines.jsonl"])
def test_the_stages_chain_through_their_results(regions, cad, scan, tmp_path):
    expected = cad("run", "scan.dcm", "--json", "-o", "whole").results
    save(cad("detect", "scan.dcm", "--json", "-o", "out").out, tmp_path / "lines.jsonl")
    save(cad("segment", "scan.dcm", "--regions", regions, "--json", "-o", "out").out, tmp_path / "lines.jsonl")
    assert timeless(cad("classify", "scan.dcm", "--regions", regions, "--json").results) == timeless(expected)


@pytest.mark.slow
def test_regions_from_a_table_go_to_their_own_image(cad, phantom, tmp_path):
    for folder in "abc":
        save(phantom.pixels, tmp_path / f"set/{folder}/1.png")
    rows = [("image", "x0", "y0", "x1", "y1"), ("a/1.png", 241.5, 526, 376, 640), ("b\\1.png", 100, 700, 150, 760)]
    call = cad("segment", "set", "--regions", write_csv(tmp_path / "set/boxes.csv", rows), "--json", "-j", 1)
    a, b, _, c = call.results
    assert [one["findings"][0]["box"] for one in (a, b)] == [[241.5, 526, 376, 640], [100, 700, 150, 760]]
    assert (call.status, c["status"], c["assessment"]) == (0, "skipped", None)


def test_a_name_that_fits_two_inputs_is_refused(cad, phantom, tmp_path):
    for folder in "ab":
        save(phantom.pixels, tmp_path / f"set/{folder}/1.png")
    table = write_csv(tmp_path / "boxes.csv", [("image", "x0", "y0", "x1", "y1"), ("1.png", 1, 2, 30, 40)])
    cad("segment", "set", "--regions", table).assert_one_line_error(1, "fits 2")


def test_an_image_that_detection_skipped_stays_skipped(cad, tmp_path):
    save(np.random.default_rng(0).integers(0, 256, (600, 400), dtype=np.uint8), tmp_path / "noise.png")
    detected = cad("detect", "noise.png", "-o", "out", "--json").results
    assert detected[0]["status"] == "skipped"
    assert timeless(cad("segment", "noise.png", "--regions", "out", "--json").results) == timeless(detected)


def test_an_earlier_failure_does_not_become_normal(cad, scan, tmp_path):
    whole = scan.read_bytes()
    scan.write_bytes(whole[:2000])
    cad("detect", scan, "-o", "out")
    scan.write_bytes(whole)
    assert cad("classify", scan, "--regions", "out", "--json").results[0]["status"] == "failed"


@pytest.mark.parametrize(
    ("content", "word"), [(None, "no such file"), (b"", "empty"), (b"hello", "not a DICOM"), (100_000, "truncated")]
)
@pytest.mark.parametrize("command", ["run", "inspect"])
def test_a_bad_file_gets_one_line(command, content, word, cad, scan, tmp_path):
    if content is not None:
        save(scan.read_bytes()[:content] if isinstance(content, int) else content, tmp_path / "bad.dcm")
    cad(command, "bad.dcm").assert_one_line_error(1, "bad.dcm", word)


@pytest.mark.parametrize(
    ("arguments", "status", "word"),
    [
        (["segment"], 2, "cad run"),
        (["classify", "--crop", "--box", "1,2,3,4"], 2, "one of"),
        (["segment", "--box", "1,2,3"], 2, "four numbers"),
        (["segment", "--box", "1,2,nan,4"], 2, "four numbers"),
        (["segment", "--box", "50,50,10,90"], 2, "empty"),
        (["segment", "--box", "5000,50,5100,90"], 1, "outside"),
        (["segment", "--box", "0.2,0.3,0.4,0.5"], 1, "pixels"),
        (["segment", "--regions", "absent.csv"], 1, "absent.csv"),
        (["run", "--min-confidence", "3"], 2, "between 0 and 1"),
        (["run", "--jobs", "0"], 2, "at least 1"),
        (["run", "--weights", "absent"], 2, "absent"),
        (["run", "--weights", "."], 2, "holds none"),
        (["run", "-o", "scan.dcm"], 1, "scan.dcm"),
    ],
)
def test_a_bad_call_gets_one_line(arguments, status, word, cad, scan):
    cad(*arguments, scan).assert_one_line_error(status, word)


@pytest.mark.parametrize(
    ("text", "word"), [("fusion: {iou: 1}", "fusion.iou"), ("views: [original]", "two or more"), ("a: [", "YAML")]
)
def test_a_bad_config_gets_one_line(text, word, cad, scan, tmp_path):
    cad("run", scan, "--config", save(text, tmp_path / "mine.yaml")).assert_one_line_error(2, "mine.yaml", word)


def test_the_fusions_thresholds_come_from_the_config(cad, scan, tmp_path):
    strict = save("fusion: {model1_iou: 1, model2_iou: 1}", tmp_path / "strict.yaml")
    assert cad("detect", scan, "--config", strict, "--json").results[0]["findings"] == []


def test_inspect_explains_and_writes_the_displayed_image(cad, scan, phantom):
    assert "LINEAR window" in cad("inspect", scan, "--png", "shown.png").out
    assert np.array_equal(cv2.imread("shown.png", cv2.IMREAD_GRAYSCALE), phantom.pixels)
    assert cad("inspect", scan, "--json").results[0]["why"]["pixel_mm"] == "ImagerPixelSpacing"
    cad("inspect", "shown.png", "--png", "shown.png").assert_one_line_error(2, "overwrite")


@pytest.mark.slow
def test_no_output_names_the_patient(cad, phantom, tmp_path):
    dataset = phantom.to_dicom()
    dataset.PatientName, dataset.PatientID, dataset.PatientBirthDate = "Hidden^Name", "ID4711", "19540302"
    path = save(dataset, tmp_path / "in/scan.dcm")
    calls = [cad("run", "in", "-o", "out"), cad("inspect", path), cad("inspect", path, "--json")]
    written = b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    everything = written + "".join(call.out + call.err for call in calls).encode()
    assert len(read_csv(tmp_path / "out/files.csv")) == 1
    for secret in ("Hidden", "ID4711", "19540302", dataset.StudyInstanceUID):
        assert secret.encode() not in everything


WATCHED = """
import atexit, sys
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print("NETWORK", arguments, file=sys.stderr)
        raise PermissionError
sys.addaudithook(forbid)
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
"""


def watched(code, *arguments):
    done = subprocess.run([sys.executable, "-c", WATCHED + code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_help_imports_nothing_heavy():
    assert not {"numpy", "cv2", "pydantic", "onnxruntime"} & watched("import cad.__main__", "--help")


@pytest.mark.slow
def test_a_run_needs_neither_torch_nor_the_network(scan, tmp_path):
    seen = watched("import cad.__main__", "run", scan, "-o", tmp_path)
    assert "onnxruntime" in seen
    assert not {"torch", "matplotlib", "NETWORK"} & seen


@pytest.mark.slow
def test_the_training_libraries_do_not_call_home():
    pytest.importorskip("timm")
    seen = watched("import cad.training.detect")
    assert "ultralytics" in seen
    assert "NETWORK" not in seen


def test_the_shipped_schema_is_that_of_the_types(cad):
    assert cad("schema").out == (SHIPPED_CONFIGS / "result.schema.json").read_text()
