"""DICOM's modality and VOI LUTs, read by their data: their descriptors are often wrong."""

from dataclasses import dataclass

import numpy as np

_WORD_VALUES = 2**16
# A LUT that lacks more of its entries than this is damaged, not miscounted.
_MIN_COMPLETENESS = 0.98


@dataclass(frozen=True)
class LookupTable:
    first: int  # the input value of the first entry
    entries: np.ndarray  # uint16
    declared_bits: int

    @classmethod
    def parse(cls, descriptor: list[int], data: list, big_endian: bool, signed_input: bool) -> "LookupTable | None":
        """From LUTDescriptor and LUTData, as words or as one string of bytes. None if they make no table."""
        if len(descriptor) != 3 or not data:
            return None
        count, first, bits = descriptor
        count = count % _WORD_VALUES or _WORD_VALUES
        if signed_input and first >= _WORD_VALUES // 2:
            first -= _WORD_VALUES
        if isinstance(data[0], bytes):
            words = np.frombuffer(data[0] + bytes(len(data[0]) % 2), ">u2" if big_endian else "<u2")
        else:
            words = np.array(data, np.int64)
        is_packed = bits <= 8 and abs(2 * len(words) - count) < abs(len(words) - count)
        entries = words.astype("<u2").view(np.uint8) if is_packed else words
        if len(entries) < min(_MIN_COMPLETENESS * count, count - 1):
            return None
        return cls(first, entries[:count].astype(np.uint16), bits)

    @property
    def bits(self) -> int:
        """Those that the entries use."""
        return max(int(self.entries.max()).bit_length(), 1)

    @property
    def levels(self) -> np.ndarray:
        """The entries as brightness, 0 to 1."""
        return self.entries / (2**self.bits - 1)

    def positions(self, values: np.ndarray) -> np.ndarray:
        """The entry for each input value. Values beyond the table take its ends."""
        return np.clip(np.rint(values.astype(np.float64)) - self.first, 0, len(self.entries) - 1).astype(np.intp)
