"""What the store costs: one more exam into a large folder, a run over many files, and its share of each image's time.

The large folder holds copies of one phantom exam's results, without pictures. Memory is that of the calling process.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cad
from cad.findings import Result
from cad.images.phantom import make_phantom
from cad.store.writer import Writer

VIEWS = [("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")]
# The peak comes from /proc, since `ru_maxrss` would start at that of the process that made this one.
MEASURED_RUN = """
import json, re, sys, time, cad.cli.analyse, cad.batch.run
from pathlib import Path
imported = time.process_time()
cad.run_batch(sys.argv[1], sys.argv[2])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024
print(json.dumps({"cpu": time.process_time() - imported, "megabytes": peak}))
"""


def write_exams(folder: Path, numbers: range, height: int = 1536) -> Path:
    folder.mkdir()
    for number in numbers:
        for seed, (side, view) in enumerate(VIEWS, 4 * number):
            dataset = make_phantom(seed, height).to_dicom()
            dataset.StudyInstanceUID, dataset.ImageLaterality, dataset.ViewPosition = f"1.2.{number}", side, view
            dataset.save_as(folder / f"{number}-{side}-{view}.dcm", enforce_file_format=True)
    return folder


def measured_run(inputs: Path, output: Path) -> dict[str, float]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", MEASURED_RUN, inputs, output], stdout=subprocess.PIPE, check=True)
    return {"seconds": time.perf_counter() - start, **json.loads(done.stdout)}


def copies(exam: list[Result], images: int) -> Iterator[Result]:
    for number in range(images):
        study = f"{number // len(exam):016x}"
        result = exam[number % len(exam)]
        yield replace(result, source=f"archive/{study}/{number}.dcm", study=study, exam=study, sha256=f"{number:064x}")


def show(what: str, figures: dict[str, float]) -> None:
    print(f"| {what} | {figures['seconds']:.1f} | {figures['cpu']:.1f} | {figures['megabytes']:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000, help="in the large folder")
    parser.add_argument("--files", type=int, default=0, help="also run over this many files that are no images")
    size = parser.parse_args()
    print("| Run | Seconds | CPU seconds of the caller | MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        first = write_exams(work / "first", range(1))
        show("One exam into an empty folder", measured_run(first, work / "small"))
        show("Ten more exams", measured_run(write_exams(work / "ten", range(2, 12)), work / "small"))

        with cad.read_results(work / "small") as results:
            exam = list(next(iter(results)).images)
        with Writer(work / "large") as writer:
            writer.add_results(copies(exam, size.images))
        show(f"Rendering {size.images:,} images anew, as after an upgrade", measured_run(first, work / "large"))
        one_more = write_exams(work / "more", range(1, 2))
        show(f"One more exam into {size.images:,} images", measured_run(one_more, work / "large"))

        if size.files:
            for number in range(size.files):
                path = work / "litter" / f"{number // 100:04}" / f"{number:064}.txt"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(str(number))
            show(f"{size.files:,} files that are no images", measured_run(work / "litter", work / "listed"))


if __name__ == "__main__":
    main()
