"""The window picture: an input, an output, and what the selected cell has to do with the other side."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ...windows import Study, sentences
from .fitting import Plan, plan_for
from .grids import Cell, Slots, cell_text, grid, legend
from .scene import WIDTH, Scene, flow, stack, words
from .sides import Focus, Side, by, cell_side

_OVERVIEW = 128  # pixels
TITLES = {
    "max": "Max pool",
    "avg": "Average pool",
    "conv": "Convolution",
    "depthwise": "Depthwise convolution",
    "transposed": "Transposed convolution",
}


def title(study: Study, with_pads: bool = True) -> str:
    window = study.window
    parts = [f"kernel {by(window.each('kernel'))}", f"stride {by(window.each('stride'))}"]
    if max(window.each("dilation")) > 1:
        parts.append(f"dilation {by(window.each('dilation'))}")
    pads = ", ".join(f"{axis.before}+{axis.after}" for axis in study.axes)
    if with_pads and not study.origin:  # a part of a tensor has only the pads that it touches
        pads = f"{'crops' if study.kind == 'transposed' else 'pads'} {pads}" if any(window.pads) else "no padding"
        parts.append(f"SAME ({pads})" if study.same else pads)
    return f"{TITLES[study.kind]}: {', '.join(parts)}"


def heading(study: Study) -> Scene:
    sums = (words(line, size=12, colour="muted") for line in sentences.of_same(study))
    return stack(words(title(study), size=15, bold=True), *sums, gap=0)


def _weights(source: Side, depth: int, channel: int, most: int, side: float) -> Iterator[Scene]:
    """The whole kernel, or else the weights of the cells that are drawn."""
    study, focus, rank = source.study, source.focus, len(source.study.axes)
    if study.weight is None:
        return
    reads = study.reads(focus.output)
    own = channel in study.channels_read(focus.output[-1])
    kernel = study.weights(channel, focus.output[-1])
    if rank == 3:
        kernel = kernel[reads[0].get(depth, 0)]
    kernel = kernel.reshape(-1, kernel.shape[-1])
    used = [{0}, *(set(each.values()) for each in reads)][-2:]

    def cell(row: int, column: int) -> Cell:
        lit = own and not focus.input and row in used[0] and column in used[1]
        return Cell("read" if lit else "real", cell_text(kernel[row, column]))

    def taps(dimension: int, size: int) -> Slots:
        return range(size) if size <= most else [reads[dimension].get(at) for at in source.slots(dimension, most)]  # type: ignore[arg-type]

    rows, columns = taps(rank - 2, kernel.shape[0]), taps(rank - 1, kernel.shape[1])
    yield grid("Weights", rows, columns, cell, max(side, cell_side(study, "weight")), labels=(False, True))


def key_of(study: Study, width: float = WIDTH) -> Scene:
    backwards = study.kind == "transposed"
    entries = [
        (Cell("real"), "real cell"),
        (Cell("pad"), "cropped" if backwards else "padding"),
        (Cell("unread", crossed=True), "no input reaches it" if backwards else "no window reads it"),
        (Cell("read"), "selected"),
    ]
    if study.kind == "max" and study.values is not None:
        entries.append((Cell("winner"), "the maximum"))
    return legend(*entries, width=width)


def sentence_scene(text: str) -> Scene:
    """Room is kept for the longest, so that nothing under it jumps."""
    return words(text, size=14, lines=3)


def without_output(study: Study) -> Scene:
    parts = [heading(study), words(f"{study.problem} There is no output.", colour="bad")]
    if study.kind != "transposed":
        source = Side(study, Focus((0,) * (len(study.axes) + 1)), False)
        source.interactive = False
        parts.append(source.plane(0, 0, 9, 30))
    return stack(*parts)


def input_planes(source: Side, plan: Plan) -> list[Scene]:
    """Each with its weights. There are always as many, so that what stands after them does not move."""
    found = [
        flow(
            source.plane(depth, channel, plan.cells, plan.side),
            *_weights(source, depth, channel, plan.cells, plan.side),
            gap=8,
            width=math.inf,
        )
        for depth, channel in source.planes(plan.planes)
    ]
    if source.study.kind == "transposed" and len(source.shape) == 3:
        found += [Scene(found[0].width, found[0].height)] * (plan.planes - len(found))
    return found


def left_out(source: Side, plan: Plan) -> Scene:
    study = source.study
    needed = len(study.channels_read(0)) * (study.axes[0].kernel if len(study.axes) == 3 else 1)
    text = f"{plan.planes} of {needed:,} planes drawn" if needed > plan.planes and study.kind != "transposed" else ""
    return stack(Scene(1, 2), words(text, size=12, colour="muted"), gap=0)


def framed(study: Study, sources: Sequence[Side], target: Side, plan: Plan, sentence: Callable[[], str]) -> Scene:
    """The `sentence` is written once the cells are drawn, so that it can keep to those."""
    source, is_volume = sources[0], len(study.axes) == 3
    planes = [plane for each in sources for plane in input_planes(each, plan)]
    planes += [target.plane(*plane, plan.outputs, plan.side) for plane in target.planes(plan.planes)]
    body = flow(*planes, gap=12)
    if source.is_magnified(plan.cells) or target.is_magnified(plan.outputs):
        overviews = stack(source.overview(_OVERVIEW), target.overview(_OVERVIEW))
        body = flow(overviews, flow(*planes, gap=12, width=WIDTH - overviews.width - 16), gap=16, width=math.inf)
    strips = flow(source.depth_strip(), target.depth_strip()) if is_volume else Scene()
    return stack(
        heading(study), strips, body, sentence_scene(sentence()), flow(key_of(study), left_out(source, plan), gap=12)
    )


def sentence_for(source: Side) -> str:
    study, focus = source.study, source.focus
    return (
        sentences.of_input(study, focus.input)
        if focus.input
        else sentences.of_output(study, focus.output, source.drawn)
    )


Draw = Callable[[Study, Plan, Focus], Scene]


class Fitted:
    """A picture by the most generous plan with which it fits."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw

    def _anywhere(self, study: Study, plan: Plan) -> Scene:
        return self._draw(study, plan, Focus(tuple(size // 2 for size in study.out_shape)))

    def __call__(self, study: Study, focus: Focus, variant: Draw | None = None) -> Scene:
        """A `variant` draws it in another way, at the same size."""
        if study.problem:
            return without_output(study)
        return (variant or self._draw)(study, plan_for(study, self._anywhere), focus)


@Fitted
def windows(study: Study, plan: Plan, focus: Focus) -> Scene:
    source = Side(study, focus, False)
    return framed(study, [source], Side(study, focus, True), plan, lambda: sentence_for(source))


def window_grids(study: Study, focus: Focus, channel: int) -> Iterator[Scene]:
    """One input channel with its weights, the output and the key, each on its own, for a narrow page to arrange."""
    source, target = Side(study, focus, False), Side(study, focus, True)
    most, side = 11, 24 if study.values is None else 40
    depths = (list(study.reads(focus.output)[0]) or [0]) if len(study.axes) == 3 else [0]
    source.interactive = False
    for depth in depths[:3]:
        yield source.plane(depth, channel, most, side)
        yield from _weights(source, depth, channel, most, side)
    yield target.plane(focus.output[0] if len(study.axes) == 3 else 0, 0, most, side)
    yield key_of(study, width=480)


@Fitted
def gradient(study: Study, plan: Plan, focus: Focus) -> Scene:
    """How a pool's gradient spreads back over its windows."""
    if not study.is_pool:
        return words("The gradient view is for pools.")
    values, spread, target = (
        Side(study, focus, False),
        Side(study, focus, False, "gradient"),
        Side(study, focus, True, "ones"),
    )
    spread.name, target.name = "Input gradient", "Output gradient"
    ties = set(study.ties(focus.output)[1:]) if study.kind == "max" else set()
    values.mark = lambda index: "=" if index in ties else ""
    sentence = sentences.of_gradient(study, focus.output)
    if focus.input and study.is_real(focus.input):
        sentence = (
            f"{sentences.of_input(study, focus.input)} Its gradient is {sentences.number(study.gradient[focus.input])}."
        )
    return framed(study, [values, spread] if study.kind == "max" else [spread], target, plan, lambda: sentence)


@Fitted
def planes(study: Study, plan: Plan, focus: Focus) -> Scene:
    """A 3-D pool as TOSA does it: each plane alone, then across the planes."""
    if len(study.axes) != 3 or not study.is_pool:
        return words("The planes view is for 3-D pools. It shows how TOSA builds one from two 2-D pools.")
    focus = replace(focus, hovered=None if focus.input else focus.hovered)
    first, second = study.stages
    middle, target = Side(second, focus, False), Side(second, focus, True)
    middle.interactive, middle.name, target.name = False, "1. Pooled", "2. Output"
    if study.values is not None and study.is_int8:
        target.mark = lambda index: "≠" if second.output[index] != study.output[index] else ""
    columns, (depth, *within) = [], focus.output
    for plane, channel in middle.planes(plan.planes):
        source = Side(first, Focus((min(max(plane, 0), study.axes[0].size - 1), *within)), False)
        source.interactive = False
        grids = (
            source.plane(plane, channel, plan.cells, plan.side),
            middle.plane(plane, channel, plan.outputs, plan.side),
        )
        columns.append(
            stack(*grids)
            if study.axes[0].size > plane >= 0
            else stack(Scene(grids[0].width, grids[0].height), grids[1])
        )
    result = stack(Scene(1, columns[0].parts[-1][1] - 6), target.plane(depth, within[-1], plan.outputs, plan.side))
    return stack(
        heading(study),
        flow(middle.depth_strip(), target.depth_strip()),
        flow(*columns, result, gap=12, width=math.inf),
        sentence_scene(sentences.of_stages(study, focus.output, middle.drawn)),
        key_of(study),
    )
