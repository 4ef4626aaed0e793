"""What one output reads in each layer before it, back to the input."""

from collections.abc import Sequence

import numpy as np

from ...display import count
from ...teaching.reach import CellsRead
from ...teaching.sentences import by
from .grids import Cell, legend, neighbourhood, rows_and_columns
from .network_map import fitted
from .scene import WIDTH, Box, Raster, Scene, Shape, flow, note, stack, words

_SIDE, _MOST_PANELS = 132, 10
_MOST_BOXES = 24  # cells along an axis that are drawn one by one
_READ, _UNREAD = (11, 99, 197), (214, 220, 228)


def _picture(read: CellsRead) -> Scene:
    """The part around the cells that are read. A volume is seen through its depth."""
    mask = read.mask.any(0) if read.mask.ndim == 3 else np.atleast_2d(read.mask)
    bounds = rows_and_columns(read.bounds, range(1))
    most = max(map(len, bounds)) + 2
    rows, columns = (neighbourhood(range(size), cells or [0], most) for size, cells in zip(mask.shape, bounds))
    part, side = mask[np.ix_(rows, columns)], min(_SIDE / max(len(rows), len(columns)), 24)
    width, height = side * len(columns), max(side * len(rows), 12)
    shapes: list[Shape] = []
    if max(part.shape) <= _MOST_BOXES:
        tall = height / len(rows)
        for (row, column), is_read in np.ndenumerate(part):
            shapes.append(Box(column * side, row * tall, side - 1, tall - 1, "bar" if is_read else "real"))
    else:
        shapes.append(Raster(0, 0, width, height, np.where(part[..., None], _READ, _UNREAD).astype(np.uint8)))
    has_rows = len(mask) > 1
    edges = {
        (0, -3, width, 2): has_rows and rows.start == 0,
        (-3, 0, 2, height): columns.start == 0,
        (0, height, width, 2): has_rows and rows.stop == len(mask),
        (width, 0, 2, height): columns.stop == mask.shape[1],
    }
    shapes += [Box(*edge, "edge-of-tensor") for edge, is_in_view in edges.items() if is_in_view]
    return Scene(_SIDE + 6, (_SIDE if read.mask.ndim > 1 else 24) + 6, parts=[(3, 3, Scene(width, height, shapes))])


def _panel(read: CellsRead) -> Scene:
    facts = [count(read.holes, "hole")] if read.holes else []
    facts += [f"reads {read.padding:.0%} padding"] if read.padding else []
    name = words(fitted(read.name, _SIDE + 20, 12), _SIDE + 40, 12, bold=True)
    panel = stack(
        name,
        _picture(read),
        words(f"{by(map(len, read.bounds))} of {by(read.mask.shape)}", _SIDE + 8, 11),
        words(", ".join(facts), _SIDE + 8, 11, "muted", lines=2),
        gap=1,
    )
    panel.width, panel.description = _SIDE + 20, ""
    return panel


def _worth_drawing(field: Sequence[CellsRead]) -> list[CellsRead]:
    """The last layer, the inputs, and each layer that changes the field. Too many are thinned out evenly."""
    changing = [
        read
        for read, earlier in zip(field[1:], [*field[2:], None])
        if read.is_input or not earlier or not np.array_equal(read.mask, earlier.mask)
    ]
    chosen = np.unique(np.linspace(-1, len(changing) - 1, _MOST_PANELS).round().astype(int))
    return [field[0], *(changing[index] for index in chosen if index >= 0)]


def receptive_field(field: Sequence[CellsRead], width: float = WIDTH) -> Scene:
    last, drawn = field[0], _worth_drawing(field)
    sentences = []
    for read in (each for each in field if each.is_input):
        spans = ", ".join(f"{cells.start} to {cells.stop - 1}" for cells in read.bounds)
        at_most = "at most " if read.bounded_by else ""
        holes = f", with {count(read.holes, 'hole')} among them" if read.holes else ""
        sentences.append(
            f"{at_most}{count(int(read.mask.sum()), 'cell')} of {read.name}, in [{spans}]{holes}"
            if read.mask.any()
            else f"no cell of {read.name}"
        )
    most = max(field, key=lambda read: read.padding)
    padding = (
        f"The largest share of padding is {most.padding:.0%}, in what {most.name} reads."
        if most.padding
        else "It reads no padding."
    )
    bounded_by = field[-1].bounded_by
    doubt = f" {bounded_by} is taken to read all of its operand." if bounded_by else ""
    place = [cells.start for cells in last.bounds]
    key = legend(
        (Cell("bar"), "read"), (Cell("real"), "not read"), (Cell("edge-of-tensor"), "the tensor's edge"), width=width
    )
    return stack(
        words(f"{last.name}{place} reads {'; and '.join(sentences)}.", width, bold=True),
        note(padding + doubt, width),
        flow(*map(_panel, drawn), gap=10, width=width),
        key,
    )
