"""Lets only mammograms into the working frame: on anything else, finding nothing would read as normal."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cad.errors import UnusableImage
from cad.findings import Box
from cad.images.breast import Breast
from cad.images.frame import Frame, breast_frame
from cad.images.implant import IMPLANT_WARNING, find_implant
from cad.images.placement import Placement, place_breast
from cad.images.scan import Scan
from cad.images.texture import Texture, positive_evidence, shading, strand_brightness
from cad.images.views import has_several_views

_MIN_BREAST_HEIGHT = 150  # pixels; at that size a pixel is already more than a millimetre
# Mammograms show a detail of 0.004 to 0.05 in the breast.
_MAX_TISSUE_DETAIL = 0.06
_MAX_FLAT_SHARE = 0.45
_MIN_GREY_LEVELS = 12
# The share of the tissue that is saturated: from the first it is warned of, and from the second refused.
_SOME_WHITE, _MOSTLY_WHITE = 0.1, 0.35
# Where dark air vouches for the polarity, only strong evidence from the tissue counts against it.
_MIN_EVIDENCE_WITH_AIR, _MIN_EVIDENCE_WITHOUT_AIR = -0.22, -0.02
# A photograph is smooth between hard edges. Tissue has detail everywhere. Coarse calcifications and
# film edges are hard too, so a region as slim as most breasts are is allowed more.
_MAX_EDGE_RATIO, _MAX_EDGE_RATIO_IF_SLIM = 10, 20
_SLIM_ASPECT = 0.72
# Vertical over horizontal change: up to 1.35 in mammograms, and about 2 in ultrasound.
_MAX_LAYERING = 1.55
# Without an outline, a smaller or wider picture is more likely a crop of one lesion, or another kind of scan.
_MIN_FILLED_HEIGHT, _MAX_FILLED_ASPECT = 400, 0.9
_MIN_SHADING = 4.5  # times the detail; about 14 in a breast


def mammogram_frame(scan: Scan, including: Sequence[Box] = ()) -> Frame:
    """The frame, with warnings of what the pixels show. `including` holds regions that the user gave."""
    try:
        placement = place_breast(scan)
    except UnusableImage:
        if not (including and scan.is_special_view):
            raise
        placement = Placement(Breast.filling(scan.pixels), air=1)
    breast = placement.breast
    implant = find_implant(breast)
    texture = placement.texture if implant is None else Texture.of(breast, leaving_out=implant)
    white = _white_share(breast, implant)
    if not scan.is_special_view and has_several_views(breast):
        raise UnusableImage("not one mammogram: the picture seems to show two or more views; save each as its own file")
    if doubt := _doubt_of_shape(scan, placement) or _doubt_of_texture(scan, placement, texture):
        hint = "; for a crop of one lesion, use --crop" if including else ""
        raise UnusableImage(f"not a whole mammogram: {doubt}{hint}")
    if fault := _fault_of_tissue(scan, placement, texture, white):
        raise UnusableImage(f"not a readable mammogram: {fault}")
    cautions = {
        IMPLANT_WARNING: implant is not None,
        "part of the breast is saturated white, which can hide a lesion": white > _SOME_WHITE,
        "the breast fills the picture, so part of it may be cut off": breast.fills_picture,
        "the image seems stretched sideways, and was analysed at a breast's usual proportions": breast.stretch > 1,
        "the image lies on its side, and was analysed upright": breast.turn.transposed and not scan.turn,
    }
    warnings = tuple(caution for caution, applies in cautions.items() if applies)
    return replace(breast_frame(scan.pixels, breast, including), warnings=warnings)


def unchecked_frame(scan: Scan, including: Iterable[Box] = ()) -> Frame:
    """The same frame, for an image that a data set vouches for."""
    return breast_frame(scan.pixels, place_breast(scan).breast, including)


def _white_share(breast: Breast, implant: np.ndarray | None) -> float:
    """Of the breast beside the implant, the share that lies at the brightest grey."""
    tissue = breast.preview[breast.mask > (0 if implant is None else implant)]
    return float(np.mean(tissue >= breast.levels[1] - 0.5)) if tissue.size else 1.0


def _doubt_of_shape(scan: Scan, placement: Placement) -> str | None:
    breast = placement.breast
    if scan.is_special_view and breast.fills_picture:
        return None
    if breast.box.height < _MIN_BREAST_HEIGHT:
        return f"its bright region is only {breast.box.height:g} pixels high"
    shape = breast.silhouette
    if breast.fills_picture:
        is_like_breast = breast.box.height >= _MIN_FILLED_HEIGHT and shape.aspect <= _MAX_FILLED_ASPECT
    else:
        is_cropped_closely = shape.is_rounded and shape.aspect <= _MAX_FILLED_ASPECT
        is_like_breast = shape.is_breast or placement.is_clear or is_cropped_closely
    # A header that says mammogram excuses a breast that overflows the detector, and a special view any shape.
    if is_like_breast or (scan.says_mammogram and shape.has_chest_wall) or scan.is_special_view:
        return None
    return "no bright breast stands against an edge of a dark background"


def _doubt_of_texture(scan: Scan, placement: Placement, texture: Texture) -> str | None:
    if texture.typical > _MAX_TISSUE_DETAIL:
        return "its texture is far rougher than tissue"
    if scan.says_mammogram or scan.is_special_view or texture.flat > _MAX_FLAT_SHARE:
        return None
    breast = placement.breast
    is_slim = breast.silhouette.aspect / breast.stretch < _SLIM_ASPECT and not breast.fills_picture
    if texture.strongest > texture.typical * (_MAX_EDGE_RATIO_IF_SLIM if is_slim else _MAX_EDGE_RATIO):
        return "it has the hard edges of a photograph or drawing"
    if not texture.has_empty_background:
        return "its background is not empty"
    if breast.fills_picture and shading(breast) < _MIN_SHADING * texture.typical:
        return "it has the same fine pattern all over, unlike a breast"
    if _is_layered(placement, texture):
        return "its texture lies in layers, as in ultrasound"
    return None


def _is_layered(placement: Placement, texture: Texture) -> bool:
    breast = placement.breast
    if texture.layering / breast.stretch > _MAX_LAYERING:
        return True
    # The layers of an ultrasound image that lies on its side are upright.
    return texture.layering < 1 / _MAX_LAYERING and (breast.turn.transposed or not placement.is_clear)


def _fault_of_tissue(scan: Scan, placement: Placement, texture: Texture, white: float) -> str | None:
    """What no header excuses."""
    breast = placement.breast
    if white > _MOSTLY_WHITE or texture.flat > _MAX_FLAT_SHARE:
        return "its bright region is flat, as in a page, a drawing or a burnt-out image"
    if breast.levels[1] - breast.levels[0] < _MIN_GREY_LEVELS:
        return f"its tissue spans fewer than {_MIN_GREY_LEVELS} grey levels"
    if placement.has_air:
        # Beside a spot paddle, the rim is thicker than the core.
        evidence = strand_brightness(breast) if scan.is_special_view else positive_evidence(breast)
        is_inverted = evidence < _MIN_EVIDENCE_WITH_AIR
    else:
        is_inverted = strand_brightness(breast) < _MIN_EVIDENCE_WITHOUT_AIR
    return "its tissue looks inverted, with dark strands on bright" if is_inverted else None
