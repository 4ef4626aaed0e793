"""Grids of cells, with the middle of a long axis left out."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ir import Array
from .scene import SMALLEST_TEXT, WIDTH, Box, Line, Scene, Shape, Spot, Text, flow, text_width

SMALLEST_SIDE = 20
Slots = Sequence[int | None]
"""The positions shown along an axis. None is a gap."""


class Cell(NamedTuple):
    style: str
    text: str = ""
    at: Spot | None = None
    crossed: bool = False
    mark: str = ""


def slots(positions: range, most: int, focus: Iterable[int] = ()) -> Slots:
    """At most `most` slots: both ends, where the interesting things happen, and the focus. Their number is fixed."""
    if len(positions) <= most:
        return positions
    wanted = [at for at in focus if at in positions]
    low, high = min(wanted, default=positions.start), max(wanted, default=positions.start)
    half = (most - 1) // 2
    for head in (half, max(most - 3, 1), min(2, half)):
        start, end = positions[:head], positions[head + 1 - most :]
        if high in start or low in end or (high > low and high - low >= most - 4):
            return [*start, None, *end]
    if most < 5:
        return [None, *range(low, low + most - 2), None]
    edge = max(1, (most - 2 - max(high - low + 1, most // 3)) // 2)
    middle = most - 2 - 2 * edge
    first = low - (middle - (high - low + 1)) // 2
    first = max(positions.start + edge + 1, min(first, positions.stop - edge - 1 - middle))
    return [*positions[:edge], None, *range(first, first + middle), None, *positions[-edge:]]


def around(positions: range, cells: Sequence[int], most: int, kept: int | None = None) -> Slots:
    """At most `most` slots: the cells with their neighbours, or the cells alone, or some of them and `kept`."""
    if len(positions) <= most:
        return positions
    low, high = min(cells), max(cells)
    if high - low < most:
        first = min(max(low - (most - (high - low + 1)) // 2, positions.start), positions.stop - most)
        return range(first, first + most)
    chosen = slots(range(len(cells)), most, [cells.index(kept)] if kept in cells else ())
    return [None if index is None else cells[index] for index in chosen]


def side_for(values: Array | None) -> float:
    """That of the smallest cell that holds the text of any of these numbers."""
    if values is None or not values.size:
        return SMALLEST_SIDE
    low, high = values.min(), values.max()
    characters = 5 if low >= 0 else 6
    if np.isfinite([low, high]).all() and max(high, -float(low)) < 1e5 and np.array_equal(values, values.round()):
        characters = max(len(cell_text(low)), len(cell_text(high)))
    elif values.size <= 4096:
        characters = max(len(cell_text(each)) for each in np.unique(values))
    return max(8 + 6 * characters, SMALLEST_SIDE)


def cell_text(value: Any) -> str:
    """At most five characters or so."""
    value = float(value) + 0
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value == 0 or 0.01 <= abs(value) < 99999.5:
        return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 2 if abs(value) < 10 else 1):g}"
    return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def draw_cell(shapes: list[Shape], x: float, y: float, side: float, cell: Cell) -> None:
    shapes.append(Box(x + 1, y + 1, side - 2, side - 2, cell.style, cell.at))
    if cell.crossed:
        shapes.append(Line(x + 1, y + side - 1, side - 2, 2 - side, "cross"))
    if cell.text:
        size = max(min(side * 0.45, (side - 6) / text_width(cell.text, 1.15)), SMALLEST_TEXT)
        colour = "muted" if cell.style == "pad" else "ink"
        shapes.append(Text(x + side / 2, y + side / 2, cell.text, size, colour, "middle", cell.style == "winner"))
    if cell.mark:
        shapes.append(Text(x + side - 6, y + 7, cell.mark, 11, "bad", "middle", True))


def grid(
    title: str,
    rows: Slots,
    columns: Slots,
    cell: Callable[[int, int], Cell],
    side: float = 30,
    origin: Sequence[int] = (0, 0),
    labels: tuple[bool, bool] = (True, True),
    digits: int = 2,
) -> Scene:
    """`labels` says whether the rows and the columns are numbered. A row's number has room for so many `digits`."""
    left = 4 + 7 * digits if labels[0] else 0
    top = 18 if title else 0
    if labels[1]:
        top += 14
    shapes: list[Shape] = [Text(left, 8, title, 13, "muted")] if title else []
    for x, column in enumerate(columns):
        label = "⋯" if column is None else str(column + origin[1])
        is_crowded = text_width(label, SMALLEST_TEXT) > side - 5
        if labels[1] and not (is_crowded and (len(columns) - 1 - x) % 2):
            shapes.append(Text(left + (x + 0.5) * side, top - 7, label, SMALLEST_TEXT, "muted", "middle"))
    for y, row in enumerate(rows):
        if labels[0] and row is not None:
            shapes.append(Text(left - 3, top + (y + 0.5) * side, str(row + origin[0]), SMALLEST_TEXT, "muted", "end"))
        for x, column in enumerate(columns):
            if row is not None and column is not None:
                draw_cell(shapes, left + x * side, top + y * side, side, cell(row, column))
            elif (row, column) != (None, None):
                dots = "⋮" if row is None else "⋯"
                shapes.append(Text(left + (x + 0.5) * side, top + (y + 0.5) * side, dots, 12, "muted", "middle"))
    return Scene(left + max(len(columns) * side, text_width(title, 13)), top + len(rows) * side, shapes)


def legend(*entries: tuple[Cell, str], width: float = WIDTH) -> Scene:
    parts = []
    for cell, label in entries:
        shapes: list[Shape] = [Text(28, 11, label, 12, "muted")]
        draw_cell(shapes, 0, 0, 22, cell)
        parts.append(Scene(28 + text_width(label, 12), 22, shapes))
    return flow(*parts, gap=12, width=width)
