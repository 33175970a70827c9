"""A training image's frame on disk, so that memory does not grow with the data set."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cad.datasets.cases import Case, Lesion
from cad.images.frame import Frame
from cad.images.geometry import AxisMap
from cad.training.augment import hull_of


@dataclass(frozen=True)
class StoredFrame:
    case: Case
    path: Path
    from_input: AxisMap
    input_size: tuple[int, int]
    hulls: list[np.ndarray]  # of each lesion, in the frame: a turned lesion's box follows from it

    @classmethod
    def store(cls, case: Case, path: Path) -> "StoredFrame":
        frame = case.frame()
        np.savez(path, pixels=frame.pixels, tissue=np.packbits(frame.tissue, axis=1))
        hulls = [
            hull_of(frame.from_input.box(lesion.box), _mask_in(frame, lesion) if lesion.mask else None)
            for lesion in case.lesions
        ]
        return cls(case, path, frame.from_input, frame.input_size, hulls)

    def load(self) -> Frame:
        with np.load(self.path) as stored:
            pixels = stored["pixels"]
            tissue = np.unpackbits(stored["tissue"], axis=1, count=pixels.shape[1])
        return Frame(pixels, tissue, self.from_input, self.input_size)

    def relabelled(self, case: Case) -> "StoredFrame":
        """The same frame under `case`, whose lesions have no masks."""
        return replace(self, case=case, hulls=[hull_of(self.from_input.box(one.box), None) for one in case.lesions])


def _mask_in(frame: Frame, lesion: Lesion) -> np.ndarray:
    return frame.from_input.image(lesion.read_mask(frame.input_size), *frame.pixels.shape[::-1])
