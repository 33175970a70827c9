"""Mammography CAD SR, TID 4000, for one exam. highdicom has no writer for it."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cad.findings import Box, DicomObject, Finding, LesionType, Link, Stage
from cad.images.dicom_header import VIEW_CODES
from cad.outputs.dicom import terms
from cad.outputs.dicom.content import (
    CONTAINS,
    CONTEXT,
    INFERRED,
    MODIFIER,
    PROPERTY,
    by_reference,
    code,
    container,
    number,
    text,
    with_children,
)
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, ExamSource, Source
from cad.outputs.dicom.terms import BREAST_CODES, DCM, FINDING_CODES, MILLIMETRE, SCT
from cad.outputs.overlay import FOCUS_TEXT

_PLACE_OF_LIBRARY = [1, 2]  # the root, and its second child


def cad_sr(study: ExamSource) -> Dataset:
    entries = [
        sr.ImageContentItem(DCM.ImageLibrary, image.SOPClassUID, image.SOPInstanceUID, relationship_type=CONTAINS)
        for image in (source.stand_in for source in study.images)
    ]
    root = sr.ContainerContentItem(DCM.MammographyCADReport, is_content_continuous=False, template_id="4000")
    root.ContentSequence = sr.ContentSequence(entries)
    report = sr.ComprehensiveSR(
        [source.stand_in for source in study.images],
        root,
        is_complete=study.exam.complete,
        **study.identity(DicomObject.CAD_SR, study.images),
    )
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = uid.MammographyCADSRStorage
    for entry, source in zip(entries, study.images, strict=True):
        # An entry of the image library has no name.
        del entry.ConceptNameCodeSequence
        with_children(entry, *_acquisition_context(source))
    return with_children(
        report,
        code(MODIFIER, DCM.LanguageOfContentItemAndDescendants, Code("en", "RFC5646", "English")),
        container(CONTAINS, DCM.ImageLibrary, *entries),
        code(
            CONTAINS,
            DCM.CADProcessingAndFindingsSummary,
            terms.processing_summary(study.exam),
            *_overall_impression(study),
            *_individual_impressions(study),
        ),
        _performed(
            study,
            _detections,
            (DCM.SummaryOfDetections, DCM.SuccessfulDetections, DCM.FailedDetections, DCM.DetectionPerformed),
        ),
        _performed(
            study, _analyses, (DCM.SummaryOfAnalyses, DCM.SuccessfulAnalyses, DCM.FailedAnalyses, DCM.AnalysisPerformed)
        ),
    )


def _acquisition_context(source: Source) -> Iterator[Dataset]:
    """TID 4020."""
    result, reference = source.result, source.reference
    if result.side:
        yield code(CONTEXT, DCM.ImageLaterality, BREAST_CODES[result.side])
    # A view that was inferred from the pixels is no fact of the acquisition.
    if result.view in VIEW_CODES and not (result.image and result.image.view_inferred):
        view = next(one for one in codes.cid4014.concepts.values() if one.value in VIEW_CODES[result.view])
        modifiers = [
            code(MODIFIER, DCM.ImageViewModifier, Code(item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning))
            for item in reference.ViewModifierCodeSequence
        ]
        yield code(CONTEXT, DCM.ImageView, view, *modifiers)
    directions = (DCM.PatientOrientationRow, DCM.PatientOrientationColumn)
    for name, letters in zip(directions, reference.get("PatientOrientation", ()), strict=False):
        yield text(CONTEXT, name, letters)
    for keyword in ("StudyDate", "StudyTime", "ContentDate", "ContentTime"):
        if value := reference.get(keyword):
            item = sr.DateContentItem if keyword.endswith("Date") else sr.TimeContentItem
            yield item(getattr(DCM, keyword), value, CONTEXT)
    if result.image and result.image.pixel_mm:
        for name in (DCM.HorizontalPixelSpacing, DCM.VerticalPixelSpacing):
            yield number(CONTEXT, name, result.image.pixel_mm, MILLIMETRE)


def _overall_impression(study: ExamSource) -> Iterator[Dataset]:
    """TID 4002: the verdicts in words, then the score of the exam and of each breast."""
    exam = study.exam
    yield text(PROPERTY, DCM.ImpressionDescription, terms.impression(exam))
    yield from _algorithm(study.version)
    scores = [(None, exam.malignancy), *((breast.side, breast.malignancy) for breast in exam.breasts)]
    for side, score in scores:
        if score is not None:
            laterality = [code(MODIFIER, SCT.Laterality, BREAST_CODES[side])] if side else []
            derivation = code(MODIFIER, DCM.Derivation, DCM.ArtificialIntelligence)
            yield number(PROPERTY, terms.MALIGNANCY, score, terms.NO_UNITS, *laterality, derivation)


def _individual_impressions(study: ExamSource) -> Iterator[Dataset]:
    """A TID 4003 for each lesion, for each focus, and for the breasts' density."""
    written: set[Link] = set()
    for source in study.analysed:
        for finding in source.result.findings:
            link = study.link_of(source, finding)
            if link is None:
                yield _impression(source, _single_image_finding(CONTAINS, study, source, finding), [finding])
            elif link not in written:
                written.add(link)
                yield _impression(source, _composite(study, link), [study.at(link.cc)[1], study.at(link.mlo)[1]])
        if source.result.focus:
            yield _impression(source, _focus(study, source, source.result.focus))
    if study.exam.density and study.analysed:
        density = code(PROPERTY, SCT.BreastComposition, terms.DENSITY_CODES[study.exam.density])
        first = study.analysed[0]
        yield _impression(first, _feature(CONTAINS, first, SCT.BreastComposition, density))


def _impression(source: Source, subject: Dataset, findings: Sequence[Finding] = ()) -> Dataset:
    """A lesion takes the higher BI-RADS category of its two views."""
    body = []
    if category := max((finding.birads for finding in findings if finding.birads), default=None):
        body.append(code(CONTAINS, DCM.AssessmentCategory, terms.BIRADS_CODES[category]))
        body += _algorithm(source.version, CONTAINS)
    return container(INFERRED, DCM.IndividualImpressionRecommendation, _rendering_intent(), *body, subject)


def _composite(study: ExamSource, link: Link) -> Dataset:
    """TID 4004. What is a density on one view is a mass on two."""
    views = [study.at(link.cc), study.at(link.mlo)]
    types = [finding.type for _, finding in views]
    return code(
        CONTAINS,
        DCM.CompositeFeature,
        codes.cid6016.MammographicBreastMass if LesionType.MASS in types else terms.finding_code(views[0][1]),
        _rendering_intent(),
        code(PROPERTY, DCM.CompositeType, DCM.TargetContentItemsAreRelatedSpatially),
        code(PROPERTY, DCM.ScopeOfFeature, DCM.FeatureDetectedOnMultipleImages),
        *_algorithm(study.version),
        code(PROPERTY, *terms.QUADRANT_CODES[link.quadrant]),
        *(_single_image_finding(INFERRED, study, source, finding) for source, finding in views),
    )


def _single_image_finding(relationship: str, study: ExamSource, source: Source, finding: Finding) -> Dataset:
    properties = [number(PROPERTY, *share) for share in terms.percentages(finding)]
    properties += _geometry(study, source, finding)
    # The template has no rows for a distortion's size, shape or margin.
    if finding.type != LesionType.DISTORTION:
        properties += [code(PROPERTY, *descriptor) for descriptor in terms.descriptors(finding)]
    properties += [number(PROPERTY, *count) for count in terms.counts(finding)]
    if finding.type != LesionType.DISTORTION and finding.diameter_mm is not None:
        properties.append(number(PROPERTY, SCT.LongAxis, finding.diameter_mm, MILLIMETRE))
    return _feature(relationship, source, terms.finding_code(finding), *properties)


def _focus(study: ExamSource, source: Source, box: Box) -> Dataset:
    """TID 4013, the template's place for a region that is no lesion."""
    description = text(PROPERTY, DCM.SelectedRegionDescription, FOCUS_TEXT)
    return _feature(CONTAINS, source, DCM.SelectedRegion, *_geometry(study, source, box), description)


def _feature(relationship: str, source: Source, kind: Code, *properties: Dataset) -> Dataset:
    """TID 4006."""
    return code(
        relationship, DCM.SingleImageFinding, kind, _rendering_intent(), *_algorithm(source.version), *properties
    )


def _geometry(study: ExamSource, source: Source, region: Finding | Box) -> list[Dataset]:
    """TID 4021."""
    box = region if isinstance(region, Box) else region.box
    shapes = ((DCM.Center, "POINT", np.array([box.centre])), (DCM.Outline, "POLYLINE", terms.closed_outline(region)))
    return [
        with_children(
            sr.ScoordContentItem(name, graphic_type, points, relationship_type=PROPERTY),
            _to_image("SELECTED FROM", study, source),
        )
        for name, graphic_type, points in shapes
    ]


def _detections(source: Source) -> list[Code]:
    """Regions that the user gave were not detected, whatever confidence came with them."""
    return list(FINDING_CODES.values()) if source.stage in (Stage.RUN, Stage.DETECT) else []


def _analyses(source: Source) -> list[Code]:
    scoring = [DCM.IndividualImpressionRecommendationAnalysis] if source.stage in (Stage.RUN, Stage.CLASSIFY) else []
    return scoring + ([SCT.BreastCompositionAnalysis] if source.result.density else [])


def _performed(study: ExamSource, attempted: Callable[[Source], list[Code]], names: Sequence[Code]) -> Dataset:
    """TID 4015 with 4017, or TID 4016 with 4018: what was tried on which images, and whether it worked."""
    summary, successful, failed, performed = names
    groups = {}
    for group, succeeded in ((successful, True), (failed, False)):
        images: dict[tuple[Code, str], list[Dataset]] = {}
        for source in study.images:
            for kind in (kind for kind in attempted(source) if _has_succeeded(source, kind) == succeeded):
                images.setdefault((kind, source.version), []).append(_to_image(PROPERTY, study, source))
        items = [code(CONTAINS, performed, kind, *_algorithm(version), *to) for (kind, version), to in images.items()]
        if items:
            groups[succeeded] = container(INFERRED, group, *items)
    statuses = {(): DCM.NotAttempted, (True,): DCM.Succeeded, (False,): DCM.Failed}
    return code(CONTAINS, summary, statuses.get(tuple(groups), DCM.PartiallySucceeded), *groups.values())


def _has_succeeded(source: Source, kind: Code) -> bool:
    is_too_coarse = source.result.calcifications_assessed is False and kind == FINDING_CODES[LesionType.CALCIFICATION]
    return source.is_analysed and not is_too_coarse


def _algorithm(version: str, relationship: str = PROPERTY) -> list[Dataset]:
    """TID 4019."""
    texts = ((DCM.AlgorithmName, ALGORITHM), (DCM.AlgorithmVersion, version), (DCM.AlgorithmParameters, RESEARCH_NOTE))
    return [text(relationship, name, value) for name, value in texts]


def _rendering_intent() -> Dataset:
    return code(MODIFIER, DCM.RenderingIntent, DCM.PresentationRequiredRenderingDeviceIsExpectedToPresent)


def _to_image(relationship: str, study: ExamSource, source: Source) -> Dataset:
    return by_reference(relationship, [*_PLACE_OF_LIBRARY, study.images.index(source) + 1])
