"""Measurement report, TID 1500, for one exam."""

from typing import Any

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from cad.exams import SIDES, Breast, Exam
from cad.findings import MAKER, Box, DicomObject, Finding
from cad.outputs.dicom import terms
from cad.outputs.dicom.content import CONTAINS, text
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, ExamSource, Source, uid_from
from cad.outputs.dicom.terms import BREAST_CODES, DCM, MILLIMETRE, SCT
from cad.outputs.overlay import FOCUS_TEXT

_DEVICE_UID = "2.25.221430197342965416519372634085377316"
_MAMMOGRAPHY = Code("71651007", "SCT", "Mammography")


def measurement_report(study: ExamSource) -> Dataset:
    """A group for each finding and focus, then one for each breast and one for the exam."""
    groups: list[Any] = []
    for source in study.analysed:
        groups += [_finding(study, source, *numbered) for numbered in enumerate(source.result.findings, 1)]
        if source.result.focus:
            groups.append(_region(source, None, FOCUS_TEXT, source.result.focus, DCM.SelectedRegion))
    groups += [_breast(study, breast) for breast in study.exam.breasts]
    groups.append(_exam(study))
    device = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, ALGORITHM, MAKER, f"{ALGORITHM} {study.version}")
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(DCM.Device, device))
    return sr.ComprehensiveSR(
        [source.stand_in for source in study.analysed],
        sr.MeasurementReport(context, _MAMMOGRAPHY, groups),
        is_complete=study.exam.complete,
        **study.identity(DicomObject.MEASUREMENTS, study.analysed),
    )


def _finding(study: ExamSource, source: Source, number: int, finding: Finding) -> sr.ContentSequence:
    lengths = ((SCT.LongAxis, finding.diameter_mm), (DCM.DistanceFromNipple, finding.nipple_distance_mm))
    numbers = [(name, mm, MILLIMETRE) for name, mm in lengths if mm is not None] + terms.percentages(finding)
    numbers += terms.counts(finding)
    evaluations = list(terms.descriptors(finding))
    if finding.birads:
        evaluations.append((DCM.AssessmentCategory, terms.BIRADS_CODES[finding.birads]))
    label = f"{finding.type} {number}"
    if link := study.link_of(source, finding):
        evaluations.append(terms.QUADRANT_CODES[link.quadrant])
        label += f" (lesion {study.links.index(link) + 1})"
    return _region(
        source,
        finding,
        label,
        finding,
        terms.finding_code(finding),
        measurements=[sr.Measurement(*one) for one in numbers],
        qualitative_evaluations=[sr.QualitativeEvaluation(*one) for one in evaluations],
    )


def _region(
    source: Source, finding: Finding | None, label: str, region: Finding | Box, kind: Code, **content: Any
) -> sr.ContentSequence:
    image = sr.SourceImageForRegion.from_source_image(source.stand_in)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(source.tracking_uid(finding), f"{source.name} {label}".strip()),
        sr.ImageRegion("POLYLINE", terms.closed_outline(region), image),
        finding_type=kind,
        algorithm_id=_algorithm(source.version),
        finding_sites=[sr.FindingSite(BREAST_CODES.get(source.result.side or "", SCT.Breast))],
        **content,
    )


def _breast(study: ExamSource, breast: Breast) -> sr.ContentSequence:
    sources = [source for source in study.analysed if source.result.side == breast.side]
    return _verdict(study, f"{SIDES[breast.side]} breast", breast, BREAST_CODES[breast.side], sources, [])


def _exam(study: ExamSource) -> sr.ContentSequence:
    exam = study.exam
    evaluations = [(DCM.CADProcessingAndFindingsSummary, terms.processing_summary(exam))]
    if exam.density:
        evaluations.append((SCT.BreastComposition, terms.DENSITY_CODES[exam.density]))
    group = _verdict(study, "exam", exam, SCT.Breast, study.analysed, evaluations)
    group[0].ContentSequence.append(text(CONTAINS, DCM.ImpressionDescription, terms.impression(exam)))
    return group


def _verdict(
    study: ExamSource,
    label: str,
    part: Exam | Breast,
    site: Code,
    sources: list[Source],
    evaluations: list[tuple[Code, Code]],
) -> sr.ContentSequence:
    assessment = (terms.ASSESSMENT, Code(part.assessment.value, terms.OWN_SCHEME, part.assessment.value))
    scores = [] if part.malignancy is None else [sr.Measurement(terms.MALIGNANCY, part.malignancy, terms.NO_UNITS)]
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(uid_from(study.images[0].reference.StudyInstanceUID, label), label),
        algorithm_id=_algorithm(study.version),
        finding_sites=[sr.FindingSite(site)],
        measurements=scores,
        qualitative_evaluations=[sr.QualitativeEvaluation(*one) for one in (assessment, *evaluations)],
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(one.stand_in) for one in sources],
    )


def _algorithm(version: str) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(ALGORITHM, version, [RESEARCH_NOTE])
