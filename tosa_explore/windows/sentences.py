"""The sentences that go with a selected cell."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..geometry import Axis
from .study import Index, Study

_MOST = 32  # terms that are considered
_ROOM = 96  # characters for a list of them

Drawn = Sequence[Index] | None
"""The cells of a window that are on screen. A sentence names no others. None stands for all."""


def number(value: Any) -> str:
    value = float(value) + 0
    if math.isnan(value):
        return "NaN"
    return f"{round(value, 1):.13g}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _place(name: str, index: Index, origin: Index, with_channel: bool) -> str:
    """In the coordinates of the whole tensor. One channel is not worth naming."""
    shifted = [at + by for at, by in zip(index, origin)]
    return f"{name}{shifted if with_channel else shifted[: len(origin) - 1]}"


def input_place(study: Study, cell: Index, name: str = "in") -> str:
    return _place(name, cell, study.input_origin, bool(study.origin) or study.channels > 1)


def output_place(study: Study, output: Index) -> str:
    return _place("out", output, study.output_origin, bool(study.origin) or study.out_shape[-1] > 1)


def _listed(items: Iterable[str], separator: str, total: int) -> str:
    """As many as there is room for."""
    listed: list[str] = []
    for item in itertools.islice(items, _MOST):
        if len(separator.join([*listed, item])) > _ROOM:
            break
        listed.append(item)
    return separator.join([*listed, f"… ({total:,} in all)"] if total > len(listed) else listed)


def _cells(study: Study, output: Index, drawn: Drawn) -> Iterable[Index]:
    return study.cells(output) if drawn is None else drawn


def _signed(value: Any) -> str:
    return f"({number(value)})" if value < 0 else number(value)


def _pool(study: Study, output: Index, drawn: Drawn, name: str = "in") -> str:
    assert study.values is not None
    values = (study.values[cell] for cell in _cells(study, output, drawn) if study.is_real(cell))
    block, _ = study.real_values(output)
    result, padding = number(study.output[output]), study.term_count(output) - block.size
    if not block.size and (study.kind == "max" or not study.divisors[output[:-1]]):
        return f"{result}: this window lies wholly in the padding, so it has no cell to take."
    if study.kind == "max":
        winner = study.winner(output)
        text = f"max({_listed(map(number, values), ', ', block.size)}) = {result}"
        text += f", from {input_place(study, winner, name)}." if winner else "."
        if study.starts_at_lowest and not winner:
            text += " TensorFlow starts from the lowest f32, and nothing here is larger."
        elif np.isnan(block).any():
            text += " NaN is skipped." if study.ignore_nan else " NaN propagates."
        if padding:
            text += f" {padding} of its cells {'is' if padding == 1 else 'are'} padding, which never wins."
        return text
    divisor, centred = int(study.divisors[output[:-1]]), block.astype(float) - study.zero_point
    terms = _listed((_signed(float(each) - study.zero_point) for each in values), " + ", block.size) or "0"
    if filled := (divisor - block.size) * (study.pad_value - study.zero_point):
        terms, centred = f"{terms} + {_signed(filled)} for the padding", np.append(centred, filled)
    text = f"({terms}) / {divisor} = {number(centred.sum())} / {divisor}"
    if study.is_int8:
        text += f" = {number(centred.sum() / divisor)}, which rounds to {int(study.output[output]) - study.zero_point}"
        if study.zero_point:
            text += f"; adding back the zero point {study.zero_point} gives {result}"
    else:
        text += f" = {result}"
    if divisor > block.size:
        return f"{text}. The divisor counts the padding too."
    if padding:
        return f"{text}. Padding ({padding} of {padding + block.size} cells) does not count."
    return f"{text}."


def _convolution(study: Study, output: Index, drawn: Drawn = None) -> str:
    assert study.values is not None
    total, result = study.term_count(output), number(study.output[output])
    if not total:
        return f"{result}: no input reaches this cell, so it holds only the bias."
    products, reads = [], study.reads(output)
    for cell in itertools.islice(_cells(study, output, drawn), _MOST):
        weight = study.weights(cell[-1], output[-1])[tuple(taps[at] for taps, at in zip(reads, cell))]
        products.append(f"{_signed(study.values[cell]) if study.is_real(cell) else 0}×{_signed(weight)}")
    bias = f" + bias {number(study.bias)}" if study.bias else ""
    return f"{_listed(products, ' + ', total)}{bias} = {result}."


def of_same(study: Study) -> Iterator[str]:
    """How SAME arrives at its pads, once for each different axis."""
    names: dict[Axis, list[str]] = {}
    for name, axis in study.window.named if study.same and study.kind != "transposed" else ():
        names.setdefault(axis.same(), []).append(name)
    for axis, shared in names.items():
        if axis == Axis(1, 1):  # such as the height that a 1-D layer is given
            continue
        needed = axis.size + axis.same_padding
        pads = f"pad {axis.before} before and {axis.after} after" if axis.same_padding > 0 else "pad nothing"
        windows = "1 window needs" if axis.out == 1 else f"{axis.out} windows need"
        yield (
            f"{' and '.join(shared).capitalize()}: ceil({axis.size} / {axis.stride}) = {windows} "
            f"{axis.out - 1} × {axis.stride} + {axis.span} = {needed} cells, so {pads}."
        )


def of_output(study: Study, output: Index, drawn: Drawn = None) -> str:
    """How an output comes about."""
    if study.values is None:
        named = zip(study.window.named, study.reads(output))
        spans = [f"{name} {min(cells)} to {max(cells)}" for (name, _), cells in named if cells]
        reached = len(spans) == len(study.axes)
        return f"{output_place(study, output)} reads {', '.join(spans) if reached else 'no input'}."
    return f"{output_place(study, output)} = {(_pool if study.is_pool else _convolution)(study, output, drawn)}"


def of_one_channel(study: Study, output: Index, channel: int) -> str:
    """How an output comes about, with the terms of just one input channel written out."""
    if study.channels == 1 or study.values is None or study.weight is None:
        return of_output(study, output)
    weight = study.weight[..., [channel]] if study.kind == "transposed" else study.weight[..., [channel], :]
    alone = replace(study, values=study.values[..., [channel]], weight=weight, bias=0)
    whole = f"With the other {study.channels - 1:,}"
    if study.bias:
        whole += f" the sum is {number(study.output[output] - study.bias)}, and with the bias {number(study.bias)}"
    return (
        f"Input channel {channel + study.input_origin[-1]} gives {_convolution(alone, output)} "
        f"{whole}, {output_place(study, output)} = {number(study.output[output])}."
    )


def of_input(study: Study, cell: Index) -> str:
    """Who reads an input position."""
    name = input_place(study, cell)
    if not study.is_real(cell):
        name += ", which is padding,"
    elif study.values is not None:
        name += f" = {number(study.values[cell])}"
    readers = [[at for at in each if 0 <= at < size] for each, size in zip(study.readers(cell), study.out_shape)]
    total = math.prod(map(len, readers))
    if not total:
        return f"{name} is read by no window, so it has no effect on the output."
    outputs = (output_place(study, index) for index in itertools.product(*readers))
    return f"{name} is read by {_listed(outputs, ', ', total)}."


def of_stages(study: Study, output: Index, drawn: Drawn = None) -> str:
    """The same output by two 2-D pools, and whether that is exact."""
    lesson = {
        "max": "A maximum of maxima is the maximum, so two pools are exact.",
        "avg": "Each plane has as many cells in the window, so the mean of the means is the mean.",
    }[study.kind]
    if study.values is None:
        return lesson
    second = study.stages[1]
    text = f"Across the planes: {output_place(study, output)} = {_pool(second, output, drawn, 'pooled')} "
    if winner := study.winner(output):
        text += f"That came from {input_place(study, winner)}. "
    if not (study.is_int8 and study.kind == "avg"):
        return text + lesson
    differing = int(np.count_nonzero(second.output != study.output))
    return text + (
        f"Rounding once gives {study.output[output]}. Rounding twice makes "
        f"{differing} of {study.output.size} outputs differ (≠)."
    )


def _of_ties(study: Study, output: Index) -> str:
    if np.isnan(study.real_values(output)[0]).any():
        return "With a NaN in the window, a framework may choose another cell."
    if len(study.axes) == 3:
        return "PyTorch chooses the first, but in 3-D TensorFlow's CPU kernel gives all of it to each of them."
    return "TensorFlow and PyTorch choose the first, and do not share it out."


def _of_maximum_gradient(study: Study, output: Index) -> str:
    name, ties = output_place(study, output), study.ties(output)
    if not ties:
        return f"No cell holds {name}. TensorFlow hands its gradient to the first cell of the window."
    text = f"{name} hands all of its gradient to {input_place(study, ties[0])}, which holds its maximum."
    if len(ties) > 1:
        text += f" The cells marked = tie. {_of_ties(study, output)}"
    return f"{text} A cell that wins several windows gets the sum."


def of_gradient(study: Study, output: Index) -> str:
    divisor, real = int(study.divisors[output[:-1]]), study.real_values(output)[0].size
    if not real:
        return f"{output_place(study, output)} has no real cell, so its gradient goes nowhere."
    if study.kind == "max":
        return _of_maximum_gradient(study, output)
    lost = " The share of the padding is lost." if divisor > real else ""
    return (
        f"{output_place(study, output)} divides by {divisor}, so it hands 1/{divisor} of its gradient to each real "
        f"cell in its window.{lost} Where windows overlap, the shares add up; a cell that no window reads gets 0."
    )
