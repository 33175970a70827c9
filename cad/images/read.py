"""Any input becomes a scan. The content decides the format, never the name."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias, Union

import numpy as np

from cad.errors import ImageError
from cad.images.raster import RASTER_SIGNATURES, check_raster_header, read_array, read_raster
from cad.images.scan import Scan, pixels_sha256

if TYPE_CHECKING:
    from pydicom import Dataset

Source: TypeAlias = Union[str, os.PathLike[str], np.ndarray, "Dataset", Scan]

# Only a hint, for telling litter from damaged images and for finding a download's images.
IMAGE_SUFFIXES = {".dcm", ".dicom", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm", ".bmp"}

# Without a preamble, a file starts with a tag of group 2 or 8, in either byte order.
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
# A larger file is judged on its header first, so that a volume of gigabytes is never loaded.
_LARGE_FILE_BYTES = 64 * 10**6
_MAX_FILE_BYTES = 10**9


def read_scan(source: Source, any_kind: bool = False) -> Scan:
    """`any_kind` admits every modality, and keeps colour."""
    if isinstance(source, Scan):
        return source
    if isinstance(source, np.ndarray):
        scan = read_array(source, any_kind)
        return replace(scan, sha256=pixels_sha256(source))
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source), any_kind)
    from cad.images.dicom import Dataset, read_dataset

    if not isinstance(source, Dataset):
        raise TypeError(f"expected a path, an array or a pydicom Dataset, got {type(source).__name__}")
    return read_dataset(source, any_kind)


def source_name(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return "<array>" if isinstance(source, np.ndarray) else "<dataset>"


def is_image_file(path: Path) -> bool:
    """False only for what is surely none. A file that cannot be opened may be one, and must fail as one."""
    try:
        start = _first_bytes(path)
    except ImageError:
        return not (path.is_fifo() or path.is_socket())
    return _is_dicom(start) or start.startswith(RASTER_SIGNATURES)


def is_dicom_file(path: Path) -> bool:
    try:
        return _is_dicom(_first_bytes(path))
    except ImageError:
        return False


def _read_file(path: Path, any_kind: bool) -> Scan:
    start = _first_bytes(path)
    if not start:
        raise ImageError("the file is empty")
    read: Callable[[bytes, bool], Scan]
    if start.startswith(RASTER_SIGNATURES) and start[128:] != b"DICM":
        check_header, read = check_raster_header, read_raster
    elif _is_dicom(start):
        # pydicom takes a fifth of a second to import, which a PNG need not pay.
        from cad.images.dicom import check_dicom_header, read_dicom

        check_header, read = check_dicom_header, read_dicom
    else:
        raise ImageError("not a DICOM, PNG, JPEG, TIFF, PGM or BMP image")
    with _opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > _LARGE_FILE_BYTES:
            check_header(file, any_kind)
            file.seek(0)
        if size > _MAX_FILE_BYTES:
            raise ImageError(f"the file has {size // 10**6} MB; the limit is {_MAX_FILE_BYTES // 10**6} MB")
        content = file.read(size)
    return replace(read(content, any_kind), sha256=hashlib.sha256(content).hexdigest())


def _first_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read(132)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        # Opening a pipe would wait for ever.
        if path.is_fifo():
            raise ImageError("a pipe, not a file")
        with path.open("rb") as file:
            yield file
    except FileNotFoundError as error:
        raise ImageError("no such file") from error
    except OSError as error:
        raise ImageError(f"cannot open it: {error.strerror}") from error


def _is_dicom(start: bytes) -> bool:
    return start[128:] == b"DICM" or start.startswith(_FIRST_GROUPS)
