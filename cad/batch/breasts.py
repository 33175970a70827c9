"""One assessment for each breast, from the views that it has."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cad.findings import Assessment, Result, Status
from cad.images.read import is_dicom_file

_SEVERITY = list(Assessment)
_STANDARD_VIEWS = ("CC", "MLO")


@dataclass(slots=True)
class BreastResult:
    study: str
    side: str
    assessment: Assessment | None = None  # the worst of the views; None if none was analysed
    malignancy: float | None = None
    findings: int = 0
    views: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    failures: int = 0

    def add(self, result: Result) -> None:
        self.images.append(result.source)
        if result.assessment and result.image:
            self.views.append(result.image.view or "unknown")
            self.findings += len(result.findings)
            self.assessment = max(self.assessment or Assessment.NORMAL, result.assessment, key=_SEVERITY.index)
            if result.malignancy is not None:
                self.malignancy = max(self.malignancy or 0.0, result.malignancy)
        else:
            self.failures += 1
        if self.failures and self.assessment:
            # The view that failed may be the one that shows the cancer.
            self.assessment = max(self.assessment, Assessment.INDETERMINATE, key=_SEVERITY.index)

    @property
    def note(self) -> str:
        notes = [f"no {view} view" for view in _STANDARD_VIEWS if view not in self.views]
        return "; ".join(notes + ([f"{self.failures} of its images failed"] if self.failures else []))

    def row(self) -> tuple[Any, ...]:
        outcome = (self.assessment, self.malignancy, self.findings if self.assessment else None)
        return (self.study, self.side, *outcome, " ".join(sorted(self.views)), self.note, " | ".join(self.images))


def study_and_side(result: Result) -> tuple[str | None, str | None]:
    """Also of a file whose pixels could not be read, since its breast must not pass for normal."""
    if result.status == Status.SKIPPED:
        return None, None
    if result.image:
        return result.study, result.image.side
    if not is_dicom_file(Path(result.source)):
        return None, None
    from cad.images.dicom import read_study_and_side

    return read_study_and_side(Path(result.source))


class Breasts:
    def __init__(self) -> None:
        self._by_key: dict[tuple[str, str], BreastResult] = {}

    def add(self, result: Result, study: str | None, side: str | None) -> None:
        if study and side:
            self._by_key.setdefault((study, side), BreastResult(study, side)).add(result)

    def __iter__(self) -> Iterator[BreastResult]:
        return iter(self._by_key.values())
