"""A generated mammogram with one mass. It shows that the code runs, and says nothing about accuracy."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from cad.findings import Box
from cad.images.polygons import mask_box

_FIELD_MM = 230
_GRAINY_FROM_HEIGHT = 720


@dataclass(frozen=True)
class Phantom:
    pixels: np.ndarray  # uint8
    mask: np.ndarray  # uint8, 255 on the mass
    box: Box

    def to_dicom(self) -> Dataset:
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        dataset.Modality, dataset.ImageLaterality, dataset.ViewPosition = "MG", "L", "CC"
        dataset.QualityControlImage = "YES"
        dataset.ImagerPixelSpacing = [round(_FIELD_MM / len(self.pixels), 4)] * 2
        dataset.WindowCenter, dataset.WindowWidth = 2040.5, 4081
        dataset.set_pixel_data(self.pixels.astype(np.uint16) * 16, "MONOCHROME2", 12)
        return dataset


def make_phantom(seed: int = 0, height: int = 1536, spiculated: bool = True) -> Phantom:
    random = np.random.default_rng(seed)
    width = height * 3 // 4
    y, x = np.mgrid[:height, :width].astype(np.float32) / height

    def texture(cells: int) -> np.ndarray:
        coarse = random.normal(size=(cells, cells * 3 // 4)).astype(np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    thickness = np.clip(1 - (x / 0.56) ** 2 - ((y - 0.5) / 0.46) ** 2, 0, 1)
    strands = sum(np.exp(-np.abs(texture(cells)) * 6) for cells in (16, 28, 48))
    tissue = 105 + 7 * strands + sum(texture(cells) * 9 / cells**0.25 for cells in (8, 24, 72, 200, 500))

    mass_x, mass_y, radius = random.uniform(0.15, 0.3), random.uniform(0.35, 0.65), random.uniform(0.03, 0.04)
    angle = np.arctan2(y - mass_y, x - mass_x)
    ripples = ((2, 0.1), (3, 0.08), (7, 0.08), (13, 0.09), (19, 0.07)) if spiculated else ((2, 0.1),)
    edge = radius * (1 + sum(size * np.cos(count * angle + random.uniform(0, 7)) for count, size in ripples))
    distance = np.hypot(x - mass_x, y - mass_y) / edge
    mass = 75 * np.clip((1.15 - distance) / 0.45, 0, 1)

    # Without grain it would be too smooth to be searched for calcifications. A small one is too coarse anyway.
    grain = 2 * random.standard_normal((height, width), np.float32) if height >= _GRAINY_FROM_HEIGHT else 0

    pixels = np.clip((tissue + mass + grain) * np.minimum(thickness * 3, 1) ** 0.4, 0, 255).astype(np.uint8)
    cv2.putText(pixels, "SYNTHETIC", (width * 2 // 3, height // 16), cv2.FONT_HERSHEY_SIMPLEX, height / 900, (220,), 2)
    mask = (distance < 1).astype(np.uint8) * 255
    return Phantom(pixels, mask, mask_box(mask))
