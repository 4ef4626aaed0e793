"""The sizes of a model's input at which every stride divides, and those at which its layers still fit together.

The model is read at two sizes. That shows how each op's result grows with its operands, and only a stride breaks that
straight line. So any other size can then be worked out without TensorFlow. That fails where another op divides a size,
as a strided slice does, and the two sizes are far enough apart to show it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from ..dialects import known_window, window_of
from ..frontends import Model, load
from ..geometry import Axis
from ..ir import Graph, Op, Value
from .reach import layer_results

_LONGEST_PERIOD = 512
_MOST_TRIED = 33  # sizes, in looking for one at which a model that does not fit now does
_DOUBLINGS = 4  # of the size, in case that it is too small for the model's windows
_PERIODS_APART = 12  # the two sizes, so that a division by 2, 3 or 4 comes out whole


class Outcome(NamedTuple):
    fits: bool
    """Whether all the layers fit together."""
    divides: bool
    """Whether, besides, no stride leaves a remainder."""


_MISFIT = Outcome(False, False)


def _strides(op: Op) -> tuple[Axis, ...]:
    """The axes of a window whose strides divide its input's size."""
    window = known_window(op)
    return window.axes if window and window.kind != "transposed" else ()


def at_sizes(model: Model, sizes: Mapping[int, int]) -> Model:
    """The loaded model again, with these sizes on the axes that its inputs leave free."""
    assert model.as_read
    pairs = zip(model.as_read.graph.inputs, model.graph.inputs)
    shapes = [
        [
            sizes.get(axis, size) if (old.type.dims or [None] * new.rank)[axis] is None else size
            for axis, size in enumerate(new.shape)
        ]
        for old, new in pairs
    ]
    return load(model.with_other_shapes(shapes))


def _is_sound(model: Model) -> bool:
    return not any(each.blocks for each in model.diagnostics) and all(v.type.static for v in model.graph.outputs)


def _period(graph: Graph) -> int:
    """A step in the input's size that every stride on any path divides."""
    steps: dict[Value, int] = {}
    for op in graph.ops:
        before = math.lcm(*(steps.get(value, 1) for value in op.inputs))
        steps |= dict.fromkeys(op.outputs, before * math.lcm(*(axis.stride for axis in _strides(op))))
    return min(math.lcm(*steps.values()), _LONGEST_PERIOD)


class _Growth(NamedTuple):
    """The one dimension of a tensor that follows the input's, at the two sizes."""

    dimension: int
    small: int
    large: int

    def following(self, other: "_Growth", size: Fraction) -> Fraction:
        """This tensor's size when the other has this one, on the straight line through the two that are known."""
        return self.small + (size - other.small) * (self.large - self.small) / (other.large - other.small)


@dataclass(frozen=True, eq=False)
class FreeAxis:
    """One axis of the input, which the model leaves free."""

    dimension: int
    size: int
    """The size at which the model was converted."""
    graph: Graph
    """The model at the smaller of the two sizes."""
    growths: Mapping[Value, _Growth]
    period: int

    @property
    def is_periodic(self) -> bool:
        """Whether every layer grows by whole cells in one period, and by whole strides. Else outcomes are guesses."""
        steps = dict.fromkeys(layer_results(self.graph).values(), 1)
        for op in self.graph.ops:
            if op.inputs and (axis := self._strided(op, op.inputs[0])):
                steps[op.inputs[0]] = math.lcm(steps.get(op.inputs[0], 1), axis.stride)
        grown = ((self.growths[value], step) for value, step in steps.items() if value in self.growths)
        return all((growth.large - growth.small) % (_PERIODS_APART * step) == 0 for growth, step in grown)

    def _strided(self, op: Op, operand: Value) -> Axis | None:
        """The axis of a window that follows the input's, if it has a stride."""
        if operand not in self.growths or not (axes := _strides(op)):
            return None
        index = self.growths[operand].dimension - (2 if window_of(op).channels_first else 1)
        return axes[index] if 0 <= index < len(axes) and axes[index].stride > 1 else None

    @cached_property
    def _inputs(self) -> list[Value]:
        return [value for value in self.graph.inputs if value in self.growths]

    def _outcome(self, size: int) -> Outcome:
        """Works out the size of every tensor that grows, when the input has this one."""
        sizes, divides = dict.fromkeys(self._inputs, Fraction(size)), True
        for op in self.graph.ops:
            read = [value for value in op.inputs if value in sizes]
            grown = [value for value in op.outputs if value in self.growths]
            if read and (axis := self._strided(op, read[0])):
                axis = replace(axis, size=math.floor(sizes[read[0]]))
                axis = axis.same() if op.attrs.get("padding") == "SAME" else axis
                if not axis.fits:
                    return _MISFIT
                sizes |= dict.fromkeys(grown, Fraction(axis.out))
                divides &= not axis.remainder
                continue
            for result in grown:
                implied = {self.growths[result].following(self.growths[x], sizes[x]) for x in read or self._inputs[:1]}
                sizes[result] = implied.pop()
                if implied or sizes[result] <= 0:  # its operands disagree, or nothing is left of it
                    return _MISFIT
        return Outcome(True, divides)

    @cached_property
    def outcomes(self) -> dict[int, Outcome]:
        """The outcome of each size within a period of its own, and of one whole period of large enough sizes."""
        reach, start = max(self.period, 16), self.growths[self._inputs[0]].small
        sizes = range(max(self.size - reach, 1), max(self.size + reach + 1, start + self.period))
        return {size: self._outcome(size) for size in sizes}

    def nearest(self, what: str) -> list[int]:
        """The nearest size at or below its own for which an outcome holds, and the nearest above."""
        good = [size for size, outcome in self.outcomes.items() if getattr(outcome, what)]
        return [size for size in good if size <= self.size][-1:] + [size for size in good if size > self.size][:1]

    def rule(self, what: str) -> str:
        """The sizes for which an outcome holds, in words. Sizes that are too small for the model are not considered."""
        start = self.growths[self._inputs[0]].small
        good = {size % self.period for size in range(start, start + self.period) if getattr(self.outcomes[size], what)}
        if not good:
            return "no size"
        period = next(
            step for step in range(1, self.period + 1) if {(each + step) % self.period for each in good} == good
        )
        left = sorted({each % period for each in good})
        if period == 1:
            return "any size"
        if left == [0]:
            return f"a multiple of {period}"
        if len(left) > 2 and left == list(range(left[0], left[-1] + 1)):
            return f"{left[0]} to {left[-1]} more than a multiple of {period}"
        return f"{' or '.join(map(str, left))} more than a multiple of {period}"


def _growths(small: Graph, large: Graph) -> dict[Value, _Growth] | None:
    """None if the model is built of other ops at the other size."""
    if [op.name for op in small.ops] != [op.name for op in large.ops]:
        return None
    values = ([*graph.inputs, *(value for op in graph.ops for value in op.outputs)] for graph in (small, large))
    found = {}
    for old, new in zip(*values):
        sizes = enumerate(zip(old.type.dims or (), new.type.dims or ()))
        if grown := [
            _Growth(dimension, *pair) for dimension, pair in sizes if pair[0] and pair[1] and pair[0] != pair[1]
        ]:
            found[old] = grown[0]
    return found


def _neighbours(model: Model, sizes: Mapping[int, int]) -> Iterator[tuple[Model, dict[int, int]]]:
    """The model at its own sizes, and then at others at which its layers might fit together."""
    period = _period(model.graph)
    yield model, dict(sizes)
    trials = [(1, extra) for extra in range(min(period + 1, _MOST_TRIED))]
    larger = [(2**doublings, 0) for doublings in range(1, _DOUBLINGS + 1)]
    is_too_small = any(not axis.fits for op in model.graph.ops for axis in _strides(op))
    for factor, extra in larger + trials if is_too_small else trials:
        other = {axis: -(-size // period) * period * factor + extra for axis, size in sizes.items()}
        yield at_sizes(model, other), other


def free_axes(model: Model, spatial: Sequence[int]) -> list[FreeAxis]:
    """A free axis for each of the `spatial` dimensions that some input of a loaded model leaves open."""
    pairs = zip(model.as_read.graph.inputs if model.as_read else (), model.graph.inputs)
    sizes = {
        axis: new.shape[axis]
        for old, new in reversed(list(pairs))
        for axis in spatial
        if new.rank == len(spatial) + 2 and (old.type.dims is None or old.type.dims[axis] is None)
    }
    sound = (each for each in _neighbours(model, sizes) if _is_sound(each[0]))
    if not sizes or not (start := next(sound, None)):
        return []
    (small, small_sizes), found = start, []
    period = _period(small.graph)
    for axis, size in sorted(sizes.items()):
        large = at_sizes(model, small_sizes | {axis: small_sizes[axis] + _PERIODS_APART * period})
        if _is_sound(large) and (growths := _growths(small.graph, large.graph)):
            found.append(FreeAxis(axis, size, small.graph, growths, period))
    return found
