"""Measures a pipeline on one split of labelled data."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cad.analysis import Analysis
from cad.datasets.cases import Case, in_split
from cad.evaluation.left_out import without_patients
from cad.evaluation.observe import Observation, observe
from cad.evaluation.plots import write_plots
from cad.evaluation.sections import Section, sections
from cad.files import write_atomically
from cad.findings import SCHEMA, OperatingPoint, Split, Stage, not_analysed
from cad.pipeline import Pipeline
from cad.threads import Progress, map_in_threads

_POOLED = "all data sets"


@dataclass(frozen=True)
class Evaluation:
    report: dict[str, Any]
    sections: dict[str, list[Section]]  # by data set

    def write(self, folder: Path) -> dict[str, Any]:
        write_atomically(folder / "metrics.json", json.dumps(self.report, indent=1) + "\n")
        write_plots({name: found for name, found in self.sections.items() if name != _POOLED}, folder)
        return self.report


def evaluate(
    pipeline: Pipeline,
    cases: Sequence[Case],
    split: Split = Split.TEST,
    progress: Progress | None = None,
    on_analysis: Callable[[Case, Analysis], None] | None = None,
) -> Evaluation:
    """An image that cannot be analysed counts as one where nothing was found, so a failure never helps."""
    chosen = in_split(cases, split)
    seen = {patient for model in pipeline.models.all for patient in model.manifest.public_patients_seen}
    left_out = {case.patient for case in chosen} & seen if split == Split.TEST else set()
    chosen = without_patients(chosen, left_out, split)

    def observed(case: Case) -> Observation:
        analysis = pipeline.analyse(case.image, Stage.RUN)
        if on_analysis:
            on_analysis(case, analysis)
        return observe(pipeline, case, analysis)

    observations = list(map_in_threads(observed, chosen, progress))

    groups: dict[str, list[Observation]] = {}
    for observation in observations:
        groups.setdefault(observation.case.dataset, []).append(observation)
    if len(groups) > 1:
        groups[_POOLED] = observations
    points = {point: pipeline.models.operating_point(point) for point in OperatingPoint}
    measured = {name: sections(group, points) for name, group in groups.items()}
    report = {
        "schema": SCHEMA,
        "split": split,
        "model": asdict(pipeline.model),
        **pipeline.thresholds._asdict(),
        "left_out_patients": len(left_out),
        "not_analysed": not_analysed(observation.result for observation in observations),
        "datasets": {
            name: {
                "images": len(group),
                "patients": len({observation.case.patient for observation in group}),
                "sections": {one.name: {"counts": one.counts, "figures": one.figures} for one in measured[name]},
            }
            for name, group in groups.items()
        },
    }
    return Evaluation(report, measured)
