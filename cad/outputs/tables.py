"""A run's three CSV tables: its findings, its files and its breasts."""

from typing import Any

from cad.findings import Result

FINDING_COLUMNS = (
    "image",
    "finding",
    "type",
    "x0",
    "y0",
    "x1",
    "y1",
    "confidence",
    "diameter_mm",
    "malignancy",
    "diagnosis",
)
FILE_COLUMNS = (
    "image",
    "status",
    "reason",
    "assessment",
    "malignancy",
    "findings",
    "study",
    "side",
    "view",
    "warnings",
    "class",
    "probability",
)
BREAST_COLUMNS = ("study", "side", "assessment", "malignancy", "findings", "views", "note", "images")


def finding_rows(result: Result) -> list[tuple[Any, ...]]:
    return [
        (result.source, number, one.type, *one.box, one.confidence, one.diameter_mm, one.malignancy, one.diagnosis)
        for number, one in enumerate(result.findings, 1)
    ]


def file_row(result: Result) -> tuple[Any, ...]:
    side, view = (result.image.side, result.image.view) if result.image else (None, None)
    # An empty cell, because 0 findings would read as normal.
    findings = len(result.findings) if result.assessment and not result.classification else None
    outcome = (result.status, result.reason, result.assessment, result.malignancy, findings)
    found = result.classification
    verdict = (found.label, found.probabilities[found.label]) if found else (None, None)
    return (result.source, *outcome, result.study, side, view, "; ".join(result.warnings), *verdict)
