"""Mammography CAD SR, TID 4000. highdicom has no writer for it, and no by-reference items."""

from collections.abc import Iterable, Iterator

import numpy as np
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cad.findings import DicomObject, Finding, LesionType, Stage, Status
from cad.images.dicom_header import VIEW_CODES
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, Source
from cad.outputs.dicom.terms import BREAST_CODES, FINDING_CODES, MILLIMETRE, PERCENT, closed_outline, percentages

DCM = codes.DCM
# The root, its second child (the image library), and that one's first.
_PLACE_OF_IMAGE = [1, 2, 1]
_CONTAINS, _PROPERTY, _MODIFIER, _CONTEXT = "CONTAINS", "HAS PROPERTIES", "HAS CONCEPT MOD", "HAS ACQ CONTEXT"


def cad_sr(source: Source, stage: Stage) -> Dataset:
    result, reference = source.result, source.reference
    image = sr.ImageContentItem(
        DCM.ImageLibrary, reference.SOPClassUID, reference.SOPInstanceUID, relationship_type=_CONTAINS
    )
    root = sr.ContainerContentItem(DCM.MammographyCADReport, is_content_continuous=False, template_id="4000")
    root.ContentSequence = sr.ContentSequence([image])
    report = sr.ComprehensiveSR([reference], root, is_complete=True, **source.new_series(DicomObject.CAD_SR))
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = uid.MammographyCADSRStorage
    # An entry of the image library has no name.
    del image.ConceptNameCodeSequence

    failed = result.status == Status.FAILED
    if failed:
        summary = DCM.NoAlgorithmsSucceededWithoutFindings
    else:
        summary = (
            DCM.AllAlgorithmsSucceededWithFindings if result.findings else DCM.AllAlgorithmsSucceededWithoutFindings
        )
    # Regions that the user gave were not detected.
    was_detected = all(finding.confidence is not None for finding in result.findings)
    detections = FINDING_CODES.values() if was_detected else []
    analyses = [DCM.IndividualImpressionRecommendationAnalysis] if stage in (Stage.RUN, Stage.CLASSIFY) else []
    return _with(
        report,
        _code(_MODIFIER, DCM.LanguageOfContentItemAndDescendants, Code("en", "RFC5646", "English")),
        _container(_CONTAINS, DCM.ImageLibrary, _with(image, *_acquisition_context(source))),
        _code(
            _CONTAINS,
            DCM.CADProcessingAndFindingsSummary,
            summary,
            *(_impression(source, one) for one in result.findings),
        ),
        _performed(
            source,
            DCM.SummaryOfDetections,
            DCM.FailedDetections if failed else DCM.SuccessfulDetections,
            DCM.DetectionPerformed,
            detections,
        ),
        _performed(
            source,
            DCM.SummaryOfAnalyses,
            DCM.FailedAnalyses if failed else DCM.SuccessfulAnalyses,
            DCM.AnalysisPerformed,
            analyses,
        ),
    )


def _acquisition_context(source: Source) -> Iterator[Dataset]:
    """TID 4020."""
    image = source.result.image
    if image and image.side:
        yield _code(_CONTEXT, DCM.ImageLaterality, BREAST_CODES[image.side])
    if image and image.view:
        view = next(code for code in codes.cid4014.concepts.values() if code.value in VIEW_CODES[image.view])
        yield _code(_CONTEXT, DCM.ImageView, view)
    for name, letters in zip(
        (DCM.PatientOrientationRow, DCM.PatientOrientationColumn), source.orientation or (), strict=False
    ):
        yield sr.TextContentItem(name, letters, _CONTEXT)
    for keyword in ("StudyDate", "StudyTime", "ContentDate", "ContentTime"):
        if value := source.valid(keyword):
            item = sr.DateContentItem if keyword.endswith("Date") else sr.TimeContentItem
            yield item(getattr(DCM, keyword), value, _CONTEXT)
    if image and image.pixel_mm:
        for name in (DCM.HorizontalPixelSpacing, DCM.VerticalPixelSpacing):
            yield sr.NumContentItem(name, image.pixel_mm, MILLIMETRE, relationship_type=_CONTEXT)


def _impression(source: Source, finding: Finding) -> Dataset:
    """TID 4003, holding one TID 4006."""
    numbers = [(name, value, PERCENT) for name, value in percentages(finding)]
    # The template has no row for a distortion's size.
    diameter = None if finding.type == LesionType.DISTORTION else finding.diameter_mm
    sizes = [] if diameter is None else [(codes.SCT.LongAxis, diameter, MILLIMETRE)]
    single_image_finding = _code(
        _CONTAINS,
        DCM.SingleImageFinding,
        FINDING_CODES[finding.type],
        _rendering_intent(),
        *_algorithm(source),
        *(sr.NumContentItem(*number, relationship_type=_PROPERTY) for number in numbers),
        _geometry(DCM.Center, "POINT", np.array([finding.box.centre])),
        _geometry(DCM.Outline, "POLYLINE", closed_outline(finding)),
        *(sr.NumContentItem(*size, relationship_type=_PROPERTY) for size in sizes),
    )
    return _container(
        "INFERRED FROM", DCM.IndividualImpressionRecommendation, _rendering_intent(), single_image_finding
    )


def _performed(source: Source, summary: Code, group: Code, name: Code, kinds: Iterable[Code]) -> Dataset:
    """TID 4015 with 4017, or TID 4016 with 4018."""
    items = [_code(_CONTAINS, name, kind, *_algorithm(source), _to_the_image(_PROPERTY)) for kind in kinds]
    if not items:
        return _code(_CONTAINS, summary, DCM.NotAttempted)
    status = DCM.Failed if source.result.status == Status.FAILED else DCM.Succeeded
    return _code(_CONTAINS, summary, status, _container("INFERRED FROM", group, *items))


def _algorithm(source: Source) -> list[Dataset]:
    """TID 4019."""
    texts = (
        (DCM.AlgorithmName, ALGORITHM),
        (DCM.AlgorithmVersion, source.version),
        (DCM.AlgorithmParameters, RESEARCH_NOTE),
    )
    return [sr.TextContentItem(name, text, _PROPERTY) for name, text in texts]


def _rendering_intent() -> Dataset:
    return _code(_MODIFIER, DCM.RenderingIntent, DCM.PresentationRequiredRenderingDeviceIsExpectedToPresent)


def _geometry(name: Code, graphic_type: str, points: np.ndarray) -> Dataset:
    return _with(
        sr.ScoordContentItem(name, graphic_type, points, relationship_type=_PROPERTY), _to_the_image("SELECTED FROM")
    )


def _to_the_image(relationship: str) -> Dataset:
    item = Dataset()
    item.RelationshipType, item.ReferencedContentItemIdentifier = relationship, _PLACE_OF_IMAGE
    return item


def _code(relationship: str, name: Code, value: Code, *children: Dataset) -> Dataset:
    return _with(sr.CodeContentItem(name, value, relationship), *children)


def _container(relationship: str, name: Code, *children: Dataset) -> Dataset:
    return _with(sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=relationship), *children)


def _with(item: Dataset, *children: Dataset) -> Dataset:
    if children:
        item.add_new("ContentSequence", "SQ", list(children))
    return item
