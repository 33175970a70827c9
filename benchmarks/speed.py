"""Times what users call, on generated files: `make bench`. Run it on an otherwise idle machine.

Everything runs in child processes, because a process passes its peak memory on to those that it starts.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

COLD_REPEATS = 5
BATCH_FILES = 60
COLD_COMMANDS = (
    "--help",
    "run scan.dcm",
    "run exam",
    "run scan-jpeg2000.dcm",
    "run large-jpeg2000.dcm",
    "run scan.png",
    "run small.png",
    "run scan.dcm --format dicom",
    "detect scan.dcm",
    "segment scan.dcm --box 500,1400,800,1700",
    "classify scan.dcm --box 500,1400,800,1700",
    "inspect scan.dcm",
)
BATCH_COMMANDS = {
    "`cad run`, to JSON": "run archive --format json",
    "`cad run`, all default outputs": "run archive",
    "`cad run`, to DICOM": "run archive --format dicom",
    "`cad evaluate`": "evaluate archive",
    "`cad data import yolo`": "data import yolo yolo -o cad-results",
}


def probe(name: str) -> Any:
    command = [sys.executable, str(Path(__file__).resolve().with_name("speed_probes.py")), name, str(BATCH_FILES)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(command: str) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    shutil.rmtree("cad-results", ignore_errors=True)
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "cad", *command.split()], **quiet).pid, 0)
    if status:
        raise SystemExit(f"cad {command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def inference() -> Iterator[str]:
    yardstick = probe("yardstick")

    def row(name: str, seconds: float, megabytes: float | None = None) -> str:
        return f"| {name} | {seconds:.2f} | {seconds / yardstick:.2f} | {f'{megabytes:.0f}' if megabytes else ''} |"

    yield "| | Seconds | Yardsticks | Peak MB |\n|---|---|---|---|"
    yield row("The yardstick", yardstick)
    for name, command in BATCH_COMMANDS.items():
        seconds, megabytes = measure(command)
        yield row(f"Per file of {BATCH_FILES}: {name}", seconds / BATCH_FILES, megabytes)
    ours, plain = probe("warm_batch"), probe("plain_chain")
    yield row("Per file to JSON, without the start-up", ours)
    yield row(f"The plain chain, likewise: {plain / ours:.1f} times that", plain)
    yield row("`Pipeline.run`, warm", probe("warm_api"))
    for command in COLD_COMMANDS:
        times, peaks = zip(*(measure(command) for _ in range(COLD_REPEATS)), strict=True)
        yield row(f"`cad {command.split(' --box')[0]}`", statistics.median(times), max(peaks))


def training() -> Iterator[str]:
    yield "\n| Training, images per second | Stock float32 | Ours | Ratio |\n|---|---|---|---|"
    for stage in ("detect", "segment", "classify"):
        stock, ours = probe(f"train_{stage}")
        yield f"| `{stage}` | {stock:.1f} | {ours:.1f} | {ours / stock:.1f} |"


if __name__ == "__main__":
    tables = {"inference": inference, "training": training}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(tables))
    only = parser.parse_args().only
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        probe("write_inputs")
        for name in [only] if only else tables:
            for line in tables[name]():
                print(line, flush=True)
