"""The window picture: an input, an output, and what the selected cell has to do with the other side."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...views.scenes.scene import Part, Spot
from ...windows import Study, sentences
from .grids import Cell, cell_text, grid, legend, slots
from .scene import WIDTH, Scene, flow, stack, words
from .sides import PANELS, Focus, Side, by

TITLES = {
    "max": "Max pool",
    "avg": "Average pool",
    "conv": "Convolution",
    "depthwise": "Depthwise convolution",
    "transposed": "Transposed convolution",
}


def title(study: Study) -> str:
    window = study.window
    parts = [f"kernel {by(window.each('kernel'))}", f"stride {by(window.each('stride'))}"]
    if max(window.each("dilation")) > 1:
        parts.append(f"dilation {by(window.each('dilation'))}")
    pads = ", ".join(f"{axis.before}+{axis.after}" for axis in study.axes)
    if not study.origin:  # a part of a tensor has only the pads that it touches
        pads = f"{'crops' if study.kind == 'transposed' else 'pads'} {pads}" if any(window.pads) else "no padding"
        parts.append(f"SAME ({pads})" if study.same else pads)
    return f"{TITLES[study.kind]}: {', '.join(parts)}"


def heading(study: Study) -> Scene:
    sums = (words(line, size=13, colour="muted") for line in sentences.of_same(study))
    return stack(words(title(study), size=15, bold=True), *sums, gap=0)


def _weights(study: Study, focus: Focus, depth: int, channel: int, side: float, font: float = 0) -> Iterator[Scene]:
    if study.weight is None:
        return
    reads = study.reads(focus.output)
    own = channel in study.channels_read(focus.output[-1])
    kernel = study.weights(channel, focus.output[-1])
    if len(study.axes) == 3:
        kernel = kernel[reads[0].get(depth, 0)]
    kernel = kernel.reshape(-1, kernel.shape[-1])
    used = [{0}, *(set(each.values()) for each in reads)][-2:]

    def cell(row: int, column: int) -> Cell:
        lit = own and not focus.input and row in used[0] and column in used[1]
        return Cell("read" if lit else "real", cell_text(kernel[row, column]))

    rows, columns = (slots(range(size), 7) for size in kernel.shape)
    yield grid("Weights", rows, columns, cell, side, labels=(False, True), font=font)


def _key(study: Study, width: float = WIDTH) -> Scene:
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


def _sizes(study: Study, panels: int) -> tuple[int, float]:
    """How many slots an axis gets, and how large a cell is."""
    if study.values is None:
        return (11, 20) if panels > 2 else (13, 20)
    longest = max(axis.padded for axis in study.axes[-2:])
    if panels <= 2 or len(study.axes) == 1:
        return 15, 40 if longest <= 9 else 30
    return 9, 34 if longest <= 5 else 24


def _without_output(study: Study) -> Scene:
    parts = [heading(study), words(f"{study.problem} There is no output.", colour="bad")]
    if study.kind != "transposed":
        source = Side(study, Focus((0,) * (len(study.axes) + 1)), False, study.values)
        source.interactive = False
        parts.append(source.plane(f"Input {by(source.shape)}", 0, 0, 15, 30))
    return stack(*parts)


def _sides(study: Study, focus: Focus) -> tuple[Side, Side]:
    output = None if study.values is None else study.output
    return Side(study, focus, False, study.values), Side(study, focus, True, output)


def _compose(study: Study, focus: Focus, source: Side, target: Side, sentence: str) -> Scene:
    inputs, outputs = list(source.panels()), list(target.panels())
    most, side = _sizes(study, len(inputs) + len(outputs))
    planes = [
        flow(
            source.plane(label, depth, channel, most, side),
            *_weights(study, focus, depth, channel, side),
            gap=10,
            width=2000,
        )
        for label, depth, channel in inputs
    ]
    planes += [target.plane(label, depth, channel, most, side) for label, depth, channel in outputs]
    strips = flow(source.depth_strip(), target.depth_strip()) if len(study.axes) == 3 else Scene()
    drawn = {(depth, channel) for _, depth, channel in inputs}
    needed = len(study.reads(focus.output)[0]) if len(study.axes) == 3 else 1
    needed *= len(study.channels_read(focus.output[-1]))
    more = f"The window reads {needed} planes in all; the first {len(drawn)} are drawn." if needed > len(drawn) else ""
    return stack(
        heading(study),
        strips,
        flow(*planes, gap=14),
        words(sentence, size=15, lines=2),
        words(more, size=12, colour="muted"),
        _key(study),
    )


def windows(study: Study, focus: Focus) -> Scene:
    if study.problem:
        return _without_output(study)
    sentence = sentences.of_input(study, focus.input) if focus.input else sentences.of_output(study, focus.output)
    return _compose(study, focus, *_sides(study, focus), sentence)


def window_grids(study: Study, focus: Focus, channel: int) -> Iterator[Scene]:
    """One input channel with its weights, the output and the key, each on its own, for a narrow page to arrange."""
    source, target = _sides(study, focus)
    source.font = target.font = font = 11
    most, side = 11, 24 if study.values is None else 40
    depths = (list(study.reads(focus.output)[0]) or [0]) if len(study.axes) == 3 else [0]
    source.interactive = False
    for depth in depths[:PANELS]:
        yield source.plane(source.title(depth, channel), depth, channel, most, side)
        yield from _weights(study, focus, depth, channel, side, font)
    depth = focus.output[0] if len(study.axes) == 3 else 0
    yield target.plane(target.title(depth, 0), depth, 0, most, side)
    yield _key(study, width=480)


def gradient(study: Study, focus: Focus) -> Scene:
    """How an average pool's gradient spreads back over its windows."""
    if study.kind != "avg":
        return words("The gradient view is for average pools.")
    if study.problem:
        return _without_output(study)
    spread = np.broadcast_to(study.gradient[..., None], (*study.gradient.shape, study.channels))
    source, target = Side(study, focus, False, spread), Side(study, focus, True, np.broadcast_to(1, study.out_shape))
    sentence = sentences.of_gradient(study, focus.output)
    if focus.input and study.is_real(focus.input):
        sentence = f"{sentences.of_input(study, focus.input)} Its gradient is {sentences.number(spread[focus.input])}."
    source.name, target.name = "Input gradient", "Output gradient"
    return _compose(study, focus, source, target, sentence)


def planes(study: Study, focus: Focus) -> Scene:
    """A 3-D pool as TOSA does it: each plane alone, then across the planes."""
    if len(study.axes) != 3 or not study.is_pool:
        return words("The planes view is for 3-D pools. It shows how TOSA builds one from two 2-D pools.")
    if study.problem:
        return _without_output(study)
    focus = replace(focus, hovered=None if focus.input else focus.hovered)
    first, second = study.stages
    middle, target = _sides(second, focus)
    middle.interactive = False
    if study.values is not None and study.is_int8:
        target.marked = lambda index: bool(second.output[index] != study.output[index])
    most, side = _sizes(study, 3)
    depth, *within = focus.output
    depths = [cell for _, cell in study.axes[0].taps(depth)]
    columns = []
    for plane in depths[:PANELS]:
        here = Focus((plane, *focus.selected[1:]), Spot(Part.OUTPUT, (plane, *within)))
        source = Side(first, here, False, first.values)
        source.interactive = False
        pooled = middle.plane(f"1. Plane {plane}, pooled", plane, within[-1], most, side)
        columns.append(stack(source.plane(f"Input plane {plane}", plane, within[-1], most, side), pooled))
    result = target.plane(f"2. Across planes: output {depth}", depth, within[-1], most, side)
    strips = flow(middle.depth_strip(), target.depth_strip())
    spacer = Scene(1, columns[0].parts[-1][1] - 6 if columns else 0)
    more = f"The window reads {len(depths)} planes; the first {PANELS} are drawn." if len(depths) > PANELS else ""
    return stack(
        heading(study),
        strips,
        flow(*columns, stack(spacer, result), gap=14, width=1100),
        words(sentences.of_stages(study, focus.output), size=15, lines=2),
        words(more, size=12, colour="muted"),
        _key(study),
    )
