"""Shows that a lossless JPEG stream is whole without decoding it again: its pixels account for all of its bits.

Where damage makes a decoder skip a code, run out of data or leave some over, the pixels that come out
would be coded with another number of bits, or of ones among them.
"""

import cv2
import numpy as np

_FRAME, _TABLES, _SCAN, _RESTARTS = 0xC3, 0xC4, 0xDA, 0xDD
# The end of a scan's header, for prediction from the left without a point transform. Nearly all scanners write that.
_FROM_THE_LEFT = b"\x01\x00\x00"
_LONGEST_CODE = 16
_CATEGORIES = 17


def accounts_for_stream(pixels: np.ndarray, stream: bytes, segments: list[tuple[int, slice]]) -> bool:
    """False says nothing: the stream may be damaged, or of a kind that is not covered here.

    Args:
        pixels: What the stream was decoded to.
        stream: A JPEG stream.
        segments: Its markers up to the first scan's, each with the place of its fields.
    """
    fields = {marker: stream[place] for marker, place in segments}
    has_one_table = sum(marker == _TABLES for marker, _ in segments) == 1
    is_plain = _FRAME in fields and _RESTARTS not in fields and fields.get(_SCAN, b"").endswith(_FROM_THE_LEFT)
    if not (is_plain and has_one_table) or pixels.ndim != 2 or pixels.itemsize != 2 or 1 in pixels.shape:
        return False
    bits, ones = _coded_counts(pixels.view(np.uint16), _counts_by_difference(fields[_TABLES]), fields[_FRAME][0])
    padding = -bits % 8  # of ones
    coded = np.frombuffer(stream[segments[-1][1].stop : stream.rfind(b"\xff\xd9")].rstrip(b"\xff"), np.uint8)
    # A zero is stuffed after each 0xff. Anything else would be a marker, at which a decoder stops.
    stuffed = coded[np.flatnonzero(coded == 0xFF) + 1]
    held = 8 * (len(coded) - len(stuffed)), cv2.norm(coded, cv2.NORM_HAMMING)
    return held == (bits + padding, ones + padding) and not stuffed.any()


def _counts_by_difference(table: bytes) -> np.ndarray:
    """(65536, 2): the bits that stand for each difference, and the ones among them. Differences wrap as a uint16."""
    lengths = np.repeat(range(1, _LONGEST_CODE + 1), list(table[1 : 1 + _LONGEST_CODE]))
    by_category = np.zeros((_CATEGORIES, 2), int)
    position = 0  # Huffman codes count up, as fractions of the longest
    for category, length in zip(table[1 + _LONGEST_CODE :], lengths.tolist(), strict=False):
        by_category[category % _CATEGORIES] = length, position.bit_count()
        position += 2 ** (_LONGEST_CODE - length)

    # The code gives the number of bits of the difference's size. They follow it, inverted if it is negative.
    differences = np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.int32)
    categories = np.frexp(differences)[1]
    size_ones = np.bitwise_count(differences)
    following = np.column_stack([categories, np.where(differences < 0, categories - size_ones, size_ones)])
    following[categories == _CATEGORIES - 1] = 0  # the largest difference is its code alone
    return (by_category[categories] + following).astype(np.uint8)


def _coded_counts(pixels: np.ndarray, by_difference: np.ndarray, precision: int) -> tuple[int, int]:
    """A row's first pixel is predicted from the one above, and the very first from the middle of the range."""
    # Both counts are looked up in one pass, as the two bytes of one number.
    along_rows = cv2.LUT(pixels[:, 1:] - pixels[:, :-1], by_difference.view(np.uint16))
    in_rows = cv2.sumElems(along_rows[..., None].view(np.uint8))[:2]
    in_first_column = by_difference[np.diff(pixels[:, 0], prepend=np.uint16(2 ** (precision - 1)))].sum(axis=0)
    bits, ones = np.add(in_rows, in_first_column)
    return int(bits), int(ones)
