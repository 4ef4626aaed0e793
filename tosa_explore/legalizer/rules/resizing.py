"""Image resizing, in each of TensorFlow's three conventions."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ... import reference
from ...dialects import Trait, has
from ...dialects.tosa.checks import MAX_SCALE
from ...ir import Array, Op, Type, Value, constant, dtypes
from ..builder import Builder, shape_operand
from ..formulas import Term
from ..rule import Decline, rule
from .gathers import gather

_CUBIC_STEPS = 1024


class _Sampling(NamedTuple):
    """Along one axis, output i samples the input at (i * down + offset) / up."""

    size: int
    out: int
    up: int
    down: int
    offset: int

    @classmethod
    def reduced(cls, size: int, out: int, *numbers: int) -> "_Sampling":
        return cls(size, out, *(number // math.gcd(*numbers) for number in numbers))

    def moved(self, numerator: int, denominator: int) -> "_Sampling":
        """With every position moved by a fraction of a cell."""
        up, down, offset = (number * denominator for number in (self.up, self.down, self.offset))
        return self.reduced(self.size, self.out, up, down, offset + numerator * self.up)

    def cells(self, after: int = 0) -> Array:
        """The cell at or before each position, or one so many after it."""
        return np.clip((np.arange(self.out) * self.down + self.offset) // self.up + after, 0, self.size - 1)

    def nearest(self) -> Array:
        return self.moved(1, 2).cells()


def check_one_placement(op: Op) -> None:
    if op.attrs.get("align_corners") and op.attrs.get("half_pixel_centers"):
        raise Decline("It asks for both align_corners and half_pixel_centers, which contradict each other.")


def _sampling(op: Op, axis: int) -> _Sampling:
    size, out = op.inputs[0].shape[axis], op.output.shape[axis]
    if op.attrs.get("align_corners") and out > 1:
        return _Sampling.reduced(size, out, out - 1, size - 1, 0)
    if op.attrs.get("half_pixel_centers"):
        return _Sampling.reduced(size, out, 2 * out, 2 * size, size - out)
    from_corner = _Sampling.reduced(size, out, out, size, 0)
    if has(op, Trait.MOVES):  # TensorFlow rounds down here, and TOSA to the nearest
        return from_corner.moved(-1, 2)
    return from_corner


def _resize(b: Builder, x: Value, axes: Sequence[_Sampling], mode: str) -> Value | None:
    """One resize op, if TOSA's limits allow this scale."""
    scale = [number for axis in axes for number in (axis.up, axis.down)]
    offsets = [axis.offset for axis in axes]
    borders = [(out - 1) * down + offset - (size - 1) * up for size, out, up, down, offset in axes]
    if all(axis.up <= MAX_SCALE * axis.down for axis in axes):
        with suppress(Decline):
            return b.tosa("resize", x, *map(shape_operand, (scale, offsets, borders)), mode=mode)
    return None


def _in_one_op(b: Builder, op: Op, x: Value, mode: str) -> Value | None:
    rows, columns = _sampling(op, 1), _sampling(op, 2)
    if result := _resize(b, x, (rows, columns), mode):
        b.say(f"{x.type} goes to {result.type} by the scales {rows.up}/{rows.down} and {columns.up}/{columns.down}.")
    return result


def _picked_by_the_source(op: Op, size: int, out: int) -> Array:
    """Which cell each output takes. TensorFlow and TFLite work in f32, so near a tie only they can say."""
    cells, target = constant(np.arange(size).reshape(1, size, 1, 1), "f32"), constant([out, 1], "i32")
    probe = replace(op, inputs=(cells, target), outputs=(Value(Type((1, out, 1, 1), "f32")),))
    return reference.evaluate(probe, [np.asarray(value.data) for value in probe.inputs])[0].ravel().astype(int)


def nearest_resize(op: Op, x: Value, b: Builder) -> Value:
    picks = {axis: _picked_by_the_source(op, x.shape[axis], op.output.shape[axis]) for axis in (1, 2)}
    same = all(np.array_equal(_sampling(op, axis).nearest(), cells) for axis, cells in picks.items())
    if same and (resized := _in_one_op(b, op, x, "NEAREST_NEIGHBOR")):
        return resized
    return gather(b, gather(b, x, constant(picks[1], "i32"), 1), constant(picks[2], "i32"), 2)


@rule("ResizeNearestNeighbor tfl.resize_nearest_neighbor")
def lower_nearest_resize(op: Op, b: Builder) -> Value:
    """TOSA's resize takes exact fractions. Where those would pick another cell than TensorFlow's floats do, or exceed
    TOSA's limits, the cells are gathered by index."""
    return nearest_resize(op, op.inputs[0], b)


def _positions(op: Op, axis: int) -> Array:
    """Where each output samples the input. TensorFlow works that out in f32."""
    size, out = op.inputs[0].shape[axis], op.output.shape[axis]
    outputs = np.arange(out, dtype=np.float32)
    if op.attrs.get("align_corners") and min(size, out) > 1:
        return outputs * np.float32((size - 1) / (out - 1))
    if op.attrs.get("half_pixel_centers"):
        return (outputs + 0.5) * np.float32(size / out) - 0.5
    return outputs * np.float32(size / out)


def _neighbours(op: Op, axis: int) -> tuple[Array, Array, Array]:
    """The two cells that TensorFlow blends for each output, and the second one's share."""
    positions, size = _positions(op, axis), op.inputs[0].shape[axis]
    before, after = (np.clip(cells, 0, size - 1).astype(int) for cells in (np.floor(positions), np.ceil(positions)))
    return before, after, positions - np.floor(positions)


def _picked(b: Builder, x: Value, axis: int, cells: Array, sampling: _Sampling) -> Value:
    """These cells along an axis: by a nearest resize if `sampling` picks them, and by a gather if not."""
    if np.array_equal(cells, np.arange(x.shape[axis])):
        return x
    axes = [sampling if each == axis else _Sampling(x.shape[each], x.shape[each], 1, 1, 0) for each in (1, 2)]
    if np.array_equal(sampling.nearest(), cells) and (resized := _resize(b, x, axes, "NEAREST_NEIGHBOR")):
        return resized
    return gather(b, x, constant(cells, "i32"), axis)


@rule("ResizeBilinear")
def lower_bilinear_resize(op: Op, b: Builder) -> Value:
    """TOSA's resize always blends two cells on each axis. Where an output falls on a cell, TensorFlow reads that cell
    alone, so a NaN beside it must not spread. Then each axis picks TensorFlow's two cells and blends them as it does.
    So it does past TOSA's limits, and where a floor, a cast or a comparison would notice other rounding."""
    check_one_placement(op)
    x = b.cast(op.inputs[0], "f32")
    axes = {axis: (_sampling(op, axis), *_neighbours(op, axis)) for axis in (2, 1)}
    same = all(
        np.array_equal(sampling.cells(), before) and np.array_equal(sampling.cells(after=1), after)
        for sampling, before, after, _ in axes.values()
    )
    cast = b.graph.producer(x)
    of_integers = not dtypes.is_float((cast.inputs[0] if cast and cast.name == "tosa.cast" else op.inputs[0]).dtype)
    if (same or of_integers) and not b.must_be_exact and (resized := _in_one_op(b, op, x, "BILINEAR")):
        return resized
    for axis, (sampling, before, after, share) in axes.items():
        rounding_down = sampling.moved(-1, 2)
        rounding_up = sampling.moved(sampling.up - 2, 2 * sampling.up)  # half a cell, less the smallest step
        first = Term(b, _picked(b, x, axis, before, rounding_down))
        second = Term(b, _picked(b, x, axis, after, rounding_up))
        x = (first + (second - first) * share.reshape(-1, *[1] * (3 - axis))).value
    return x


def _cubic_taps(op: Op, axis: int) -> tuple[Array, Array]:
    """The four cells behind each output and their weights, both as [4, outputs], and with TensorFlow's roundings."""
    positions, size = _positions(op, axis), op.inputs[0].shape[axis]
    centred = op.attrs.get("half_pixel_centers")
    cells = np.floor(positions).astype(int) + np.arange(-1, 3)[:, None]
    share = np.rint((positions - np.floor(positions)).astype(float) * _CUBIC_STEPS) / _CUBIC_STEPS
    distance, a = np.abs(np.arange(-1, 3)[:, None] - share), -0.5 if centred else -0.75
    near = (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    far = a * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    weights = np.where(distance <= 1, near, far).astype(np.float32)
    if centred:  # cells outside the image count for nothing, and the rest make up for them
        weights[(cells < 0) | (cells >= size)] = 0
        weights *= 1 / reduce(np.add, weights)
    return cells.clip(0, size - 1), weights


@rule("ResizeBicubic")
def lower_bicubic_resize(op: Op, b: Builder) -> Value:
    """TOSA's resize has no cubic mode. On each axis, a gather picks the four cells around every output, and their
    weighted sum is taken in TensorFlow's order. Like TensorFlow's, the weights change in steps of 1/1024 of a cell."""
    check_one_placement(op)
    x = b.cast(op.inputs[0], "f32")
    b.say(f"{x.type} goes to {op.output.type}, first down the height and then along the width.")
    for axis in (1, 2):
        cells, weights = _cubic_taps(op, axis)
        picked = Term(b, gather(b, x, constant(cells.ravel(), "i32"), axis))
        weighted, out = (picked * weights.reshape(-1, *[1] * (3 - axis))).value, cells.shape[1]
        x = reduce(partial(b.apply, "add"), [b.slice_axis(weighted, axis, tap * out, out) for tap in range(4)])
    return x
