"""Time and peak memory of evaluating, comparing and calibrating on a large folder of made-up results.

The scores are random numbers, so the figures that come out mean nothing.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cad import Pipeline
from cad.findings import ImageInfo, Result, Scale, Status
from cad.store.identity import Identity, id_hash
from cad.store.writer import Writer
from cad.verdict import assessment_at

SCALE = Scale(0.02, 0.05, 0.2)
EXAMS_AT_ONCE = 1000
COMMANDS = (
    "evaluate results --outcomes outcomes.csv",
    "evaluate results --outcomes outcomes.csv --by maker",
    "compare birads results --outcomes outcomes.csv",
    "calibrate results --recall-rate 0.1 -o site",
)


def write_archive(folder: Path, count: int) -> None:
    """Results for exams of four images, and a sheet with a row for each breast. One breast in 100 has a cancer."""
    random, model = np.random.default_rng(0), Pipeline().model
    with Writer(folder / "results") as writer, (folder / "outcomes.csv").open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(("accession", "side", "cancer", "birads"))
        for start in range(0, count, EXAMS_AT_ONCE):
            results, identities = [], {}
            for exam in range(start, min(start + EXAMS_AT_ONCE, count)):
                header = {"patient_id": str(exam // 2), "accession_number": f"{exam:09d}"}
                known = {"study": id_hash(str(exam)), "model": model, "scale": SCALE, "maker": f"maker {exam % 3}"}
                for side in "LR":
                    is_cancer = random.random() < 0.01
                    sheet.writerow((f"{exam:09d}", side, int(is_cancer), random.integers(1, 4) + 2 * is_cancer))
                    for view in ("CC", "MLO"):
                        score = round(1 / (1 + float(np.exp(random.normal(4.5 - 1.5 * is_cancer)))), 6)
                        said = {"malignancy": score, "assessment": assessment_at(score, SCALE, False)}
                        source, image = f"archive/{exam}-{side}-{view}.dcm", ImageInfo(2560, 3328, side, view)
                        results.append(Result(source, Status.ANALYSED, image=image, **said, **known))
                        identities[source] = Identity.of(header, {}, keep_clear=False)
            writer.add_results(results, identities)


def measure(command: str, folder: Path) -> str:
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, "-m", "cad", *command.split()], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`cad {command}` failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"| `cad {command}` | {wall:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exams", type=int, default=100_000)
    parser.add_argument("--all", action="store_true", help="also subgroups, compare and calibrate")
    parser.add_argument("--folder", type=Path, help="keeps the made-up results here, and uses them again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)) / str(arguments.exams)
        if not folder.exists():
            folder.mkdir(parents=True)
            write_archive(folder, arguments.exams)
        print(f"| {arguments.exams:,} exams | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        for command in COMMANDS if arguments.all else COMMANDS[:1]:
            print(measure(command, folder), flush=True)


if __name__ == "__main__":
    main()
