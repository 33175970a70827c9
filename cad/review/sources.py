"""The images themselves: their pixels at full resolution, and what the models make of a reader's box."""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2

from cad.analysis import Analysis
from cad.errors import ImageError, UsageError
from cad.findings import Finding, Result, Stage
from cad.images.mammogram import mammogram_frame
from cad.images.read import read_scan
from cad.images.scan import Scan
from cad.outputs.report.pictures import Pictures, report_pictures
from cad.pipeline import Pipeline
from cad.stages.regions import Regions
from cad.store.edits import ReaderMark
from cad.store.records import StoredFile

TILE_SIDE = 1024

_KEPT_SCANS = 8  # two exams


class Sources:
    """Reads the files that the store names, and no others. Each method raises `ImageError` if one has changed."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # The tiles of one image are asked for all at once, and it must be decoded only once.
        self._reading, self._detecting = threading.Lock(), threading.Lock()
        self._detected = lru_cache(_KEPT_SCANS)(self._detect)
        self._read = lru_cache(_KEPT_SCANS)(_read_unchanged)
        self._drawn = lru_cache(2 * _KEPT_SCANS)(self._draw)

    def scan(self, file: StoredFile) -> Scan:
        return self._scan(file.location, file.result.sha256, any_kind=bool(file.result.classification))

    def prepared(self, file: StoredFile) -> Analysis:
        """The slow part of `measured`: the frame and the cancer map. Ask for it while the reader is still drawing."""
        with self._detecting:
            return self._detected(file.location, file.result.sha256)

    def tile(self, file: StoredFile, column: int, row: int) -> bytes:
        """A PNG of that square of the displayed image, with no loss."""
        top, left = row * TILE_SIDE, column * TILE_SIDE
        pixels = self.scan(file).pixels[top : top + TILE_SIDE, left : left + TILE_SIDE]
        if not pixels.size:
            raise UsageError("that tile lies outside the image")
        return cv2.imencode(".png", pixels)[1].tobytes()

    def pictures(self, file: StoredFile) -> tuple[Pictures, dict[str, bytes]]:
        """As `report_pictures` gives them but without heat maps, for a run that wrote no page."""
        return self._drawn(file.location, replace(file.result, classification=None), bool(file.result.classification))

    def measured(self, file: StoredFile, mark: ReaderMark) -> ReaderMark:
        """With the outline, size and score of its box. If the models cannot give them, the box alone is kept."""
        try:
            (found,) = self._pipeline.classify_in(self.prepared(file), Regions((Finding(mark.type, mark.box),)))
        except ImageError:
            return mark
        return replace(
            mark,
            outline=found.outline,
            diameter_mm=found.diameter_mm,
            malignancy=found.malignancy,
            weights=self._pipeline.model.sha256,
        )

    def _detect(self, location: Path, sha256: str | None) -> Analysis:
        analysis = self._pipeline.analyse(self._scan(location, sha256, any_kind=False), Stage.DETECT)
        if not analysis.frame:
            raise ImageError(analysis.result.reason)
        return analysis

    def _scan(self, location: Path, sha256: str | None, any_kind: bool) -> Scan:
        with self._reading:
            return self._read(location, sha256, any_kind)

    def _draw(self, location: Path, result: Result, any_kind: bool) -> tuple[Pictures, dict[str, bytes]]:
        scan, frame = self._scan(location, result.sha256, any_kind), None
        if not any_kind:
            with suppress(ImageError):
                frame = mammogram_frame(scan)
        return report_pictures(Analysis(result, scan, frame), str(result.sha256))


def _read_unchanged(location: Path, sha256: str | None, any_kind: bool) -> Scan:
    scan = read_scan(location, any_kind)
    if scan.sha256 != sha256:
        raise ImageError("the file has changed since it was analysed")
    return scan
