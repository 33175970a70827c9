"""The shape of a bright region, and whether it is a breast's: straight at the chest wall, narrowing to the nipple."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Silhouette:
    chest_on_right: bool
    wall: float  # the share of the height that the chest side covers
    tip: float  # the same for the far side
    fill: float  # of the bounding box
    aspect: float  # width over height
    overhang: float  # the share of the area that is cut off from the chest side by background

    @classmethod
    def of(cls, mask: np.ndarray) -> "Silhouette":
        x, y, width, height = cv2.boundingRect(mask)
        region = mask[y : y + height, x : x + width]
        chest_on_right = bool(np.average(np.arange(width), weights=region.sum(axis=0)) > (width - 1) / 2)
        region = region[:, ::-1] if chest_on_right else region
        columns = region.mean(axis=0)
        runs = np.cumsum(np.diff(region.astype(np.int8), axis=1, prepend=0) > 0, axis=1)
        return cls(
            chest_on_right,
            wall=float(columns[: max(1, width // 12)].max()),
            tip=float(columns[-max(1, width // 8) :].mean()),
            fill=float(columns.mean()),
            aspect=width / height,
            overhang=float(np.mean(runs[region > 0] > 1)),
        )

    # The limits lie just outside what the train and val mammograms show.
    @property
    def has_chest_wall(self) -> bool:
        return self.wall > 0.65 and self.aspect < 2

    @property
    def is_breast(self) -> bool:
        return (
            self.has_chest_wall
            and self.tip < 0.78
            and 0.5 < self.fill < 0.93
            and self.aspect < 1.05
            and self.overhang < 0.16
        )

    @property
    def is_rounded(self) -> bool:
        """Like a breast, allowing for one that is cropped closely or stretched to a square."""
        return (
            self.has_chest_wall
            and self.tip < 0.85
            and 0.5 < self.fill < 0.955
            and self.aspect < 1.6
            and self.overhang < 0.16
        )

    @property
    def is_clearly_breast(self) -> bool:
        return self.is_rounded and self.wall > 0.85 and self.tip < 0.62 and self.fill < 0.91 and self.overhang < 0.09
