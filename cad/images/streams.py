"""Checks on compressed streams that their decoders leave out."""

import re
import struct
from collections.abc import Iterator

import numpy as np
import simplejpeg

from cad.errors import ImageError
from cad.images.lossless_jpeg import accounts_for_stream

_JPEG_2000_START = b"\xff\x4f\xff\x51"
_START_OF_SCAN = b"\xff\xda"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
# The start-of-frame markers of JPEG's processes, and of JPEG-LS.
_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
# libjpeg's words for damage to the image data. Its other complaints are of harmless oddities in the header.
_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST|before marker 0xd[0-79]", re.IGNORECASE)


def claimed_shape(stream: bytes) -> tuple[int, int, int]:
    """The rows, columns and channels that a JPEG, JPEG-LS or JPEG 2000 decoder would allocate."""
    if stream.startswith(b"\xff\xd8"):
        return struct.unpack_from(">HHB", stream, _precision_offset(stream) + 1)
    start = 0 if stream.startswith(_JPEG_2000_START) else stream.index(b"jp2c" + _JPEG_2000_START) + 4
    right, bottom, left, top, channels = struct.unpack_from(">4I16xH", stream, start + 8)
    return bottom - top, right - left, channels


def check_jpeg(stream: bytes, pixels: np.ndarray) -> None:
    """Raises if the stream that was decoded to `pixels` is corrupt.

    The usual decoders fill in or shift what follows a damaged place, and report nothing.
    """
    if not accounts_for_stream(pixels, stream, list(_segments(stream))) and _is_corrupt(stream):
        raise ImageError("the image is damaged or truncated: its JPEG data is corrupt")


def _is_corrupt(stream: bytes) -> bool:
    # The strict decoder takes 8 bits only. The coding is the same at any precision, and its pixels are not used.
    relabelled = bytearray(stream)
    precision = _precision_offset(stream)
    relabelled[precision] = 8
    is_lossless = stream[precision - 3] == 0xC3
    channels = stream[precision + 5]
    colours = {1: "GRAY", 4: "CMYK"}.get(channels, "RGB")
    smallest = {} if is_lossless else {"min_height": 1, "min_width": 1}
    try:
        simplejpeg.decode_jpeg(relabelled, colours, strict=True, **smallest)
    except ValueError as error:
        return bool(_DAMAGE.search(str(error)))
    return False


def _precision_offset(stream: bytes) -> int:
    """Where the frame header's fields start."""
    for marker, place in _segments(stream):
        if marker in _FRAME_MARKERS:
            return int(place.start)
    raise ImageError("the image is damaged or truncated: its JPEG data has no frame header")


def _segments(stream: bytes) -> Iterator[tuple[int, slice]]:
    """Each marker up to the first scan's, with the place of its fields, which may hold a thumbnail's markers."""
    position = 2
    while found := _MARKER.search(stream, position):
        position = found.end() + int.from_bytes(stream[found.end() : found.end() + 2])
        yield found[0][1], slice(found.end() + 2, position)
        if found[0] == _START_OF_SCAN:
            return
