"""Divisibility through a whole network: each window layer, the input cells that are lost, and better sizes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ...teaching.reach import CellsRead
from ...teaching.remainders import Advice, FreeAxis, Outcome, Remainders, WindowLayer
from ...teaching.sentences import by, of_axes
from .divisibility import KEY
from .grids import Cell, legend, strip
from .network_map import fitted
from .scene import WIDTH, Box, Scene, Text, flow, headline, note, stack, words

_MOST_ROWS, _MOST_CHIPS = 6, 100
_SIDE = 28  # pixels
_OUTCOME_KEY = {
    Outcome.DIVIDES: (Cell("legal", "✓"), "no repair"),
    Outcome.FITS: (Cell("sliced", "r"), "repaired"),
    Outcome.MISFIT: (Cell("unread", "✗"), "does not fit"),
}


def _chip(layer: WindowLayer) -> Scene:
    cell, _ = KEY[layer.repair]
    text = f"{cell.text} {layer.size[-1]}"
    width = 8 + 7 * len(text)
    return Scene(width, 8, [Box(0, 0, width, 18, cell.style), Text(width / 2, 9, text, 11, "ink", "middle")])


def _chips(found: Remainders, width: float) -> Scene:
    """One for each window layer. If they are too many, the legal ones are left out."""
    layers = found.layers
    shown, what = layers, "The width of each one's input, in order"
    if len(layers) > _MOST_CHIPS:
        shown, what = found.illegal[:_MOST_CHIPS], "The width of each that needs a repair"
    key = legend(
        *(entry for repair, entry in KEY.items() if any(each.repair == repair for each in layers)), width=width
    )
    return stack(note(f"{what}:", width), flow(*map(_chip, shown), gap=3, width=width), Scene(1, 8), key, gap=3)


def _table(layers: Sequence[WindowLayer], width: float) -> Scene:
    rows: list[tuple[str, ...]] = [("Layer", "Input", "Kernel", "Stride", "Remainder", "Repair")] if layers else []
    for layer in layers[:_MOST_ROWS]:
        sizes = (layer.size, layer.window.each("kernel"), layer.window.each("stride"))
        remainder = ", ".join(map(str, layer.remainder))
        rows.append((fitted(layer.name, 0.27 * width, 11), *map(by, sizes), remainder, KEY[layer.repair][1]))
    scene = Scene(width, 17 * len(rows), description="\n".join("  ".join(row) for row in rows))
    for index, row in enumerate(rows):
        for start, text in zip((0, 0.27, 0.43, 0.53, 0.63, 0.78), row):
            scene.shapes.append(Text(start * width, 17 * index + 8, text, 12, "ink" if index else "muted"))
    more = f"and {len(layers) - _MOST_ROWS} more, in .layers." if len(layers) > _MOST_ROWS else ""
    return stack(scene, note(more, width), gap=0)


def _stretches(cells: Sequence[int]) -> str:
    runs = np.split(np.asarray(cells), np.flatnonzero(np.diff(cells) > 1) + 1)
    named = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs[:4]]
    return ", ".join(named) + (f" and others, {len(cells)} in all" if len(runs) > 4 else "")


def _lost_cells(read: CellsRead, width: float) -> Scene:
    mask, names = read.mask, ("planes", "rows", "columns")[-read.mask.ndim :]
    lost = (np.flatnonzero(~mask.any(tuple(set(range(mask.ndim)) - {axis}))).tolist() for axis in range(mask.ndim))
    parts = [f"{name} {_stretches(cells)}" for name, cells in zip(names, lost) if cells]
    if mask.all():
        return words(f"✓ Every cell of {read.name} reaches the output.", width, 13, "good")
    which = f": {'; '.join(parts)}" if parts else ""
    return words(f"✗ {1 - mask.mean():.1%} of {read.name} never reaches the output{which}.", width, 13, "bad")


def _sizes_near(axis: FreeAxis, width: float) -> Scene:
    sizes = [size for size in axis.outcomes if abs(size - axis.size) < width // _SIDE // 2]
    return strip("", sizes, lambda size: _OUTCOME_KEY[axis.outcomes[size]][0]._replace(ringed=size == axis.size), _SIDE)


def _advice(found: Sequence[Advice], width: float) -> Iterator[Scene]:
    """Axes that get the same advice share a line."""
    alike = defaultdict(list)
    for each in found:
        alike[each.axis.size, each.is_borne_out, each.in_words].append(each)
    has_strips = False
    for first, *others in alike.values():
        line = words(f"{of_axes(each.name for each in (first, *others))}: {first.in_words}", width, 13)
        if first.is_borne_out and len(alike) < 3:
            line, has_strips = stack(line, _sizes_near(first.axis, width), gap=0), True
        yield line
    if has_strips:
        yield legend(*_OUTCOME_KEY.values(), (Cell("ring"), "this size"), width=width)


def network_remainders(found: Remainders, width: float = WIDTH, offers_sizes: bool = True) -> Scene:
    """Offering sizes is slow, because the model is converted again at each."""
    if not found.layers:
        return words(found.summary, width, bold=True)
    misfit = f"✗ It does not fit together at this size, from {found.misfit.place} on." if found.misfit else ""
    return stack(
        headline(found.summary, width),
        words(misfit, width, 13, "bad"),
        _chips(found, width),
        _table(found.illegal, width),
        *(_lost_cells(cells, width) for cells in found.inputs[:2]),
        *_advice(found.advice if offers_sizes else (), width),
    )
