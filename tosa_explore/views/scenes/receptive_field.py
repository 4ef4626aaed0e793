"""What one output reads in each layer before it, back to the input."""

from collections.abc import Sequence

import numpy as np

from ...display import count
from ...teaching.reach import CellsRead
from ...teaching.sentences import by
from .grids import Cell, legend
from .network_map import fitted
from .scene import WIDTH, Box, Raster, Scene, Shape, flow, note, stack, words

_SIDE, _MOST_PANELS = 132, 10
_MOST_BOXES = 24  # cells along an axis that are drawn one by one
_READ, _UNREAD = (11, 99, 197), (214, 220, 228)


def _picture(stage: CellsRead) -> Scene:
    """The part around the cells that are read. A volume is seen through its depth."""
    mask = stage.mask.any(0) if stage.mask.ndim == 3 else stage.mask.reshape(-1, stage.mask.shape[-1])
    bounds = [range(1), *stage.bounds][-2:]
    reach = max(map(len, bounds)) + 2
    starts = [
        max(min((cells.start + cells.stop - reach) // 2, size - reach), 0) for cells, size in zip(bounds, mask.shape)
    ]
    part = mask[starts[0] : starts[0] + reach, starts[1] : starts[1] + reach]
    side = min(_SIDE / max(part.shape), 24)
    width, height = side * part.shape[1], max(side * part.shape[0], 12)
    shapes: list[Shape] = []
    if max(part.shape) <= _MOST_BOXES:
        rows = height / part.shape[0]
        shapes += [
            Box(x * side, y * rows, side - 1, rows - 1, "bar" if lit else "real")
            for (y, x), lit in np.ndenumerate(part)
        ]
    else:
        shapes.append(Raster(0, 0, width, height, np.where(part[..., None], _READ, _UNREAD).astype(np.uint8)))
    for is_at_edge, (x, y, wide, tall) in (
        (starts[0] == 0 and mask.shape[0] > 1, (0, -3, width, 2)),
        (starts[1] == 0, (-3, 0, 2, height)),
        (starts[0] + reach >= mask.shape[0] > 1, (0, height, width, 2)),
        (starts[1] + reach >= mask.shape[1], (width, 0, 2, height)),
    ):
        shapes += [Box(x, y, wide, tall, "edge-of-tensor")] if is_at_edge else []
    return Scene(_SIDE + 6, (_SIDE if stage.mask.ndim > 1 else 24) + 6, parts=[(3, 3, Scene(width, height, shapes))])


def extent(stage: CellsRead) -> str:
    return f"{by([len(cells) for cells in stage.bounds])} of {by(stage.mask.shape)}"


def _panel(stage: CellsRead) -> Scene:
    facts = [count(stage.holes, "hole")] if stage.holes else []
    facts += [f"reads {stage.padding:.0%} padding"] if stage.padding else []
    name = words(fitted(stage.name, _SIDE + 20, 12), _SIDE + 40, 12, bold=True)
    panel = stack(
        name,
        _picture(stage),
        words(extent(stage), _SIDE + 8, 11),
        words(", ".join(facts), _SIDE + 8, 11, "muted", lines=2),
        gap=1,
    )
    panel.width, panel.description = _SIDE + 20, ""
    return panel


def _worth_drawing(stages: Sequence[CellsRead]) -> list[CellsRead]:
    """Those after which the field changes, thinned out evenly if there are too many."""
    changing = [
        stage
        for stage, earlier in zip(stages[1:], [*stages[2:], None])
        if stage.is_input or not earlier or not np.array_equal(stage.mask, earlier.mask)
    ]
    chosen = np.unique(np.linspace(-1, len(changing) - 1, _MOST_PANELS).round().astype(int))
    return [stages[0], *(changing[index] for index in chosen if index >= 0)]


def receptive_field(stages: Sequence[CellsRead], width: float = WIDTH) -> Scene:
    last, drawn = stages[0], _worth_drawing(stages)
    sentences = []
    for stage in (each for each in stages if each.is_input):
        spans = ", ".join(f"{cells.start} to {cells.stop - 1}" for cells in stage.bounds)
        at_most = "at most " if stage.bounded_by else ""
        holes = f", with {count(stage.holes, 'hole')} among them" if stage.holes else ""
        sentences.append(
            f"{at_most}{count(int(stage.mask.sum()), 'cell')} of {stage.name}, in [{spans}]{holes}"
            if stage.mask.any()
            else f"no cell of {stage.name}"
        )
    most = max(stages, key=lambda stage: stage.padding)
    padding = (
        f"The largest share of padding is {most.padding:.0%}, in what {most.name} reads."
        if most.padding
        else "It reads no padding."
    )
    bounded_by = stages[-1].bounded_by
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
