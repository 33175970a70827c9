"""The scores in a results folder, without its findings and outlines."""

from pathlib import Path

from cad.errors import CadError
from cad.findings import ImageInfo, Result, Scale
from cad.store.records import ExamScores, ImageScores
from cad.store.results import read_results


def read_scores(folder: Path) -> tuple[list[ExamScores], str]:
    """The folder's exams, and the name of the preset that its latest run used."""
    with read_results(folder) as results:
        exams = list(results.scores())
        preset = results.about.get("model", {}).get("name", "")
    if not any(exam.malignancy is not None for exam in exams):
        raise CadError(f"{folder}: no mammogram in these results has a malignancy; make them with `cad run`")
    return exams, preset


def models_of(exams: list[ExamScores]) -> set[str | None]:
    """The hashes of the models behind the scores. None stands for an exam that mixes several."""
    return {exam.model for exam in exams if exam.malignancy is not None}


def as_result(image: ImageScores, scale: Scale | None) -> Result:
    """As much of an image's result as decides the score of its breast, and whether that is cleared."""
    return Result(
        image.source,
        image.status,
        image=ImageInfo(0, 0, image.side, image.view),
        assessment=image.assessment,
        malignancy=image.malignancy,
        scale=scale,
        sha256=image.sha256,
    )
