"""Segmentation of one image: a binary segment for each finding."""

import numpy as np
from highdicom import AlgorithmIdentificationSequence, seg
from pydicom import Dataset

from cad.findings import DicomObject, Finding, LesionType
from cad.images.polygons import polygon_mask
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, Source
from cad.outputs.dicom.terms import DCM, FINDING_CODES, SCT, closed_outline, colour_of, focus_colour
from cad.outputs.overlay import FOCUS_TEXT


def segmentation(source: Source) -> Dataset:
    result, size = source.result, (source.reference.Columns, source.reference.Rows)
    masks = [polygon_mask(closed_outline(finding), *size) > 0 for finding in result.findings]
    described: list[Finding | None] = list(result.findings)
    # The object must have a segment and a frame, so no findings are one empty segment.
    if result.focus or not masks:
        masks.append(
            polygon_mask(closed_outline(result.focus), *size) > 0 if result.focus else np.zeros(size[::-1], bool)
        )
        described.append(None)
    segments = seg.Segmentation(
        [source.stand_in],
        np.stack(masks, axis=-1)[None],
        seg.SegmentationTypeValues.BINARY,
        [_description(source, number, finding) for number, finding in enumerate(described, 1)],
        content_label="CAD",
        content_description=f"{source.name} {RESEARCH_NOTE}".strip(),
        omit_empty_frames=False,
        **source.identity(DicomObject.SEGMENTATION),
    )
    segments.PatientOrientation = source.reference.get("PatientOrientation")
    return segments


def _description(source: Source, number: int, finding: Finding | None) -> seg.SegmentDescription:
    """Without a finding, it describes the image's focus or its lack of findings."""
    category = SCT.MorphologicallyAbnormalStructure
    if finding:
        label = f"{finding.type} {number}{'' if finding.outline else ' (box only)'}"
        kind, colour = FINDING_CODES[finding.type], colour_of(finding.diagnosis)
    elif source.result.focus:
        label, category, kind, colour = FOCUS_TEXT, SCT.SpatialAndRelationalConcept, DCM.SelectedRegion, focus_colour()
    else:
        label, kind, colour = "no findings in this image", FINDING_CODES[LesionType.MASS], colour_of(None)
    return seg.SegmentDescription(
        number,
        label,
        category,
        kind,
        seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        AlgorithmIdentificationSequence(ALGORITHM, DCM.ArtificialIntelligence, source.version),
        tracking_uid=source.tracking_uid(finding),
        tracking_id=label,
        display_color=colour,
    )
