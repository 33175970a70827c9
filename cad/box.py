"""Points and boxes."""

from typing import NamedTuple

Point = tuple[float, float]


class Box(NamedTuple):
    """Corners in pixels. The origin is the top-left corner of the top-left pixel."""

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def centre(self) -> Point:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    def contains(self, point: Point) -> bool:
        return self.x0 <= point[0] <= self.x1 and self.y0 <= point[1] <= self.y1

    def clipped(self, width: float, height: float) -> "Box":
        return Box(max(self.x0, 0.0), max(self.y0, 0.0), min(self.x1, width), min(self.y1, height))

    def __str__(self) -> str:
        return ",".join(f"{value:g}" for value in self)
