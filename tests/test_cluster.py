import json
import re
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from samples import read_csv, save

from cad import read_results, run_batch
from cad.images.phantom import make_phantom

pytest.importorskip("distributed", reason="the cluster extra is not installed")


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers on loopback, in a folder of their own. Yields the address and the processes."""
    from distributed import Client

    folder = tmp_path_factory.mktemp("dask")

    def start(*arguments):
        shared = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", "scheduler.json"]
        return subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0"), *(start("worker", "--nthreads", "1", "--no-nanny") for _ in "ab")]
    try:
        deadline = time.monotonic() + 60
        while not (folder / "scheduler.json").exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        with Client(scheduler_file=str(folder / "scheduler.json"), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((folder / "scheduler.json").read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def outputs(folder):
    """All but the time of making, and the store, which is compared through its reader."""
    paths = [path for path in folder.rglob("*.*") if path.is_file() and ".cad" not in path.parts]
    with read_results(folder) as results:
        # A file that was written a moment before the run has no stamp yet.
        stored = [replace(file, stamp=None) for file in results.files()], list(results.scores())
    return stored, {path.relative_to(folder): re.sub(rb'"made": "[^"]*"', b"", path.read_bytes()) for path in paths}


@pytest.mark.slow
def test_a_cluster_gives_the_local_outputs_though_a_worker_is_killed(cad, cluster, tmp_path):
    address, (_, *workers) = cluster
    for seed in range(12):
        save(make_phantom(seed, height=512).to_dicom(), tmp_path / f"in/{seed:02}.dcm")
    save(b"DICM", tmp_path / "in/broken.dcm")
    save("notes", tmp_path / "in/notes.txt")

    def kill_midway(result, summary):
        if sum(summary.statuses.values()) == 3:
            assert len(list(tmp_path.glob("remote/*.json"))) < 12
            workers[0].kill()

    run_batch("in", "remote", cluster=address, on_result=kill_midway)
    assert workers[0].poll() is not None
    assert cad("run", "in", "-o", "local").status == 1
    assert outputs(tmp_path / "remote") == outputs(tmp_path / "local")
    assert [row["status"] for row in read_csv(tmp_path / "remote/files.csv")] == ["analysed"] * 12 + [
        "failed",
        "skipped",
    ]
    assert "12 were done by an earlier run" in cad("run", "in", "-o", "remote", "--cluster", address).out


@pytest.mark.slow
def test_a_cluster_has_the_time_limit_and_the_gpu_and_may_be_lost(cad, cluster, tmp_path, monkeypatch):
    address, (scheduler, *_) = cluster
    for seed in range(40):
        save(make_phantom(seed, height=256).pixels, tmp_path / f"in/{seed:02}.png")

    with monkeypatch.context() as patch:
        patch.setattr("cad.batch.workers.SECONDS_PER_FILE", 0.001)
        (result,) = cad("run", "in/00.png", "--cluster", address, "--json").results
    assert result["status"] == "failed"
    assert "hung" in result["reason"]

    # Only the workers may look for the device, and these have none.
    with monkeypatch.context() as patch:
        patch.setattr("cad.runtime._GPUS", {})
        cad("run", "in/00.png", "--cluster", address, "--device", "cuda").assert_one_line_error(1, "cannot use cuda")

    command = [sys.executable, "-m", "cad", "run", "in", "-o", "out", "--json", "--cluster", address]
    running = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    running.stdout.readline()
    scheduler.kill()
    errors = [line for line in running.communicate(timeout=120)[1].splitlines() if not line.startswith("in/")]
    assert "\n".join(errors) == "error: the scheduler was lost; the same command carries on from here"
    assert read_csv(tmp_path / "out/files.csv")


def test_a_wrong_address_is_named(cad, scan):
    cad("run", scan, "--cluster", "nonsense://127.0.0.1:1").assert_one_line_error(1, "cannot reach", "nonsense")
