"""Measurement report, TID 1500."""

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cad.findings import MAKER, DicomObject, Finding
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, Source
from cad.outputs.dicom.terms import BREAST_CODES, FINDING_CODES, MILLIMETRE, PERCENT, closed_outline, percentages

_DEVICE_UID = "2.25.221430197342965416519372634085377316"
_NO_FINDINGS = codes.DCM.AllAlgorithmsSucceededWithoutFindings
_MAMMOGRAPHY = Code("71651007", "SCT", "Mammography")


def measurement_report(source: Source) -> Dataset:
    device = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, ALGORITHM, MAKER, f"{ALGORITHM} {source.version}")
    groups = [_group(source, number, finding) for number, finding in enumerate(source.result.findings, 1)]
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        _MAMMOGRAPHY,
        groups or [_nothing_found(source)],
    )
    return sr.ComprehensiveSR(
        [source.reference], content, is_complete=True, **source.new_series(DicomObject.MEASUREMENTS)
    )


def _group(source: Source, number: int, finding: Finding) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    numbers = [(name, value, PERCENT) for name, value in percentages(finding)]
    if finding.diameter_mm is not None:
        numbers.insert(0, (codes.SCT.LongAxis, finding.diameter_mm, MILLIMETRE))
    side = source.result.image.side if source.result.image else None
    image = sr.SourceImageForRegion.from_source_image(source.reference)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(source.uid_for("finding", number), f"{finding.type} {number}"),
        sr.ImageRegion("POLYLINE", closed_outline(finding), image),
        finding_type=FINDING_CODES[finding.type],
        algorithm_id=_algorithm(source),
        finding_sites=[sr.FindingSite(BREAST_CODES[side] if side else codes.SCT.Breast)],
        measurements=[sr.Measurement(*one) for one in numbers],
    )


def _nothing_found(source: Source) -> sr.MeasurementsAndQualitativeEvaluations:
    """The template wants at least one group."""
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(source.uid_for("no findings"), "no findings"),
        algorithm_id=_algorithm(source),
        qualitative_evaluations=[sr.QualitativeEvaluation(codes.DCM.CADProcessingAndFindingsSummary, _NO_FINDINGS)],
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(source.reference)],
    )


def _algorithm(source: Source) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(ALGORITHM, source.version, [RESEARCH_NOTE])
