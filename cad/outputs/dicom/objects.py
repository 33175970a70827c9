"""Builds the chosen objects: two kinds for each image, and three for each exam."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.uid import UID

from cad.analysis import Analysis
from cad.errors import CadError
from cad.exams import Exam, missed_images
from cad.findings import DicomObject, Stage, Status
from cad.images.dicom import read_header
from cad.images.read import is_dicom_file
from cad.images.silence import silenced
from cad.outputs.dicom.cad_sr import cad_sr
from cad.outputs.dicom.display import has_display_steps
from cad.outputs.dicom.measurements import measurement_report
from cad.outputs.dicom.presentation_state import presentation_state
from cad.outputs.dicom.reference import decoded, encoded, reference_to
from cad.outputs.dicom.secondary_capture import secondary_capture
from cad.outputs.dicom.segmentation import segmentation
from cad.outputs.dicom.source import ExamSource, Source, join_study, uid_from
from cad.outputs.dicom.terms import OWN_SCHEME

REFERENCE = ".reference"

Files = dict[str, bytes]  # by the ending of the file's name


def image_objects(
    analysis: Analysis, path: Path, stage: Stage, kinds: Collection[DicomObject]
) -> tuple[Files, list[str]]:
    """One image's objects and its REFERENCE for `exam_objects`, and a warning for what this input cannot give.

    Args:
        analysis: Of an image that was analysed, failed or was skipped.
        path: The input file.
        stage: The command that made the result.
        kinds: The objects that are wanted.
    """
    result = analysis.result
    is_analysed = result.status == Status.ANALYSED
    with silenced():
        try:
            if not is_dicom_file(path):
                raise CadError("the input is no DICOM file, so there is no study to join")
            source = Source(reference_to(read_header(path), analysis.scan if is_analysed else None, stage), result)
            files = {REFERENCE: encoded(source.reference)}
        except Exception as error:  # a damaged header can make the parser raise anything
            return {}, [] if result.status == Status.SKIPPED else [f"no DICOM output: {_cause(error)}"]
        if not is_analysed:
            return files, []
        problems = []
        if DicomObject.PRESENTATION_STATE in kinds and not has_display_steps(source.reference):
            problems.append("no DICOM presentation-state: it applies to grey images, and this one is stored in colour")
        builders = {
            DicomObject.SEGMENTATION: partial(segmentation, source),
            DicomObject.SECONDARY_CAPTURE: partial(secondary_capture, source, analysis),
        }
        for kind in (kind for kind in builders if kind in kinds):
            try:
                files[f".{kind}.dcm"] = _finished(builders[kind](), [source], None)
            except Exception as error:  # one odd header must not cost the image its other outputs
                problems.append(f"no DICOM {kind}: {_cause(error)}")
    return files, problems


def exam_objects(
    exam: Exam,
    references: Sequence[bytes | None],
    kinds: Collection[DicomObject],
    earlier: Callable[[str], bytes | None] = lambda ending: None,
) -> tuple[Files, list[str]]:
    """An exam's reports and presentation state, and a warning for each that could not be made.

    Args:
        exam: With its verdicts and links.
        references: For each of its images, what `image_objects` gave under REFERENCE, or None.
        kinds: The objects that are wanted.
        earlier: Gives the exam's present file with an ending, if there is one. A new report names the one it replaces.
    """
    files: Files = {}
    problems = []
    counts = dict.fromkeys(DicomObject, 0)
    with silenced():
        for study in _studies(exam, references):
            for kind, build in _builders(study):
                if kind not in kinds:
                    continue
                counts[kind] += 1
                ending = f".{kind}.dcm" if counts[kind] == 1 else f".{counts[kind]}.{kind}.dcm"
                try:
                    files[ending] = _finished(build(), study.images, earlier(ending))
                except Exception as error:  # one odd header must not cost the exam its other outputs
                    problems.append(f"no DICOM {kind}: {_cause(error)}")
    return files, problems


def instance_uid(content: bytes) -> str:
    """The SOP Instance UID of an object that was made here."""
    return str(decoded(content).SOPInstanceUID)


def _studies(exam: Exam, references: Sequence[bytes | None]) -> list[ExamSource]:
    """An object joins one study, and a table of exams may join several."""
    missed = {id(result) for result in missed_images(exam.images)}
    studies: dict[str, dict[int, Source]] = {}
    seen = set()
    for place, (result, content) in enumerate(zip(exam.images, references, strict=True)):
        if content is None or not (result.status == Status.ANALYSED or id(result) in missed):
            continue
        source = Source(decoded(content), result)
        # A second copy of a file is no second image.
        if (identity := (source.reference.SOPInstanceUID, result.sha256, result.status)) not in seen:
            seen.add(identity)
            studies.setdefault(source.reference.StudyInstanceUID, {})[place] = source
    return [ExamSource(exam, studies[study]) for study in sorted(studies)]


def _builders(study: ExamSource) -> Iterator[tuple[DicomObject, Callable[[], Dataset]]]:
    yield DicomObject.CAD_SR, partial(cad_sr, study)
    if study.analysed:
        yield DicomObject.MEASUREMENTS, partial(measurement_report, study)
    by_class: dict[str, list[Source]] = {}
    for source in study.analysed:
        if has_display_steps(source.reference):
            by_class.setdefault(source.reference.SOPClassUID, []).append(source)
    for sop_class in sorted(by_class):
        yield DicomObject.PRESENTATION_STATE, partial(presentation_state, study, by_class[sop_class])


def _finished(new: Dataset, sources: Sequence[Source], earlier: bytes | None) -> bytes:
    if earlier and (replaced := _readable(earlier)) and replaced.StudyInstanceUID == new.StudyInstanceUID:
        # One UID must never stand for two contents, not even in the time of making.
        if replaced.SOPInstanceUID == _uid_of_issue(new, replaced.InstanceNumber):
            return earlier
        new.InstanceNumber = replaced.InstanceNumber + 1
        new.SOPInstanceUID = new.file_meta.MediaStorageSOPInstanceUID = _uid_of_issue(new, new.InstanceNumber)
        if new.Modality == "SR":
            new.PredecessorDocumentsSequence = [_predecessor(replaced)]
    if new.Modality == "SR":
        new.CodingSchemeIdentificationSequence = [CodingSchemeIdentificationItem(OWN_SCHEME, "Verdicts of cad")]
    join_study(new, sources)
    return encoded(new)


def _uid_of_issue(new: Dataset, number: int) -> UID:
    """A result can return to an earlier one. Under that one's UID, a PACS would take it for a repeat and drop it."""
    return new.SOPInstanceUID if number == 1 else uid_from(new.SOPInstanceUID, int(number))


def _readable(content: bytes) -> Dataset | None:
    """None for a file that was damaged in the output folder. It is simply written anew."""
    try:
        dataset = decoded(content)
        return dataset if dataset.InstanceNumber and encoded(dataset) == content else None
    except Exception:  # a damaged file can make the parser raise anything
        return None


def _predecessor(replaced: Dataset) -> Dataset:
    instance, series, study = Dataset(), Dataset(), Dataset()
    instance.ReferencedSOPClassUID, instance.ReferencedSOPInstanceUID = replaced.SOPClassUID, replaced.SOPInstanceUID
    series.SeriesInstanceUID, series.ReferencedSOPSequence = replaced.SeriesInstanceUID, [instance]
    study.StudyInstanceUID, study.ReferencedSeriesSequence = replaced.StudyInstanceUID, [series]
    return study


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, CadError) else f"the header cannot be used ({type(error).__name__})"
