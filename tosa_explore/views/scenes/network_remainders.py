"""Divisibility through a whole network: each window layer, the input cells that are lost, and better sizes."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...dialects import is_window
from ...display import count
from ...teaching.legality import Repair
from ...teaching.reach import CellsRead
from ...teaching.remainders import Advice, Remainders, WindowLayer
from ...teaching.sentences import by
from .divisibility import KEY
from .grids import Cell, legend, strip
from .network_map import fitted
from .scene import WIDTH, Box, Scene, Text, flow, headline, note, stack, words

_MOST_ROWS, _MOST_CHIPS = 6, 100


def _chip(layer: WindowLayer) -> Scene:
    cell, _ = KEY[layer.repair]
    text = f"{cell.text} {layer.size[-1]}"
    width = 8 + 7 * len(text)
    return Scene(width, 8, [Box(0, 0, width, 18, cell.style), Text(width / 2, 9, text, 11, "ink", "middle")])


def _chips(layers: Sequence[WindowLayer], width: float) -> Scene:
    """If they are too many, those that need nothing go first."""
    shown = (
        layers if len(layers) <= _MOST_CHIPS else [each for each in layers if each.repair != Repair.NONE][:_MOST_CHIPS]
    )
    what = "The width of each one's input, in order" if shown is layers else "The width of each that needs a repair"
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


def _lost_cells(stage: CellsRead, width: float) -> Scene:
    mask, names = stage.mask, ("planes", "rows", "columns")[-stage.mask.ndim :]
    lost = (np.flatnonzero(~mask.any(tuple(set(range(mask.ndim)) - {axis}))).tolist() for axis in range(mask.ndim))
    parts = [f"{name} {_stretches(cells)}" for name, cells in zip(names, lost) if cells]
    if mask.all():
        return words(f"✓ Every cell of {stage.name} reaches the output.", width, 13, "good")
    which = f": {'; '.join(parts)}" if parts else ""
    return words(f"✗ {1 - mask.mean():.1%} of {stage.name} never reaches the output{which}.", width, 13, "bad")


def _sizes_near(advice: Advice, width: float) -> Scene:
    axis, room = advice.axis, int(width // 28)
    sizes = [size for size in axis.outcomes if abs(size - axis.size) < room // 2]

    def cell(size: int) -> Cell:
        fits, divides = axis.outcomes[size]
        found = Cell("legal", "✓") if divides else Cell("sliced", "r") if fits else Cell("unread", "✗")
        return found._replace(ringed=size == axis.size)

    return strip("", sizes, cell, 28)


def _in_words(advice: Advice) -> str:
    def sizes(nearest: Sequence[int], rule: str) -> str:
        listed = " or ".join(map(str, nearest))
        return {"any size": rule, "no size": listed, "": listed}.get(rule, f"{listed}, or at {rule}")

    if advice.is_borne_out and advice.fitting_rule == advice.dividing_rule != "any size":
        return f"the layers fit together, with no repair, at {sizes(advice.fitting, advice.fitting_rule)}."
    text = "no size nearby is known to need no repair."
    if advice.dividing:
        text = f"no repair is needed at {sizes(advice.dividing, advice.dividing_rule)}."
    elif advice.dividing_rule == "no size":
        text = "every size needs some repair."
    is_news = advice.fitting_rule != "any size" if advice.fitting_rule else advice.axis.size not in advice.fitting
    if advice.fitting and is_news:
        text += f" The layers fit together at {sizes(advice.fitting, advice.fitting_rule)}."
    return text


def _advice(found: Sequence[Advice], width: float) -> Iterator[Scene]:
    alike: dict[tuple[object, ...], list[Advice]] = {}
    for each in found:
        facts = (each.axis.size, each.fitting_rule, tuple(each.fitting), each.dividing_rule, tuple(each.dividing))
        alike.setdefault(facts, []).append(each)
    mapped = [first.name for first, *_ in alike.values() if first.is_borne_out and len(alike) < 3]
    for first, *others in alike.values():
        text = f"{' and '.join(each.name for each in (first, *others)).capitalize()}: {_in_words(first)}"
        yield stack(words(text, width, 13), _sizes_near(first, width) if first.name in mapped else Scene(), gap=0)
    if mapped:
        entries = (
            (Cell("legal", "✓"), "no repair"),
            (Cell("sliced", "r"), "repaired"),
            (Cell("unread", "✗"), "does not fit"),
        )
        yield legend(*entries, (Cell("ring"), "this size"), width=width)


def _verdict(layers: Sequence[WindowLayer]) -> str:
    if too_large := [layer for layer in layers if not all(axis.fits for axis in layer.window.axes)]:
        return f"the window is larger than its input in {len(too_large)}"
    repaired = [layer for layer in layers if layer.repair != Repair.NONE]
    return f"the stride does not divide in {len(repaired)}" if repaired else "every stride divides"


def network_remainders(found: Remainders, width: float = WIDTH, offers_sizes: bool = True) -> Scene:
    """Each size that it offers has been converted, which takes as long as the model did."""
    model, layers = found.result.model, found.layers
    if not layers:
        return words(f"{model.name} has no pool or convolution whose shapes are known.", width, bold=True)
    repaired = [layer for layer in layers if layer.repair != Repair.NONE]
    known = "" if len(layers) == len(list(filter(is_window, found.graph.ops))) else " whose shapes are known"
    summary = f"{model.name} has {count(len(layers), 'window layer')}{known}, and {_verdict(layers)}."
    misfit = next((each for each in model.diagnostics if each.blocks), None) if not found.inputs else None
    return stack(
        headline(summary, width),
        words(f"✗ It does not fit together at this size, from {misfit.place} on." if misfit else "", width, 13, "bad"),
        _chips(layers, width),
        _table(repaired, width),
        *(_lost_cells(stage, width) for stage in found.inputs[:2]),
        *_advice(found.advice if offers_sizes else (), width),
    )
