"""Boxes and planes in space, seen from a direction that can be turned."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .scene import Line, Polygon, Shape, Text

Point = Sequence[float]
"""Depth, height and width. Seen from the front, depth runs away from the eye."""
_MOST_LINES = 16  # of a grid


class Extent(NamedTuple):
    """A box, by its first and last corners."""

    low: Point
    high: Point

    def with_axis(self, axis: int, low: float, high: float) -> "Extent":
        return Extent(*([*corner[:axis], at, *corner[axis + 1 :]] for corner, at in zip(self, (low, high))))

    @property
    def is_empty(self) -> bool:
        return any(low >= high for low, high in zip(*self))


class Camera:
    """It keeps one size however it is turned, and fits `room` into a square of `side` pixels."""

    def __init__(self, room: Extent, side: float, turn: float, tilt: float) -> None:
        turn, tilt = math.radians(turn), math.radians(tilt)
        across = np.array([math.sin(turn), 0, math.cos(turn)])
        ahead = np.array([math.cos(turn), 0, -math.sin(turn)])
        down = np.array([0, math.cos(tilt), 0]) - math.sin(tilt) * ahead
        self._ahead = math.cos(tilt) * ahead + np.array([0, math.sin(tilt), 0])
        self._middle, self._side = np.add(*room) / 2, side
        self._onto_page = np.stack([across, down]) * side / np.linalg.norm(np.subtract(*room))

    def on_page(self, point: Point) -> tuple[float, float]:
        x, y = (self._onto_page @ (point - self._middle) + self._side / 2).tolist()
        return x, y

    def distance(self, point: Point) -> float:
        return float(self._ahead @ point)

    def line(self, start: Point, end: Point, style: str = "rule") -> Line:
        (x, y), (to_x, to_y) = self.on_page(start), self.on_page(end)
        return Line(round(x, 1), round(y, 1), round(to_x - x, 1), round(to_y - y, 1), style)

    def face(self, flat: Extent, axis: int, style: str, opacity: float = 1) -> Polygon:
        """`flat` has no thickness along `axis`."""
        first, second = (each for each in range(3) if each != axis)
        corners = []
        for ends in ((0, 0), (0, 1), (1, 1), (1, 0)):
            point = list(flat.low)
            point[first], point[second] = flat[ends[0]][first], flat[ends[1]][second]
            corners.append(self.on_page(point))
        (x, y), *others = corners
        return Polygon(x, y, tuple((to_x - x, to_y - y) for to_x, to_y in others), style, opacity)

    def walls(self, box: Extent, far: bool) -> Iterator[tuple[int, Extent]]:
        """The three faces that are turned to the eye, or else the three that are not."""
        for axis in range(3):
            at = box.high[axis] if (self._ahead[axis] > 0) == far else box.low[axis]
            yield axis, box.with_axis(axis, at, at)

    def solid(self, box: Extent, style: str, opacity: float) -> Iterator[Shape]:
        if not box.is_empty:
            for (axis, wall), shade in zip(self.walls(box, far=False), (1, 0.7, 0.85)):
                yield self.face(wall, axis, style, round(opacity * shade, 2))

    def edges(self, box: Extent, style: str) -> Iterator[Line]:
        for axis in range(3):
            for corner in dict.fromkeys(itertools.product(*zip(*box.with_axis(axis, box.low[axis], box.low[axis])))):
                yield self.line(corner, [*corner[:axis], box.high[axis], *corner[axis + 1 :]], style)

    def grid(self, flat: Extent, axis: int, cells: Sequence[int]) -> Iterator[Line]:
        """Lines between a face's cells, or between every few if there are many."""
        for across in (each for each in range(3) if each != axis):
            for index in range(0, cells[across], -(-cells[across] // _MOST_LINES)):
                at = flat.low[across] + (flat.high[across] - flat.low[across]) * index / cells[across]
                yield self.line(*flat.with_axis(across, at, at))

    def label(self, box: Extent, axis: int, text: str) -> Text:
        """Beside the edge along an axis that is furthest out, to the left of height and under the others."""
        middle = (box.low[axis] + box.high[axis]) / 2
        places = [*map(self.on_page, itertools.product(*zip(*box.with_axis(axis, middle, middle))))]
        x, y = min(places) if axis == 1 else max(places, key=lambda place: place[1])
        if axis == 1:
            return Text(x - 4, y, text, 11, "muted", "end")
        return Text(
            x + math.copysign(6, x - self._side / 2),
            y + 12,
            text,
            11,
            "muted",
            "start" if x > self._side / 2 else "end",
        )
