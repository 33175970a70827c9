"""What a DICOM header tells a whole-image classifier, in training and in use: the modality, and where to look."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cad.findings import Box
from cad.images.read import Source, is_dicom_file
from cad.images.scan import Scan
from cad.whole_image.settings import WholeImageShape

if TYPE_CHECKING:
    from pydicom import Dataset


def header_of(source: Source) -> "Dataset | None":
    """None for what is no DICOM."""
    if not isinstance(source, str | os.PathLike):
        return None if isinstance(source, np.ndarray | Scan) else source
    if not is_dicom_file(Path(source)):
        return None
    # pydicom takes a fifth of a second to import, which a PNG need not pay.
    from cad.images.dicom import read_header

    return read_header(Path(source))


def modality_of(header: "Dataset | None") -> str:
    """Empty if it is not known."""
    if header is None:
        return ""
    from cad.images.dicom_file import reading
    from cad.images.dicom_header import text_of

    with reading():
        return text_of(header, "Modality")


def areas_of(pixels: np.ndarray, header: "Dataset | None", shape: WholeImageShape) -> list[Box]:
    """The panes of an ultrasound screen, the largest first, or else the whole image."""
    whole = [Box(0, 0, pixels.shape[1], pixels.shape[0])]
    if header is None or not shape.scan_area:
        return whole
    from cad.images.dicom_file import reading
    from cad.images.ultrasound import scan_areas

    with reading():
        return scan_areas(header, pixels) or whole
