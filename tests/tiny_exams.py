"""Tiny images and a stand-in for the networks, so that a test can make hundreds of runs."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import uid
from samples import dicom, read_csv, save

from cad import read_results
from cad.analysis import Analysis
from cad.batch import session, workers
from cad.batch.plan import Plan
from cad.errors import UnusableImage
from cad.findings import Box, Finding, LesionType, ModelInfo, Scale
from cad.images.read import read_scan
from cad.verdict import assessment_at

CLEAN, DOUBTFUL, CANCER, UNUSABLE = 10, 100, 250, 1
VIEWS = [("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")]


class GreyReader:
    """An image's score is the grey of its first pixel. `min_confidence` is the score from which it is malignant."""

    model = ModelInfo("grey", "0" * 64)
    after_reading = None

    def __init__(self, plan):
        self.scale = Scale(0.02, 0.2, plan.pipeline_options.get("min_confidence") or 0.5)
        self.decisive = vars(self.scale)

    def analyse(self, source, stage, regions):
        return Analysis.of(source, self.model, read_scan, self._scored)

    def _scored(self, result, scan):
        if GreyReader.after_reading:
            GreyReader.after_reading()
        if scan.pixels[0, 0] == UNUSABLE:
            raise UnusableImage("two views in one picture")
        score = round(int(scan.pixels[0, 0]) / 255, 3)
        outline = ((5.0, 5.0), (20.0, 5.0), (20.0, 20.0))
        found = (Finding(LesionType.MASS, Box(5.0, 5.0, 20.0, 20.0), score, outline),) * (score > 0.2)
        assessment = assessment_at(score, self.scale, bool(found))
        return Analysis(
            replace(result, assessment=assessment, malignancy=score, findings=found, scale=self.scale), scan
        )


class InThisProcess(workers.NoWorkers):
    def __init__(self, desk, *_):
        super().__init__(desk, GreyReader(desk.plan))

    def warm_up(self):
        pass


def read_greys(monkeypatch):
    monkeypatch.setattr(Plan, "analyser", lambda plan, *_, **__: GreyReader(plan))
    monkeypatch.setattr(session, "Workers", InThisProcess)


def pixels(grey, variant=0):
    picture = np.tile(np.linspace(0, 255, 48).astype(np.uint8)[::-1], (64, 1))
    picture[0, :3] = grey, *divmod(variant, 256)
    return picture


def view(path, grey=CLEAN, study=1, side="L", position="CC", variant=0, **attributes):
    header = {"StudyInstanceUID": f"1.2.{study}", "ImageLaterality": side, "ViewPosition": position}
    window = {"WindowCenter": 128, "WindowWidth": 256, "SeriesInstanceUID": uid.generate_uid()}
    return save(dicom(pixels(grey, variant), **header | window | attributes), Path(path))


def four_views(folder, study=1, greys=(CLEAN,) * 4, **attributes):
    return [
        view(f"{folder}/{side}-{position}.dcm", grey, study, side, position, **attributes)
        for (side, position), grey in zip(VIEWS, greys, strict=True)
    ]


def table(name, folder="out"):
    return read_csv(Path(folder, f"{name}.csv"))


def cells(name, *columns, folder="out"):
    return [tuple(row[column] for column in columns) for row in table(name, folder)]


def page_exams(folder):
    data = re.search(r'<script[^>]*id="data"[^>]*>(.*?)</script>', Path(folder, "report.html").read_text(), re.DOTALL)
    return [entry["exam"] for entry in json.loads(data[1])[1:]]


def assert_outputs_agree(folder="out"):
    """The store, the tables, the page and the JSON say the same, and no file is missing or left over."""
    folder = Path(folder)
    with read_results(folder) as results:
        files, exams = list(results.files()), list(results)
        assert [one.assessment for one in results.scores()] == [exam.assessment for exam in exams]
    images = sorted((one.result.source, one.result.assessment or "", one.result.sha256 or "") for one in files)
    assert sorted(cells("files", "image", "assessment", "sha256", folder=folder)) == images
    assert len(table("findings", folder)) == sum(len(one.result.findings) for one in files)
    assert cells("exams", "exam", "assessment", folder=folder) == [(exam.key, exam.assessment) for exam in exams]
    breasts = [(exam.key, breast.side, breast.assessment) for exam in exams for breast in exam.breasts]
    assert cells("breasts", "exam", "side", "assessment", folder=folder) == breasts

    page = page_exams(folder)
    assert [(shown["key"], shown["assessment"]) for shown in page] == [(exam.key, exam.assessment) for exam in exams]
    for shown, exam in zip(page, exams, strict=True):
        assert [(one["source"], one["assessment"]) for one in shown["images"]] == [
            (one.source, one.assessment) for one in exam.images
        ]
        for image in shown["images"]:
            assert not image["assessment"] or (folder / image["pictures"]["whole"]).is_file()

    listed = {folder / file.output_path(output) for file in files for output in file.outputs}
    there = {path for path in folder.rglob("*") if path.is_file() and path.suffix in (".json", ".png", ".jpg")}
    assert there == {path for path in listed if path.suffix in (".json", ".png", ".jpg")}
    for file in files:
        if ".json" in file.outputs:
            assert json.loads((folder / f"{file.name}.json").read_text()) == json.loads(file.result.to_json())
