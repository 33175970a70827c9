"""Times `cad serve`, and kills it at random moments. It needs DCMTK's storescu, and talks only to 127.0.0.1.

Its exams are generated. Each full-size one takes about 50 MB of temporary disk space.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pydicom
from pydicom import uid
from speed import probe

from cad import read_results
from cad.images.phantom import make_phantom

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from dicom_samples import VIEWS, program, referenced, until
from serving import HOST, Pacs, Service

WAIT_SECONDS = 2
SENDERS = 4
LONGEST_SECONDS = 4 * 3600


def write_exams(folder: Path, count: int, dataset: pydicom.Dataset) -> list[Path]:
    """A folder of four views for each exam."""
    folders = [folder / str(number) for number in range(count)]
    for exam in folders:
        exam.mkdir(parents=True)
        dataset.StudyInstanceUID = uid.generate_uid()
        for dataset.ImageLaterality, dataset.ViewPosition in VIEWS:
            dataset.SOPInstanceUID = uid.generate_uid()
            dataset.save_as(exam / f"{dataset.SOPInstanceUID}.dcm", enforce_file_format=True)
    return folders


def send(service: Service, exams: Sequence[Path]) -> bool:
    """Whether every image was acknowledged."""
    command = [program("storescu"), "-R", "-xs", "+sd", "-aec", "CAD", HOST, str(service.dicom_port), *map(str, exams)]
    return subprocess.run(command, stderr=subprocess.DEVNULL, env={"TCP_NODELAY": "1"}).returncode == 0


def latency(scan: pydicom.Dataset, yardstick: float) -> None:
    delays = []
    with Pacs() as pacs, Service(Path("latency"), "--wait", WAIT_SECONDS, "--send-to", pacs.address) as service:
        for number, exam in enumerate(write_exams(Path("single"), 5, scan)):
            assert send(service, [exam])
            end_of_wait = time.perf_counter() + WAIT_SECONDS
            until(lambda number=number: len(pacs.objects) > number, pause=0.01)
            delays.append(time.perf_counter() - end_of_wait)
    median = statistics.median(delays)
    print(f"From the end of the wait to the PACS: {median:.2f} s, {median / yardstick:.2f} yardsticks")


def throughput(scan: pydicom.Dataset, count: int) -> None:
    """Both times include the start."""
    exams = write_exams(Path("many"), count, scan)
    start = time.perf_counter()
    command = [sys.executable, "-m", "cad", "run", "many", "--dicom-object", "cad-sr"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    by_run, start, megabytes = time.perf_counter() - start, time.perf_counter(), []
    with (
        Pacs() as pacs,
        Service(Path("throughput"), "--wait", WAIT_SECONDS, "--send-to", pacs.address) as service,
        ThreadPoolExecutor(SENDERS) as senders,
    ):
        sent = senders.map(lambda first: send(service, exams[first::SENDERS]), range(min(SENDERS, count)))
        for quarter in (1, 2, 3, 4):
            share = count * quarter / 4
            until(lambda share=share: len({one.StudyInstanceUID for one in pacs.objects}) >= share, LONGEST_SECONDS)
            megabytes.append(round(service.metric("process_resident_memory_bytes") / 1e6))
        assert all(sent)
        until(service.is_idle)
        served = time.perf_counter() - start - WAIT_SECONDS
    print(f"{count} exams: cad run {by_run:.1f} s, cad serve {served:.1f} s; {by_run / served:.0%} of cad run's rate")
    print(f"The service's own process after each quarter of them: {megabytes} MB")


def kills(count: int) -> None:
    """The PACS is down in every third round."""
    chance = random.Random(0)
    exams = write_exams(Path("small"), 2 * count, make_phantom(height=384).to_dicom())
    owed: list[Path] = []
    with Pacs() as pacs, Service(Path("kills"), "--wait", WAIT_SECONDS, "--send-to", pacs.address) as service:
        for number in range(count):
            owed += exams[2 * number : 2 * number + 2]
            if is_down := number % 3 == 1:
                pacs.stop()
            event = chance.choice(["received", "analysed", "not sent" if is_down else "sent"])
            seen = len(service.events(event))
            with ThreadPoolExecutor(1) as sender:
                sent = sender.submit(send, service, owed)
                until(lambda event=event, seen=seen: len(service.events(event)) > seen, 600, pause=0.01)
                time.sleep(chance.expovariate(10))
                service.kill()
            owed = [] if sent.result() else owed
            if is_down:
                pacs.start()
            service.start()
        assert not owed or send(service, owed)
        until(service.is_idle, LONGEST_SECONDS)
    with read_results(service.output) as results:
        analysed = sum(result.status == "analysed" for result in results.images())
    reports = {report.SOPInstanceUID: report for report in pacs.objects}.values()
    whole = [report.StudyInstanceUID for report in reports if len(referenced(report.ContentSequence[1])) == len(VIEWS)]
    print(
        f"After {count} kills: {analysed} of {len(VIEWS) * len(exams)} images analysed, {len(set(whole))} of"
        f" {len(exams)} exams reported whole, {len(reports) - len(set(whole))} further reports under another UID"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exams", type=int, default=24, help="full-size exams to time; 0 times nothing")
    parser.add_argument("--kills", type=int, default=6, help="0 kills nothing")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        if arguments.exams:
            probe("write_inputs")
            scan = pydicom.dcmread("scan.dcm")
            latency(scan, probe("yardstick"))
            throughput(scan, arguments.exams)
        if arguments.kills:
            kills(arguments.kills)


if __name__ == "__main__":
    main()
