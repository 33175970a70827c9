"""What a later stage is given to work on."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from cad.errors import ImageError, UnusableImage, UsageError
from cad.findings import Box, Finding, ImageInfo, LesionType, Result, Status

GivenRegions: TypeAlias = Result | Iterable[Finding | Sequence[float]]

# Lesion crops, as the public sets publish them, leave about this much around the lesion.
_CROP_MARGIN = 0.08
# This box's ROI is the crop itself. Mirrored surroundings would make every lesion look malignant.
_CROP_SCORING_MARGIN = 0.22


@dataclass(frozen=True)
class Regions:
    findings: tuple[Finding, ...] = ()
    earlier: Result | None = None
    is_crop: bool = False

    @classmethod
    def parse(cls, regions: GivenRegions | None, crop: bool) -> "Regions":
        if crop == (regions is not None):
            raise UsageError("give either regions or crop=True; to find the lesions first, use run()")
        if regions is None:
            return cls(is_crop=True)
        if isinstance(regions, Result):
            return cls(regions.findings, regions)
        findings = [one if isinstance(one, Finding) else Finding(LesionType.MASS, parse_box(one)) for one in regions]
        if not findings:
            raise UsageError("the list of regions is empty")
        return cls(tuple(findings))

    def check_same_image(self, result: Result) -> None:
        """Another image's findings, or its lack of any, must never stand for this one's."""
        if not self.earlier:
            return
        for earlier, own in ((self.earlier.sha256, result.sha256), (self.earlier.study, result.study)):
            if earlier and own and earlier != own:
                raise ImageError("the earlier result is for another image, or the file has changed since")

    def checked_against(self, image: ImageInfo) -> tuple[Finding, ...]:
        size = f"{image.width}×{image.height}"
        if self.is_crop:
            return (Finding(LesionType.MASS, Box(0.0, 0.0, float(image.width), float(image.height))),)
        if earlier := self.earlier:
            if earlier.status == Status.SKIPPED:
                raise UnusableImage(earlier.reason)
            if earlier.status != Status.ANALYSED or earlier.image is None:
                raise ImageError(f"the earlier stage did not analyse this image: {earlier.reason}")
            if (earlier.image.width, earlier.image.height) != (image.width, image.height):
                raise ImageError(f"the earlier result is for an image of another size than this one, {size}")
        whole = Box(0, 0, image.width, image.height)
        for box in (finding.box for finding in self.findings):
            visible = box.clipped(image.width, image.height)
            if not whole.contains(box.centre) or max(box.width, box.height) > 2 * max(whole):
                raise ImageError(f"the box {box} lies outside the {size} image")
            if min(visible.width, visible.height) < 0.5:
                raise ImageError(f"the box {box} is smaller than a pixel; boxes are in pixels, not shares")
        return self.findings

    def box_to_outline(self, finding: Finding) -> Box:
        return _inset(finding.box, _CROP_MARGIN) if self.is_crop else finding.box

    def box_to_score(self, finding: Finding) -> Box:
        return _inset(finding.box, _CROP_SCORING_MARGIN) if self.is_crop else finding.box


def parse_box(corners: str | Sequence[float]) -> Box:
    try:
        box = Box(*(float(value) for value in (corners.split(",") if isinstance(corners, str) else corners)))
    except (TypeError, ValueError):
        box = None
    if box is None or not all(map(math.isfinite, box)):
        raise UsageError(f"a box is four numbers, x0,y0,x1,y1; got {corners!r}")
    if box.width <= 0 or box.height <= 0:
        raise UsageError(f"the box {box} is empty: x0 must be below x1, and y0 below y1")
    return box


def _inset(box: Box, share: float) -> Box:
    x_margin, y_margin = share * box.width, share * box.height
    return Box(box.x0 + x_margin, box.y0 + y_margin, box.x1 - x_margin, box.y1 - y_margin)
