"""Grayscale Softcopy Presentation State: the marks, over the image as it was analysed."""

import copy

import numpy as np
from highdicom import VOILUT, PresentationLUTTransformation, pr
from pydicom import Dataset
from pydicom.pixels.processing import apply_voi

from cad.errors import CadError
from cad.findings import DicomObject, Finding
from cad.images.dicom_display import has_lookup_table
from cad.images.dicom_header import numbers_of, text_of, values_of
from cad.images.scan import Scan
from cad.outputs.dicom.source import RESEARCH_NOTE, Source
from cad.outputs.dicom.terms import closed_outline, colour_of
from cad.outputs.overlay import caption, describe

_PIXEL, _DISPLAY = pr.AnnotationUnitsValues.PIXEL, pr.AnnotationUnitsValues.DISPLAY


def presentation_state(source: Source, scan: Scan) -> Dataset:
    photometric = text_of(source.header, "PhotometricInterpretation")
    if not photometric.startswith("MONOCHROME"):
        raise CadError("it applies to grey images only, and this one is stored in colour")
    numbered = list(enumerate(source.result.findings, 1))
    # A viewer colours by layer.
    layers = {
        diagnosis: pr.GraphicLayer((diagnosis or "not scored").upper(), order, display_color=colour_of(diagnosis))
        for order, diagnosis in enumerate(dict.fromkeys(finding.diagnosis for _, finding in numbered), 2)
    }
    note_layer = pr.GraphicLayer("NOTE", 1)
    note = pr.TextObject(f"cad: {caption(source.result)}. {RESEARCH_NOTE}", _DISPLAY, (0.01, 0.01, 0.99, 0.05))
    state = pr.GrayscaleSoftcopyPresentationState(
        [source.reference],
        content_label="CAD",
        content_description=RESEARCH_NOTE,
        graphic_layers=[note_layer, *layers.values()],
        graphic_annotations=[
            pr.GraphicAnnotation([source.reference], note_layer, text_objects=[note]),
            *(_mark(source, number, finding, layers[finding.diagnosis]) for number, finding in numbered),
        ],
        presentation_lut_transformation=PresentationLUTTransformation(
            "INVERSE" if photometric == "MONOCHROME1" else "IDENTITY"
        ),
        **source.new_series(DicomObject.PRESENTATION_STATE),
    )
    # A presentation state replaces the image's own display steps, so it must repeat them.
    state.update(_modality_step(source.header))
    state.SoftcopyVOILUTSequence = [_voi_step(source.header, scan)]
    return state


def _mark(source: Source, number: int, finding: Finding, layer: pr.GraphicLayer) -> pr.GraphicAnnotation:
    points = np.clip(closed_outline(finding), 0, (source.reference.Columns, source.reference.Rows))
    label = pr.TextObject(describe(number, finding), _PIXEL, anchor_point=tuple(points[points[:, 1].argmax()]))
    outline = pr.GraphicObject(pr.GraphicTypeValues.POLYLINE, points, _PIXEL)
    return pr.GraphicAnnotation([source.reference], layer, graphic_objects=[outline], text_objects=[label])


def _modality_step(header: Dataset) -> Dataset:
    step = Dataset()
    if values_of(header, "ModalityLUTSequence"):
        step.ModalityLUTSequence = copy.deepcopy(header.ModalityLUTSequence[:1])
    elif numbers_of(header, "RescaleSlope") and numbers_of(header, "RescaleIntercept"):
        step.RescaleSlope, step.RescaleIntercept = header.RescaleSlope, header.RescaleIntercept
        step.RescaleType = header.get("RescaleType") or "US"
    return step


def _voi_step(header: Dataset, scan: Scan) -> Dataset:
    """Exactly one VOI, where an image may offer several."""
    step = Dataset()
    if scan.own_window:
        low, high = scan.own_window
        step.WindowCenter, step.WindowWidth = f"{(low + high + 1) / 2:.8g}", f"{high - low + 1:.8g}"
    elif has_lookup_table(header):
        step.VOILUTSequence = [_in_16_bits(header)]
    else:
        step.WindowCenter, step.WindowWidth = (values_of(header, key)[0] for key in ("WindowCenter", "WindowWidth"))
        if function := text_of(header, "VOILUTFunction"):
            step.VOILUTFunction = function
    return step


def _in_16_bits(header: Dataset) -> VOILUT:
    """The image's first LUT. Mammograms may have one of 10 to 16 bits, and presentation states may not."""
    length, first, bits = header.VOILUTSequence[0].LUTDescriptor
    levels = apply_voi(np.arange(first, first + (length or 2**16)), header) / (2**bits - 1)
    return VOILUT(first, np.rint(np.clip(levels, 0, 1) * (2**16 - 1)).astype(np.uint16))
