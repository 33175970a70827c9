"""Any input becomes a scan. The content decides the format, never the name."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from cad.errors import ImageError
from cad.images.raster import read_array, read_raster
from cad.images.scan import Scan

if TYPE_CHECKING:
    from pydicom import Dataset

Source: TypeAlias = Union[str, os.PathLike[str], np.ndarray, "Dataset"]

# Without a preamble, a file starts with a tag of group 2 or 8, in either byte order.
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")


class NotAnImage(ImageError):
    """A file in none of the formats: a failure when it was asked for, a stray when it only lay in a folder."""


def read_scan(source: Source) -> Scan:
    if isinstance(source, np.ndarray):
        return read_array(source)
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source))
    from cad.images.dicom import Dataset, read_dataset

    if not isinstance(source, Dataset):
        raise TypeError(f"expected a path, an array or a pydicom Dataset, got {type(source).__name__}")
    return read_dataset(source)


def _read_file(path: Path) -> Scan:
    try:
        with path.open("rb") as file:
            start = file.read(132)
    except FileNotFoundError as error:
        raise ImageError("no such file") from error
    except OSError as error:
        raise ImageError(f"cannot open the file: {error.strerror}") from error
    if not start:
        raise ImageError("the file is empty")
    if start[128:] == b"DICM" or start.startswith(_FIRST_GROUPS):
        # pydicom takes a fifth of a second to import, which a PNG need not pay.
        from cad.images.dicom import read_dicom_file

        return read_dicom_file(path)
    if scan := read_raster(path):
        return scan
    raise NotAnImage("not a DICOM, PNG, JPEG, TIFF, PGM or BMP image")
