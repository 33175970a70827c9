"""Times the commands on generated full-size DICOM files: `make bench`. Run it on an otherwise idle machine."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Table

COLD_REPEATS = 5
BATCH_FILES = 60

# In a child, because a process's peak memory is inherited by those that it starts.
WRITE_INPUTS = """
import sys, imagecodecs, cv2, numpy as np
from pydicom import encaps, uid
from cad.images.phantom import make_phantom
phantom = make_phantom(height=3062)
dataset = phantom.to_dicom()
noise = np.random.default_rng(0).integers(0, 32, phantom.pixels.shape, dtype=np.uint16)
stored = np.minimum(dataset.pixel_array + noise * (phantom.pixels > 0), 4095)
dataset.PixelData = encaps.encapsulate([imagecodecs.jpeg8_encode(stored, lossless=True, bitspersample=12)])
dataset.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
dataset.save_as("scan.dcm", enforce_file_format=True)
cv2.imwrite("small.png", make_phantom(height=1024).pixels)
"""
WARM_API = """
import time, cad
pipeline = cad.Pipeline()
pipeline.run("scan.dcm")
start = time.perf_counter()
for _ in range(10):
    pipeline.run("scan.dcm")
print((time.perf_counter() - start) / 10)
"""


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    shutil.rmtree("cad-results", ignore_errors=True)
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "cad", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"cad {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    subprocess.run([sys.executable, "-c", WRITE_INPUTS], check=True)
    table = Table("", "seconds", "peak MB")
    for arguments in (
        ["--help"],
        ["run", "scan.dcm"],
        ["run", "small.png"],
        ["detect", "scan.dcm"],
        ["inspect", "scan.dcm"],
    ):
        seconds, megabytes = zip(*(measure(*arguments) for _ in range(COLD_REPEATS)), strict=True)
        table.add_row(f"cad {' '.join(arguments)}", f"{statistics.median(seconds):.2f}", f"{max(megabytes):.0f}")
    Path("archive").mkdir()
    for index in range(BATCH_FILES):
        shutil.copy("scan.dcm", f"archive/{index}.dcm")
    for name, options in (("all outputs", []), ("JSON only", ["--format", "json"])):
        total, peak = measure("run", "archive", *options)
        table.add_row(f"{BATCH_FILES} files, {name}, per file", f"{total / BATCH_FILES:.2f}", f"{peak:.0f}")
    warm = json.loads(subprocess.run([sys.executable, "-c", WARM_API], check=True, capture_output=True).stdout)
    table.add_row("Pipeline.run, warm", f"{warm:.2f}", "")
    Console().print(table)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
