"""Draws specks into real breasts, as other scanners might show them. The public sets mark only a few hundred."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from cad.images.fine_frame import FineFrame
from cad.images.geometry import AxisMap, resized
from cad.stages.specks import CELL, detail_of, noise_of
from cad.training.clusters import oblong

_REACH = 7  # of a stamp, from its middle pixel
_STEPS = np.arange(-_REACH, _REACH + 1, dtype=np.float32)
_OFFSETS = np.dstack(np.meshgrid(_STEPS, _STEPS))
_RADII = np.linalg.norm(_OFFSETS, axis=2)

_GROUPS = 45  # in one image
_TAKEN_FROM_LEVELS = (10, 170)
_SINGLE_SHARE = 0.25
_GROUP_SIZES = (3, 30)
_GROUP_SPREADS_MM = (0.8, 4.5)
_CONTRASTS = (3.5, 12.0)  # of a group's specks, over the noise
_SPECK_SIGMAS_MM = (0.05, 0.18)
_BLUR = 0.45  # pixels: the least that a detector spreads a point
_REAL_SHARE = 0.3

_COARSEST_MM = 0.22
_REDUCED_SHARE, _NOISY_SHARE, _SHARPENED_SHARE, _COMPRESSED_SHARE = 0.3, 0.3, 0.25, 0.65


def real_stamp(pixels: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The speck at `point` without its background, to be pasted elsewhere."""
    window = cv2.getRectSubPix(pixels, _RADII.shape, tuple(point - 0.5))
    background = np.median(window[(_RADII > 3.5) & (_RADII < 5.5)])
    return np.maximum(window - background, 0) * np.clip((4.5 - _RADII) / 2, 0, 1)


def with_drawn_specks(
    fine: FineFrame, real_stamps: Sequence[np.ndarray], random: np.random.Generator
) -> tuple[FineFrame, np.ndarray]:
    """A changed copy of `fine`, and the (x, y) of each speck that was drawn into it.

    Args:
        fine: A real breast.
        real_stamps: Real specks, of which some are pasted. The other specks are synthetic.
        random: Decides everything.
    """
    fine = _from_another_detector(fine, random)
    pixels = fine.pixels.copy()
    noise = noise_of(detail_of(pixels))
    drawn = []
    for (x, y), contrast in _places(fine, random):
        is_real = len(real_stamps) > 0 and random.random() < _REAL_SHARE
        stamp = _turned(real_stamps, random) if is_real else _synthetic_stamp(fine.pixel_mm, random)
        gain = contrast * noise[y // CELL, x // CELL] / max(detail_of(stamp).max(), 1e-3)
        pixels[y - _REACH : y + _REACH + 1, x - _REACH : x + _REACH + 1] += gain * stamp
        drawn.append((x + 0.5, y + 0.5))
    return replace(fine, pixels=_processed(pixels, random)), np.reshape(drawn, (-1, 2))


def _places(fine: FineFrame, random: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
    """A pixel and a contrast for each speck."""
    size = np.array(fine.pixels.shape[::-1])
    middles = random.uniform(0, size, (8 * _GROUPS, 2))
    # Calcifications form in the glands, so the denser the tissue, the likelier the place.
    is_taken = fine.tissue_levels(middles) > random.uniform(*_TAKEN_FROM_LEVELS, len(middles))
    for middle in middles[is_taken][:_GROUPS]:
        count = 1 if random.random() < _SINGLE_SHARE else round(_between(_GROUP_SIZES, random))
        spread = oblong(random, _between(_GROUP_SPREADS_MM, random) / fine.pixel_mm, most=2.5)
        points = np.rint(middle + random.normal(size=(count, 2)) @ spread).astype(int)
        points = points[((points > _REACH) & (points < size - _REACH - 1)).all(axis=1)]
        contrasts = _between(_CONTRASTS, random) * random.lognormal(0, 0.3, len(points))
        yield from zip(points, contrasts, strict=True)


def _synthetic_stamp(pixel_mm: float, random: np.random.Generator) -> np.ndarray:
    """A grain, or a few that touch: round, angular or like a rod."""
    stamp = np.zeros(_RADII.shape, np.float32)
    sigma = _between(_SPECK_SIGMAS_MM, random) / pixel_mm
    for grain in range(random.choice([1, 1, 2, 3])):
        middle = random.normal(0, sigma, 2) if grain else random.uniform(-0.5, 0.5, 2)
        axes = oblong(random, 1.3 * sigma, most=2.2)
        inverse = np.linalg.inv(axes.T @ axes + _BLUR**2 * np.eye(2))
        offsets = _OFFSETS - middle
        stamp += (0.6 if grain else 1) * np.exp(-0.5 * (offsets @ inverse * offsets).sum(axis=2))
    return stamp


def _turned(stamps: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    stamp = np.rot90(stamps[int(random.integers(len(stamps)))], int(random.integers(4)))
    return np.ascontiguousarray(stamp.T if random.random() < 0.5 else stamp)


def _from_another_detector(fine: FineFrame, random: np.random.Generator) -> FineFrame:
    """With larger pixels, or with the grain that compression took from the public copies."""
    if random.random() < _REDUCED_SHARE and fine.pixel_mm < _COARSEST_MM / 1.5:
        scale = random.uniform(fine.pixel_mm / _COARSEST_MM, 1)
        height, width = fine.pixels.shape
        size = round(width * scale), round(height * scale)
        from_input = fine.from_input.then(AxisMap((size[0] / width, size[1] / height)))
        fine = FineFrame(resized(fine.pixels, *size), from_input, fine.pixel_mm / scale, fine.frame)
    if random.random() < _NOISY_SHARE:
        noise = cv2.resize(noise_of(detail_of(fine.pixels)), fine.pixels.shape[::-1])
        grain = random.standard_normal(fine.pixels.shape, np.float32)
        fine = replace(fine, pixels=fine.pixels + random.uniform(1, 3) * noise * grain)
    return fine


def _processed(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Comes after the drawing, so that a drawn speck is no cleaner than a real one."""
    if random.random() < _SHARPENED_SHARE:
        pixels = pixels + random.uniform(0.3, 1.5) * (pixels - cv2.GaussianBlur(pixels, (0, 0), random.uniform(1, 3)))
    pixels = np.clip(pixels, 0, 255)
    if random.random() >= _COMPRESSED_SHARE:
        return pixels
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(85, 97))]
    _, compressed = cv2.imencode(".jpg", np.rint(pixels).astype(np.uint8), quality)
    return np.asarray(cv2.imdecode(compressed, cv2.IMREAD_GRAYSCALE), np.float32)


def _between(limits: tuple[float, float], random: np.random.Generator) -> float:
    """Evenly on a logarithmic scale."""
    return limits[0] * (limits[1] / limits[0]) ** random.random()
