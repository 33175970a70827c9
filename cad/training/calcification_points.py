"""The calcifications' operating points. They hold for the fusion, so they depend on the detector too."""

from collections.abc import Sequence

import numpy as np

from cad.config.training import CalcificationTraining
from cad.datasets.cases import Case, in_split
from cad.errors import CadError
from cad.evaluation.detection import FALSE_MARK_RATES, GROUPS, Marks
from cad.files import write_atomically
from cad.findings import Finding, Split
from cad.models import SPECK_MODEL, find_model
from cad.pipeline import Pipeline
from cad.runtime import Network
from cad.stages.calcifications import find_calcifications
from cad.training.detect_figures import lowest_confidence
from cad.training.run import Run


def chosen_points(
    run: Run, cases: Sequence[Case], network: Network, settings: CalcificationTraining
) -> tuple[dict[str, float], dict[str, float]]:
    """The confidence of each operating point, and the figures on val.

    Args:
        run: It names the detector.
        cases: The train and val images. False marks come from few patients, so val alone has too few to count.
        network: The speck model.
        settings: They hold the false marks that each point may make.
    """
    pipeline = Pipeline(weights=run.folder_with("detect"), threads=1)

    def found_in(case: Case) -> list[Finding] | None:
        fine = case.fine_frame()
        if not fine.can_show_specks:
            return None
        return find_calcifications(fine, network, pipeline.detection(fine.frame).offered_calcifications)

    found = zip(cases, run.prepared(found_in, cases, "detecting"), strict=True)
    assessed = {case: own for case, own in found if own is not None}
    if not assessed:
        raise CadError("the images are too coarse to show calcifications")
    marks, on_val = (
        Marks.collect(some, [assessed[case] for case in some], GROUPS["calcifications"])
        for some in (list(assessed), in_split(assessed, Split.VAL))
    )
    thresholds = {str(point): lowest_confidence(marks, rate) for point, rate in settings.false_marks.items()}
    figures = {"images": float(len(on_val.patients)), "lesions": float(on_val.lesions.sum())}
    if on_val.lesions.any():
        figures["mean sensitivity"] = float(np.mean([on_val.sensitivity_at(rate) for rate in FALSE_MARK_RATES]))
    return thresholds, figures


def choose_again(run: Run, cases: Sequence[Case], settings: CalcificationTraining) -> None:
    """Writes the speck model of `run`, else the shipped one, into `run.folder` with thresholds for its detector."""
    model = find_model(SPECK_MODEL, run.folder_with(SPECK_MODEL))
    thresholds, figures = chosen_points(run, cases, model.open(threads=1), settings)
    rounded = {name: round(value, 4) for name, value in figures.items()}
    manifest = model.manifest.model_copy(update={"thresholds": thresholds, "val": rounded})
    write_atomically(run.folder / f"{SPECK_MODEL}.onnx", model.verified_bytes())
    write_atomically(run.folder / f"{SPECK_MODEL}.json", manifest.model_dump_json(indent=1) + "\n")
    shown = "  ".join(f"{name} {value:g}" for name, value in thresholds.items())
    run.console.print(f"{SPECK_MODEL} are marked from these confidences: {shown}")
