"""The viewer of an evaluation: the same page, with the true lesions and a verdict on every mark."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from cad.analysis import Analysis
from cad.datasets.cases import Case, Lesion
from cad.evaluation.detection import GROUPS, HIT_IOU, counted_lesions, match
from cad.exams import make_exam
from cad.files import write_atomically
from cad.findings import LesionType, Result, Unread
from cad.images.scan import Scan
from cad.outputs.report.entries import Fields, PageEntry, exam_detail, exam_row, inert_json
from cad.outputs.report.page import write_page
from cad.outputs.report.pictures import Pictures, report_pictures
from cad.pipeline import Pipeline

_OUTLINE_TOLERANCE = 0.7  # pixels
_HIT_RULE = (
    f"A mark hits a mass or a distortion if their boxes overlap with an IoU of at least {HIT_IOU}, and a calcification "
    "if its centre lies in the true box. A lesion is hit once: a second mark on it is false."
)


class _Judged(NamedTuple):
    case: Case
    result: Result
    pictures: Pictures | None
    verdicts: list[str]  # on each finding
    truth: list[Fields]


class TruthReport:
    """Writes `images.html` into `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._images: list[_Judged] = []

    def add(self, case: Case, analysis: Analysis) -> None:
        """Writes the pictures at once, so that no image stays in memory."""
        result, pictures = analysis.result, None
        if analysis.scan:
            key = hashlib.sha256(os.fsencode(case.image)).hexdigest()[:32]
            pictures, files = report_pictures(analysis, key, [lesion.box for lesion in case.lesions])
            for name, content in files.items():
                write_atomically(self._folder / name, content)
        matches = dict(pair for types in GROUPS.values() for pair in match(case, result.findings, types))
        counted = counted_lesions(case, list(LesionType))
        verdicts = [
            ("hit" if matches[finding] else "false mark") if finding in matches else "not counted"
            for finding in result.findings
        ]
        truth = [
            _described(lesion, analysis.scan)
            | {"verdict": ("found" if lesion in matches.values() else "missed") if lesion in counted else "not counted"}
            for lesion in case.lesions
        ]
        self._images.append(_Judged(case, _hung_as_listed(result, case), pictures, verdicts, truth))

    def write(self, title: str, pipeline: Pipeline) -> None:
        cases = [judged.case for judged in self._images]
        root = os.path.commonpath([case.image.parent for case in cases])
        # A number stands for each exam, so that the page holds no id.
        numbers: dict[tuple[str, str | None], int] = {}
        exams: dict[str, list[_Judged]] = {}
        for judged in sorted(self._images, key=lambda judged: judged.case.image):
            case, key = judged.case, str(judged.case.image.relative_to(root))
            named = judged._replace(result=replace(judged.result, source=key))
            if judged.result.side:
                key = f"exam {numbers.setdefault((case.patient, case.exam), len(numbers) + 1)}"
            exams.setdefault(key, []).append(named)
        has_boxes = any(case.lesions for case in cases)
        about = {"model": asdict(pipeline.model), **pipeline.decisive, "hit_rule": has_boxes and _HIT_RULE}
        write_page(self._folder / "images.html", title, (_entry(*exam) for exam in exams.items()), about)


def _hung_as_listed(result: Result, case: Case) -> Result:
    """The table's side and view come before the header's."""
    place: Fields = {"side": case.side or result.side, "view": case.view or result.view}
    if not result.image:
        return replace(result, unread=replace(result.unread or Unread(), **place))
    is_inferred = result.image.view_inferred and not case.view
    return replace(result, image=replace(result.image, view_inferred=is_inferred, **place))


def _entry(key: str, images: Sequence[_Judged]) -> PageEntry:
    exam = make_exam(key, [judged.result for judged in images])
    row, detail = exam_row(exam), exam_detail(exam, [judged.pictures for judged in images])
    for judged, fields in zip(images, detail["images"], strict=True):
        fields["truth"] = judged.truth
        for finding, verdict in zip(fields["findings"], judged.verdicts, strict=True):
            finding["verdict"] = verdict
    marks = [mark for fields in detail["images"] for mark in (*fields["findings"], *fields["truth"])]
    row |= {
        "findings": len(row["types"]),
        "types": [mark["type"] for mark in marks],
        "missed": [mark["type"] for mark in marks if mark["verdict"] == "missed"],
        "false_marks": [mark["type"] for mark in marks if mark["verdict"] == "false mark"],
    }
    return PageEntry(inert_json(row), inert_json(detail))


def _described(lesion: Lesion, scan: Scan | None) -> dict[str, Any]:
    outline = None
    if lesion.mask and scan:
        mask = lesion.read_mask((scan.info.width, scan.info.height))
        if contours := cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            points = cv2.approxPolyDP(max(contours, key=cv2.contourArea), _OUTLINE_TOLERANCE, closed=True)
            outline = (points.reshape(-1, 2) + 0.5).tolist()
    pathology = {None: None, False: "benign", True: "malignant"}[lesion.malignant]
    return {"type": lesion.type or "asymmetry", "box": lesion.box, "outline": outline, "pathology": pathology}
