"""Computer-aided diagnosis for mammograms: `cad.Pipeline().run("scan.dcm")`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cad.batch.run import run_batch
    from cad.errors import CadError
    from cad.exams import Breast, Exam
    from cad.findings import Box, Finding, Result
    from cad.pipeline import Pipeline
    from cad.store.results import read_results
    from cad.whole_image.classifier import WholeImageClassifier

__version__ = "0.5.0"
__all__ = [
    "Box",
    "Breast",
    "CadError",
    "Exam",
    "Finding",
    "Pipeline",
    "Result",
    "WholeImageClassifier",
    "read_results",
    "run_batch",
]

# Imported on first use, so that `cad --help` does not wait for NumPy and the runtime.
_HOMES = {
    "Box": "findings",
    "Breast": "exams",
    "CadError": "errors",
    "Exam": "exams",
    "Finding": "findings",
    "Pipeline": "pipeline",
    "Result": "findings",
    "WholeImageClassifier": "whole_image.classifier",
    "read_results": "store.results",
    "run_batch": "batch.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cad' has no attribute {name!r}")
    return getattr(import_module(f"cad.{_HOMES[name]}"), name)
