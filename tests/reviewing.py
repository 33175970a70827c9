"""Results folders for the tests of `cad review`. The findings are made by hand, so no test depends on the weights."""

from dataclasses import replace
from functools import cache

from samples import save

from cad.findings import Box, Finding, ModelInfo, Result, Status
from cad.images.phantom import make_phantom
from cad.images.read import read_scan
from cad.store.writer import Writer

HEIGHT = 384
FALSE_BOX = Box(20, 100, 40, 120)


@cache
def phantom_of(seed):
    return make_phantom(seed, height=HEIGHT)


def save_view(folder, exam, view, seed, patient=None):
    dataset = phantom_of(seed).to_dicom()
    dataset.update({"StudyInstanceUID": f"1.2.{exam}", "ViewPosition": view, "PatientID": patient or f"secret-{exam}"})
    return save(dataset, folder / f"in/{exam}-{view}.dcm")


def result_of(path, exam, seed, false_mark=True):
    """It marks the phantom's mass, and perhaps something that is not there."""
    scan, box = read_scan(path), phantom_of(seed).box
    outline = ((box.x0, box.centre[1]), (box.centre[0], box.y0), (box.x1, box.centre[1]), (box.centre[0], box.y1))
    findings = [Finding("mass", box, 0.9, outline, 15.0, 0.8, "malignant"), Finding("calcification", FALSE_BOX, 0.3)]
    result = Result(
        str(path), Status.ANALYSED, image=scan.info, sha256=scan.sha256, model=ModelInfo("default", "0" * 64)
    )
    verdict = {"assessment": "malignant", "malignancy": 0.9 - exam / 100}
    return replace(result, exam=f"e{exam}", findings=tuple(findings[: 1 + false_mark]), **verdict)


def add_results(folder, results):
    with Writer(folder / "out") as writer:
        writer.add_results(results)


def make_results(folder, exams=2):
    """Exams e0, e1 and so on, each of a left CC view with two findings and an MLO view with one."""
    views = [(exam, view, 2 * exam + place) for exam in range(exams) for place, view in enumerate(("CC", "MLO"))]
    add_results(
        folder, [result_of(save_view(folder, exam, view, seed), exam, seed, view == "CC") for exam, view, seed in views]
    )
    return folder / "out"


def analyse_again(folder, change):
    """Replaces each image's findings, as a run with new weights does."""
    with Writer(folder) as writer, writer.transaction():
        for file in [file for record in writer.records() for file in record.files]:
            writer.put(file, replace(file, result=replace(file.result, findings=change(file.result.findings))))
