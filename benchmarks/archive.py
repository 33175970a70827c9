"""What the store costs: one more exam into a large folder, a finished run resumed, and its share of each image's time.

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

from pydicom import dcmread
from speed_probes import VIEWS

import cad
from cad.files import SETTLING_SECONDS, file_sha256, fingerprint_of, stamp_of
from cad.findings import Result
from cad.images.phantom import make_phantom
from cad.store.records import JSON_ENDING
from cad.store.writer import Writer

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


def write_finished(inputs: Path, output: Path, files: int) -> None:
    """A run that is over, in a fraction of its time: one small exam is analysed, and its results go to copies of it."""
    cad.run_batch(write_exams(inputs, range(1), height=256), output)
    with Writer(output) as writer:
        originals = [writer.file_at(path) for path in sorted(inputs.iterdir())]
        datasets = [dcmread(original.location) for original in originals]
        paths = [inputs / f"copy-{number}.dcm" for number in range(len(VIEWS), files)]
        for number, path in enumerate(paths):
            dataset = datasets[number % len(VIEWS)]
            dataset.StudyInstanceUID = f"1.3.{number // len(VIEWS)}"
            dataset.save_as(path)
        time.sleep(SETTLING_SECONDS)
        with writer.transaction():
            for number, path in enumerate(paths):
                original, study = originals[number % len(VIEWS)], f"{number // len(VIEWS):016x}"
                result = replace(original.result, source=str(path), study=study, exam=study, sha256=file_sha256(path))
                file = replace(original, id=writer.new_id(), location=path, name=path.name, result=result)
                marks = {"fingerprint": fingerprint_of(path), "stamp": stamp_of(path)}
                writer.put(None, replace(file, outputs=(JSON_ENDING,), **marks))
    assert cad.run_batch(inputs, output).resumed == files


def show(what: str, figures: dict[str, float]) -> None:
    print(f"| {what} | {figures['seconds']:.1f} | {figures['cpu']:.1f} | {figures['megabytes']:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000, help="in the large folder")
    parser.add_argument("--files", type=int, default=0, help="also run over this many files that are no images")
    parser.add_argument("--finished", type=int, default=10_000, help="files in the run that is resumed")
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

        write_finished(work / "finished", work / "resumed", size.finished)
        show(f"Resuming a finished run of {size.finished:,} files", measured_run(work / "finished", work / "resumed"))

        if size.files:
            for number in range(size.files):
                path = work / "litter" / f"{number // 100:04}" / f"{number:064}.txt"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(str(number))
            show(f"{size.files:,} files that are no images", measured_run(work / "litter", work / "listed"))


if __name__ == "__main__":
    main()
