"""Grids and strips of cells, rulers of windows, and their keys. A long axis is drawn in part."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...ir import Array
from .scene import SMALLEST_TEXT, WIDTH, Box, Line, Scene, Shape, Spot, Text, flow, text_width

SMALLEST_SIDE = 20
RULER_SLOTS, RULER_LANES = 17, 4
_RULER_SIDE, _LANE_HEIGHT = 22, 7
_MOST_MEASURED = 4096  # cells whose texts are measured one by one
Item = TypeVar("Item")
Slots = Sequence[int | None]
"""The positions shown along an axis. None is a gap."""


class Cell(NamedTuple):
    style: str
    text: str = ""
    at: Spot | None = None
    crossed: bool = False
    mark: str = ""
    ringed: bool = False


def both_ends(positions: Sequence[int], most: int, kept: int | None = None) -> Slots:
    """All the positions, or else exactly `most` slots: the first ones, the last ones and `kept`, with gaps between."""
    if len(positions) <= most:
        return positions
    half = (most - 1) // 2
    start, end = positions[:half], positions[half + 1 - most :]
    if kept in (None, *start, *end):
        return [*start, None, *end]
    return [*start[:-1], None, kept, None, *end[1:]]


def neighbourhood(positions: range, cells: Sequence[int], most: int) -> range:
    """At most `most` positions in a row, with the cells as near to their middle as they can be."""
    centred = (min(cells) + max(cells) + 2 - most) // 2
    first = max(min(centred, positions.stop - most), positions.start)
    return range(first, min(first + most, positions.stop))


def around(positions: range, cells: Sequence[int], most: int, kept: int | None = None) -> Slots:
    """The cells with their neighbours if there is room, or else the cells alone, or some of them and `kept`."""
    if min(len(positions), max(cells) - min(cells) + 1) <= most:
        return neighbourhood(positions, cells, most)
    return both_ends(cells, most, kept)


def rows_and_columns(per_axis: Sequence[Item], only_row: Item) -> tuple[Item, Item]:
    """The items for the last two spatial axes. A 1-D tensor has no axis of rows, so it gets `only_row`."""
    return (per_axis[-2] if len(per_axis) > 1 else only_row), per_axis[-1]


def cell_text(value: Any) -> str:
    """A number in about five characters."""
    value = float(value) + 0  # turns -0 into 0
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value == 0 or 0.01 <= abs(value) < 99999.5:
        return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 2 if abs(value) < 10 else 1):g}"
    return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def side_for(values: Array) -> float:
    """The side of the smallest cell that holds the text of any of these numbers."""
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if -1e5 < low <= high < 1e5 and np.array_equal(values, values.round()):
        characters = max(len(cell_text(low)), len(cell_text(high)))
    elif values.size <= _MOST_MEASURED:
        characters = max(len(cell_text(each)) for each in np.unique(values))
    else:
        characters = 5 if low >= 0 else 6
    return max(8 + 6 * characters, SMALLEST_SIDE)


def _cell_shapes(x: float, y: float, side: float, cell: Cell) -> list[Shape]:
    box = Box(x + 1, y + 1, side - 2, side - 2, cell.style, cell.at)
    shapes: list[Shape] = [box, box._replace(style="ring")] if cell.ringed else [box]
    if cell.crossed:
        shapes.append(Line(box.x, box.y + box.height, box.width, -box.height, "cross"))
    if cell.text:
        size = max(min(side * 0.45, (side - 6) / text_width(cell.text, 1.15)), SMALLEST_TEXT)
        colour = "muted" if cell.style == "pad" else "ink"
        shapes.append(Text(x + side / 2, y + side / 2, cell.text, size, colour, "middle", cell.style == "winner"))
    if cell.mark:
        shapes.append(Text(x + side - 6, y + 7, cell.mark, SMALLEST_TEXT, "bad", "middle", True))
    return shapes


def grid(
    title: str,
    rows: Slots,
    columns: Slots,
    cell: Callable[[int, int], Cell],
    side: float,
    digits: int = 0,
    origin: Sequence[int] = (0, 0),
    numbers_columns: bool = True,
) -> Scene:
    """A grid of cells. `digits` is the room for the number of each row, or 0 for none. Numbers start at `origin`."""
    left = 4 + 7 * digits if digits else 0
    top = 18 if title else 0
    shapes: list[Shape] = [Text(left, 8, title, 13, "muted")] if title else []
    if numbers_columns:
        top += 14
        for index, column in enumerate(columns):
            label = "⋯" if column is None else str(column + origin[-1])
            if text_width(label, SMALLEST_TEXT) <= side - 5 or (len(columns) - index) % 2:  # every other wide one
                shapes.append(Text(left + (index + 0.5) * side, top - 7, label, SMALLEST_TEXT, "muted", "middle"))
    for y, row in zip(itertools.count(top, side), rows):
        if digits and row is not None:
            shapes.append(Text(left - 3, y + side / 2, str(row + origin[-2]), SMALLEST_TEXT, "muted", "end"))
        for x, column in zip(itertools.count(left, side), columns):
            if row is not None and column is not None:
                shapes += _cell_shapes(x, y, side, cell(row, column))
            elif row != column:
                shapes.append(Text(x + side / 2, y + side / 2, "⋮" if row is None else "⋯", 12, "muted", "middle"))
    return Scene(left + max(len(columns) * side, text_width(title, 13)), top + len(rows) * side, shapes)


def strip(title: str, shown: Slots, cell: Callable[[int], Cell], side: float, origin: int = 0) -> Scene:
    """A grid of one row."""
    return grid(title, [0], shown, lambda _, at: cell(at), side, origin=[origin])


def ruler(
    shown: Slots, cell: Callable[[int], Cell], windows: Mapping[int, range], lanes: int, fits: bool = True
) -> Scene:
    """A strip with a bar under it for each window that has an end in view. The bars take turns in the lanes."""
    scene, style = strip("", shown, cell, _RULER_SIDE), "bar" if fits else "bad-bar"
    gap = shown.index(None) + 0.5 if None in shown else None  # a bar's hidden end goes here, or else to the edge
    for output, cells in windows.items():
        first, last = cells[0], cells[-1]
        if first in shown or last in shown:
            start = shown.index(first) if first in shown else gap or 0
            stop = shown.index(last) + 1 if last in shown else gap or len(shown)
            if not fits:  # it hangs over the end
                stop = len(shown) + 1
            top = scene.height + 3 + _LANE_HEIGHT * (output % lanes)
            scene.shapes.append(Box(start * _RULER_SIDE + 2, top, (stop - start) * _RULER_SIDE - 4, 4, style))
    scene.height += 5 + _LANE_HEIGHT * lanes
    return scene


def legend(*entries: tuple[Cell, str], width: float = WIDTH) -> Scene:
    parts = (
        Scene(28 + text_width(label, 12), 22, [Text(28, 11, label, 12, "muted"), *_cell_shapes(0, 0, 22, cell)])
        for cell, label in entries
    )
    return flow(*parts, gap=12, width=width)
