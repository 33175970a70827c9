"""Segmentation: a binary segment for each finding."""

import numpy as np
from highdicom import AlgorithmIdentificationSequence, seg
from pydicom import Dataset
from pydicom.sr.codedict import codes

from cad.findings import DicomObject, Finding, LesionType
from cad.images.polygons import polygon_mask
from cad.outputs.dicom.source import ALGORITHM, RESEARCH_NOTE, Source
from cad.outputs.dicom.terms import FINDING_CODES, closed_outline, colour_of


def segmentation(source: Source) -> Dataset:
    findings, size = source.result.findings, (source.reference.Columns, source.reference.Rows)
    masks = [polygon_mask(closed_outline(finding), *size) > 0 for finding in findings]
    # The object must have a segment and a frame, so no findings are one empty segment.
    segments = seg.Segmentation(
        [source.reference],
        np.stack(masks or [np.zeros(size[::-1], bool)], axis=-1)[None],
        seg.SegmentationTypeValues.BINARY,
        [_description(source, number, finding) for number, finding in enumerate(findings or [None], 1)],
        content_label="CAD",
        content_description=RESEARCH_NOTE,
        omit_empty_frames=False,
        **source.new_series(DicomObject.SEGMENTATION),
    )
    segments.PatientOrientation = source.orientation
    return segments


def _description(source: Source, number: int, finding: Finding | None) -> seg.SegmentDescription:
    label = f"{finding.type} {number}{'' if finding.outline else ' (box only)'}" if finding else "no findings"
    return seg.SegmentDescription(
        number,
        label,
        codes.SCT.MorphologicallyAbnormalStructure,
        FINDING_CODES[finding.type if finding else LesionType.MASS],
        seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        AlgorithmIdentificationSequence(ALGORITHM, codes.DCM.ArtificialIntelligence, source.version),
        tracking_uid=source.uid_for("finding", number),
        tracking_id=label,
        display_color=colour_of(finding.diagnosis if finding else None),
    )
