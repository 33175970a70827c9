"""The detector's cancer map: log odds for each cell of the breast. Odds add up, so any region has a score."""

from dataclasses import dataclass

import numpy as np

from cad.findings import Box
from cad.images.geometry import AxisMap
from cad.images.heat import HeatMap

MAP_STRIDE = 16  # pixels of the detector's input in one cell
# In cells, around a box. Half a cell gives even the smallest box one cell.
BOX_REACH = 0.5
_FOCUS_REACH = 1.5


@dataclass(frozen=True)
class CancerMap:
    log_odds: np.ndarray
    to_input: AxisMap  # from the cells

    def total(self) -> float:
        """The log odds of a cancer anywhere."""
        return float(np.logaddexp.reduce(self.log_odds, axis=None))

    def within(self, box: Box) -> float:
        """The log odds of a cancer in `box`, which is in input coordinates."""
        cells = cells_of(self.to_input.inverse().box(box), self.log_odds.shape)
        return float(np.logaddexp.reduce(self.log_odds[cells], initial=self.log_odds.min()))

    def peak(self) -> Box:
        """The place that adds most to the total, in input coordinates."""
        row, column = np.unravel_index(self.log_odds.argmax(), self.log_odds.shape)
        centre = np.array([column, row]) + 0.5
        return self.to_input.box(Box(*(centre - _FOCUS_REACH), *(centre + _FOCUS_REACH)))

    def heat(self) -> HeatMap:
        """For pictures: each cell's odds as a chance."""
        return HeatMap((1 / (1 + np.exp(-self.log_odds))).astype(np.float32), self.to_input)


def cells_of(box: Box, shape: tuple[int, ...], reach: float = BOX_REACH) -> np.ndarray:
    """Which cells of a map of `shape` have their centre within `reach` of `box`. Both are measured in cells."""
    y, x = (np.arange(count) + 0.5 for count in shape)
    return np.outer((box.y0 - reach <= y) & (y <= box.y1 + reach), (box.x0 - reach <= x) & (x <= box.x1 + reach))
