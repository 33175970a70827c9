"""Runs a stage over files and folders, and writes every output."""

import os
from collections.abc import Sequence
from typing import Any

from cad.batch.given_regions import RegionSource
from cad.batch.plan import PathLike, Plan
from cad.batch.session import OnResult, Session
from cad.batch.summary import Summary
from cad.findings import Stage


def run_batch(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    stage: str = Stage.RUN,
    regions: PathLike | None = None,
    box: str | Sequence[float] | None = None,
    crop: bool = False,
    model: PathLike | None = None,
    exams: PathLike | None = None,
    identifiers: bool = False,
    formats: Sequence[str] | None = None,
    dicom_objects: Sequence[str] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    on_result: OnResult | None = None,
    **pipeline_options: Any,
) -> Summary:
    """Does what `cad run`, `detect`, `segment` and `classify` do. `read_results` reads what it found.

    Args:
        inputs: Files, and folders to walk.
        output: The folder of results. What earlier runs put there stays.
        stage: "run", "detect", "segment" or "classify". The last two need one of the next four.
        regions: A table of boxes, or an earlier stage's results.
        box: One region for every input, as x0, y0, x1, y1.
        crop: Whether each input is a crop of one lesion.
        model: A whole-image classifier, to use in the pipeline's place.
        exams: A table of `image, exam, side, view`, for files whose headers do not say.
        identifiers: Whether the tables get the patient id, accession number, study UID and date.
        formats: The outputs to write; by default all but "dicom" and "coco".
        dicom_objects: The kinds of DICOM object to write.
        jobs: How many worker processes; by default the cores, up to 8.
        cluster: A Dask scheduler's address, to use in their place.
        on_result: Called with each result and the summary so far, in the files' order.
        pipeline_options: Those of `Pipeline`.

    Example:
        >>> cad.run_batch("archive", "out", operating_point="sensitive").exam_assessments
    """
    plan = Plan.of(
        output,
        stage=stage,
        model=model,
        formats=formats,
        dicom_objects=dicom_objects,
        identifiers=identifiers,
        **pipeline_options,
    )
    region_source = RegionSource.of(plan, regions, box, crop)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    with Session(plan, jobs, cluster) as session:
        summary = session.analyse(paths, on_result, region_source, exams)
        # Here, so that Ctrl-C while they are written leads to one more attempt.
        session.publish()
    return summary
