"""Resizes and warps images, and maps points with them."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from cad.findings import Box


def cut_out(pixels: np.ndarray, box: Box) -> np.ndarray:
    """A view of the pixels in `box`, whose corners are whole numbers inside the image."""
    x0, y0, x1, y1 = map(int, box)
    return pixels[y0:y1, x0:x1]


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Averages when shrinking, so that a sharp image looks like its reduced copy."""
    interpolation = cv2.INTER_AREA if height < pixels.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=interpolation)


def warped(
    pixels: np.ndarray, matrix: np.ndarray, offset: np.ndarray, size: tuple[int, int], border: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """The image of `size` (width, height) in which each point lies at `matrix @ point + offset`."""
    # OpenCV counts from pixel centres, and we from pixel corners.
    shift = offset + matrix @ (0.5, 0.5) - 0.5
    return cv2.warpAffine(pixels, np.column_stack([matrix, shift]), size, flags=cv2.INTER_LINEAR, borderMode=border)


@dataclass(frozen=True)
class AxisMap:
    """An invertible map that scales and shifts each axis. A negative scale mirrors."""

    scale: tuple[float, float]
    offset: tuple[float, float] = (0.0, 0.0)
    transposed: bool = False  # x and y swap first

    @classmethod
    def from_box_to_size(cls, box: Box, width: int, height: int, mirrored: bool = False) -> "AxisMap":
        x_scale, y_scale = width / box.width * (-1 if mirrored else 1), height / box.height
        return cls((x_scale, y_scale), (-x_scale * (box.x1 if mirrored else box.x0), -y_scale * box.y0))

    def points(self, points: Iterable) -> np.ndarray:
        return self._swapped(points) * self.scale + self.offset

    def box(self, box: Box) -> Box:
        corners = self.points([box[:2], box[2:]])
        return Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())

    def image(self, pixels: np.ndarray, width: int, height: int, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        return warped(pixels, self._swapped(np.diag(self.scale)), np.array(self.offset), (width, height), border)

    def inverse(self) -> "AxisMap":
        (x_scale, y_scale), (x_offset, y_offset) = self._swapped([self.scale, self.offset]).tolist()
        return AxisMap((1 / x_scale, 1 / y_scale), (-x_offset / x_scale, -y_offset / y_scale), self.transposed)

    def then(self, following: "AxisMap") -> "AxisMap":
        x_scale, y_scale = (following._swapped(self.scale) * following.scale).tolist()
        x_offset, y_offset = following.points(self.offset).tolist()
        return AxisMap((x_scale, y_scale), (x_offset, y_offset), self.transposed != following.transposed)

    def _swapped(self, pairs: Iterable) -> np.ndarray:
        array = np.asarray(pairs, np.float64)
        return array[..., ::-1] if self.transposed else array


@dataclass(frozen=True)
class Turn:
    """The steps, in this order, that put a stored image's chest wall at one side and its armpit at the top."""

    transposed: bool = False
    upside_down: bool = False

    def image(self, pixels: np.ndarray) -> np.ndarray:
        pixels = cv2.transpose(pixels) if self.transposed else pixels
        return cv2.flip(pixels, 0) if self.upside_down else pixels

    def from_stored(self, width: int, height: int) -> AxisMap:
        """`width` and `height` are the stored image's."""
        if not self.upside_down:
            return AxisMap((1, 1), transposed=self.transposed)
        return AxisMap((1, -1), (0, width if self.transposed else height), self.transposed)
