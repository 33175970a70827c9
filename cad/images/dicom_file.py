"""Parses DICOM files within bounds of memory, and without a word of their headers getting out."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from pydicom import Dataset, FileMetaDataset, filereader, uid

from cad.errors import ImageError
from cad.images.scan import MAX_PIXELS
from cad.images.silence import silenced

DAMAGED = "the DICOM file is damaged or truncated"

_PIXEL_DATA_GROUP = 0x7FE0
# A deflated file can grow a thousandfold, so no more than this is inflated.
_MAX_HEADER_BYTES = 16 * 10**6
_MAX_INFLATED_BYTES = _MAX_HEADER_BYTES + 2 * MAX_PIXELS


def parse(file: BinaryIO, with_pixels: bool) -> Dataset:
    """Call it within `reading`. Without pixels, only the header is read, however large the file is."""

    def is_end(tag: int, vr: str | None, length: int) -> bool:
        # Tag 0 starts the run of zeros that an interrupted copy leaves.
        return tag == 0 or (not with_pixels and tag >> 16 == _PIXEL_DATA_GROUP)

    filereader.read_preamble(file, force=True)
    meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        file.seek(0)
        return filereader.read_partial(file, is_end, force=True)
    limit = _MAX_INFLATED_BYTES if with_pixels else _MAX_HEADER_BYTES
    inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(limit), limit)
    dataset = filereader.read_dataset(io.BytesIO(inflated), False, True, stop_when=is_end)
    dataset.file_meta = FileMetaDataset(meta)
    return dataset


@contextmanager
def reading() -> Iterator[None]:
    """Libraries quote the bytes that they stumble on, and after one flipped bit those are the patient's name."""
    try:
        with silenced():
            yield
    except ImageError:
        raise
    except Exception:  # a damaged file can make the parser raise anything
        raise ImageError(f"{DAMAGED}: its header cannot be read") from None
