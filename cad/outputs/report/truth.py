"""The report of an evaluation: the same page, with the true lesions and a verdict on every mark."""

import hashlib
import os
from pathlib import Path
from typing import Any

import cv2

from cad.analysis import Analysis
from cad.datasets.cases import Case, Lesion
from cad.evaluation.detection import GROUPS, counted_lesions, match
from cad.files import write_atomically
from cad.findings import LesionType
from cad.images.scan import Scan
from cad.outputs.report.page import Entry, entry, report_page
from cad.outputs.report.pictures import report_pictures
from cad.pipeline import Pipeline

_OUTLINE_TOLERANCE = 0.7  # pixels


class TruthReport:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entries: list[tuple[Case, Entry]] = []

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
        added = entry(result, pictures, None, case.side or (result.image.side if result.image else None))
        for finding, fields in zip(result.findings, added["findings"], strict=True):
            fields["verdict"] = ("hit" if matches[finding] else "false mark") if finding in matches else "not counted"
        added["view"] = case.view or added["view"]
        added["truth"] = [
            _described(lesion, analysis.scan)
            | {"verdict": ("found" if lesion in matches.values() else "missed") if lesion in counted else "not counted"}
            for lesion in case.lesions
        ]
        self._entries.append((case, added))

    def write(self, title: str, pipeline: Pipeline) -> None:
        # A number stands for each patient, so that the page holds no id.
        numbers: dict[str, int] = {}
        root = os.path.commonpath([case.image.parent for case, _ in self._entries])
        with report_page(self._folder / "report.html", title, pipeline) as add_entry:
            for case, added in sorted(self._entries, key=lambda pair: pair[0].image):
                study = added["side"] and str(numbers.setdefault(case.patient, len(numbers)))
                add_entry(added | {"study": study, "source": str(case.image.relative_to(root))})


def _described(lesion: Lesion, scan: Scan | None) -> dict[str, Any]:
    outline = None
    if lesion.mask and scan:
        mask = lesion.read_mask((scan.info.width, scan.info.height))
        if contours := cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            points = cv2.approxPolyDP(max(contours, key=cv2.contourArea), _OUTLINE_TOLERANCE, closed=True)
            outline = (points.reshape(-1, 2) + 0.5).tolist()
    pathology = {None: None, False: "benign", True: "malignant"}[lesion.malignant]
    return {"type": lesion.type or "asymmetry", "box": lesion.box, "outline": outline, "pathology": pathology}
