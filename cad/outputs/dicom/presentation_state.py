"""Grayscale Softcopy Presentation State: the marks and the exam's verdicts, over the images as they were analysed."""

from collections.abc import Iterator, Sequence

import numpy as np
from highdicom import ReferencedImageSequence, pr
from pydicom import Dataset

from cad.findings import Box, Diagnosis, DicomObject, Finding
from cad.outputs.dicom.display import common_display
from cad.outputs.dicom.source import RESEARCH_NOTE, ExamSource, Source
from cad.outputs.dicom.terms import closed_outline, colour_of, focus_colour, verdicts
from cad.outputs.overlay import FOCUS_TEXT, describe

_PIXEL, _DISPLAY = pr.AnnotationUnitsValues.PIXEL, pr.AnnotationUnitsValues.DISPLAY
# A viewer colours by layer.
_NOTE_LAYER = pr.GraphicLayer("NOTE", 1)
_FOCUS_LAYER = pr.GraphicLayer("FOCUS", 2, display_color=focus_colour())
_LAYERS = {
    diagnosis: pr.GraphicLayer((diagnosis or "not scored").upper(), order, display_color=colour_of(diagnosis))
    for order, diagnosis in enumerate([None, *Diagnosis], 3)
}


def presentation_state(study: ExamSource, sources: Sequence[Source]) -> Dataset:
    """For grey images of one SOP class, which is all that one state may hold."""
    # highdicom takes only images of one size, so it gets the first, and the parts that name images are written here.
    state = pr.GrayscaleSoftcopyPresentationState(
        [sources[0].stand_in],
        content_label="CAD",
        content_description=RESEARCH_NOTE,
        **study.identity(DicomObject.PRESENTATION_STATE, sources),
    )
    state.ReferencedSeriesSequence = list(_referenced_series(sources))
    state.DisplayedAreaSelectionSequence = [_whole_area(source) for source in sources]

    marks = [mark for source in sources for mark in _annotations(study, source)]
    used = {mark.GraphicLayer for mark in marks}
    layers = (_NOTE_LAYER, _FOCUS_LAYER, *_LAYERS.values())
    state.GraphicAnnotationSequence = marks
    state.GraphicLayerSequence = [layer for layer in layers if layer.GraphicLayer in used]

    shared_steps, vois = common_display([source.reference for source in sources])
    for voi, source in zip(vois, sources, strict=True):
        voi.ReferencedImageSequence = ReferencedImageSequence([source.stand_in])
    state.update(shared_steps)
    state.SoftcopyVOILUTSequence = vois

    sides = {source.result.side for source in sources}
    state.BodyPartExamined, state.Laterality = (
        "BREAST",
        sides.pop() if len(study.exam.breasts) == len(sides) == 1 else "",
    )
    return state


def _referenced_series(sources: Sequence[Source]) -> Iterator[Dataset]:
    images: dict[str, list[Dataset]] = {}
    for source in sources:
        images.setdefault(source.reference.SeriesInstanceUID, []).append(source.stand_in)
    for series_uid, in_series in images.items():
        series = Dataset()
        series.SeriesInstanceUID = series_uid
        series.ReferencedImageSequence = ReferencedImageSequence(in_series)
        yield series


def _whole_area(source: Source) -> Dataset:
    area = Dataset()
    area.ReferencedImageSequence = ReferencedImageSequence([source.stand_in])
    area.DisplayedAreaTopLeftHandCorner = [1, 1]
    area.DisplayedAreaBottomRightHandCorner = [source.reference.Columns, source.reference.Rows]
    area.PresentationSizeMode, area.PresentationPixelAspectRatio = "SCALE TO FIT", [1, 1]
    return area


def _annotations(study: ExamSource, source: Source) -> Iterator[pr.GraphicAnnotation]:
    lines = [f"cad. {RESEARCH_NOTE}.", *verdicts(study.exam)]
    note = pr.TextObject("\r\n".join(lines), _DISPLAY, (0.01, 0.01, 0.99, 0.13))
    yield pr.GraphicAnnotation([source.stand_in], _NOTE_LAYER, text_objects=[note])
    for number, finding in enumerate(source.result.findings, 1):
        link = study.link_of(source, finding)
        label = describe(number, finding) + (f", {link.quadrant}" if link else "")
        yield _mark(source, finding, label, _LAYERS[finding.diagnosis])
    if source.result.focus:
        yield _mark(source, source.result.focus, FOCUS_TEXT, _FOCUS_LAYER)


def _mark(source: Source, region: Finding | Box, label: str, layer: pr.GraphicLayer) -> pr.GraphicAnnotation:
    points = np.clip(closed_outline(region), 0, (source.reference.Columns, source.reference.Rows))
    below = pr.TextObject(label, _PIXEL, anchor_point=tuple(points[points[:, 1].argmax()]))
    outline = pr.GraphicObject(pr.GraphicTypeValues.POLYLINE, points, _PIXEL)
    return pr.GraphicAnnotation([source.stand_in], layer, graphic_objects=[outline], text_objects=[below])
