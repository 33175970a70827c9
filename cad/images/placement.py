"""Decides how the breast lies in its picture: upright, turned, stretched, or filling it."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from cad.images.breast import Breast, find_breast
from cad.images.geometry import Turn
from cad.images.polarity import air_shares
from cad.images.scan import Scan
from cad.images.silhouette import Silhouette
from cad.images.texture import Texture

_LITTLE_AIR = 0.08  # of the picture; with less, its darkest part may be fat rather than background
_MAX_AIR_LEVEL = 0.25  # of the brightest tissue
_MAX_CLEAR_BACKGROUND = 0.003
# Stretching a breast to a square draws its texture out with it, which tells by how much.
_USUAL_LAYERING, _STRETCHED_LAYERING = 1.07, 1.4
_SLIMMEST_ASPECT = 0.35


@dataclass(frozen=True)
class Placement:
    breast: Breast  # in the image as hung; its `turn` leads there from the stored image
    air: float  # the share of the picture that is flat and dark

    @property
    def has_air(self) -> bool:
        return self.air >= _LITTLE_AIR

    @cached_property
    def texture(self) -> Texture:
        return Texture.of(self.breast)

    @cached_property
    def is_clear(self) -> bool:
        """An outline on an empty background that other scans do not have, so it may be turned or stretched."""
        has_outline = self.air >= _LITTLE_AIR / 2 and self.breast.silhouette.is_clearly_breast
        return has_outline and self.texture.background <= _MAX_CLEAR_BACKGROUND


def place_breast(scan: Scan) -> Placement:
    """Follows the header's orientation unless the pixels clearly disagree. Raises if there is no bright region."""
    stated = scan.turn or Turn()
    placement = _placed(scan, stated)
    if _may_lie_on_its_side(placement.breast):
        # A header that is wrong about this is not trusted on which way is up either.
        turned = _placed(scan, Turn(transposed=not stated.transposed))
        if turned.is_clear or (stated.transposed and turned.breast.silhouette.is_breast):
            return turned
    breast = placement.breast
    if placement.is_clear and not scan.pixel_mm and placement.texture.layering > _STRETCHED_LAYERING:
        stretch = min(placement.texture.layering / _USUAL_LAYERING, breast.silhouette.aspect / _SLIMMEST_ASPECT)
        return replace(placement, breast=replace(breast, stretch=max(stretch, 1)))
    if placement.has_air or placement.is_clear:
        return placement
    if breast.silhouette.is_breast and placement.texture.has_empty_background:
        return placement
    filling = Breast.filling(stated.image(scan.pixels), breast.silhouette.chest_on_right)
    return replace(placement, breast=replace(filling, turn=stated))


def _placed(scan: Scan, turn: Turn) -> Placement:
    breast = replace(find_breast(turn.image(scan.pixels)), turn=turn)
    darkest, brightest = np.percentile(breast.overview, [1, 99])
    return Placement(breast, air_shares(breast.overview)[0] if darkest < _MAX_AIR_LEVEL * brightest else 0)


def _may_lie_on_its_side(breast: Breast) -> bool:
    if breast.silhouette.is_breast:
        return False
    turned = Silhouette.of(cv2.transpose(breast.mask))
    return turned.is_breast and turned.wall > breast.silhouette.wall
