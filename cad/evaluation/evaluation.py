"""A finished evaluation, and the folder that it becomes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cad.evaluation.page import error_lists, write_page
from cad.evaluation.plots import write_plots
from cad.evaluation.predictions import write_predictions
from cad.evaluation.section import Section, sections_as_json
from cad.evaluation.subjects import Subjects
from cad.files import write_atomically
from cad.findings import SCHEMA

METRICS_FILE = "metrics.json"
POOLED = "all data sets"


class Measured(NamedTuple):
    """One data set's part."""

    images: int
    patients: int
    sections: Sequence[Section]
    subjects: Subjects


@dataclass(frozen=True)
class Evaluation:
    title: str
    about: Mapping[str, Any]  # the fields of metrics.json besides the figures
    datasets: Mapping[str, Measured]
    notes: Sequence[str]
    by: Sequence[str] = ()

    @property
    def report(self) -> dict[str, Any]:
        datasets = {
            name: {"images": one.images, "patients": one.patients, "sections": sections_as_json(one.sections)}
            for name, one in self.datasets.items()
        }
        return {"schema": SCHEMA, **self.about, "notes": list(self.notes), "datasets": datasets}

    def write(self, folder: Path, viewer: str | None = None) -> dict[str, Any]:
        """Writes metrics.json, predictions.csv, the plots and the page, and returns what the first holds.

        Args:
            folder: Where to write.
            viewer: The address, from that folder, of a page that shows the images.
        """
        single = {name: one for name, one in self.datasets.items() if name != POOLED}
        subjects = {name: one.subjects for name, one in single.items()}
        report = self.report
        write_atomically(folder / METRICS_FILE, json.dumps(report, indent=1) + "\n")
        write_predictions(subjects, self.by, folder)
        plots = write_plots({name: one.sections for name, one in single.items()}, folder)
        sections = {name: one.sections for name, one in self.datasets.items()}
        write_page(folder, self.title, sections, plots, self.notes, error_lists(subjects, viewer))
        return report
