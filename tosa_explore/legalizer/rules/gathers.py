"""Ops that pick elements by index."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from ...ir import Op, Value, constant, dtypes
from ..builder import Builder, ints
from ..formulas import Term, where
from ..rule import Decline, rule
from .reductions import reduce_over

_LARGEST_MATCH = 1 << 27  # elements


def checked_indices(b: Builder, value: Value, limits: Sequence[int]) -> Value:
    """`limits` are the sizes that the indices' last axis, or every index, must stay below."""
    if value.data is not None:
        if (outside := value.data[(value.data < 0) | (value.data >= np.squeeze(limits))]).size:
            raise Decline(
                f"Its constant index {outside.flat[0]} lies outside a size of {' by '.join(map(str, limits))}."
            )
        return constant(value.data, "i32")
    return b.cast(value, "i32")


def gather(b: Builder, x: Value, indices: Value, axis: int, shared: int = 0) -> Value:
    """`shared` is how many leading axes the indices have in common with `x`."""
    if x.dtype == "i1":  # which TOSA 1.0's gather does not take
        return b.cast(gather(b, b.cast(x, "i8"), indices, axis, shared), "i1")
    shape = (*x.shape[:axis], *indices.shape[shared:], *x.shape[axis + 1 :])
    batch, outer, rows = math.prod(x.shape[:shared]), math.prod(x.shape[shared:axis]), x.shape[axis]
    count = indices.size // batch
    if outer > 1:
        x = b.transpose(b.reshape(x, (batch, outer, rows, -1)), (0, 2, 1, 3))
    table = b.reshape(x, (batch, rows, -1))
    b.say(f"{count} indices pick from {rows} rows of {table.shape[2]}, in a batch of {batch}.")
    picked = b.tosa("gather", table, b.reshape(indices, (batch, count)))
    if outer > 1:
        picked = b.transpose(b.reshape(picked, (batch, count, outer, -1)), (0, 2, 1, 3))
    return b.reshape(picked, shape)


@rule("Gather GatherV2")
def lower_gather(op: Op, b: Builder) -> Value:
    """TOSA's gather has one form: rows of a [batch, rows, columns] table, picked by [batch, count] indices. Other
    gathers are reshaped, and if need be transposed, into it."""
    x, shared = op.inputs[0], op.attrs.get("batch_dims", 0)
    axis = ints(op.inputs[2], "axis")[0] % x.rank if op.kind == "GatherV2" else 0
    if shared < 0:
        shared += op.inputs[1].rank
    return gather(b, x, checked_indices(b, op.inputs[1], [x.shape[axis]]), axis, shared)


def _rows(b: Builder, op: Op, indices: Value, sizes: Sequence[int]) -> tuple[Value, Value | None]:
    """Each tuple of coordinates as a row number of the flattened tensor, in the shape [1, count].

    For an op that ignores bad indices, the second value says which tuples are good, in the shape [1, count, 1].
    """
    steps = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    tuples, good = b.reshape(indices, (1, -1, len(sizes))), None
    if op.attrs.get("bad_indices_policy") == "IGNORE":
        known = tuples.data
        given = Term(b, b.cast(tuples, "i32") if known is None else constant(known.clip(-1, max(sizes)), "i32"))
        tuples = given.apply("maximum", 0).apply("minimum", np.subtract(sizes, 1)).value
        good = reduce_over(b, "all", given.equals(tuples).value, [2])
    tuples = checked_indices(b, tuples, sizes)
    if tuples.data is not None:
        return constant(tuples.data @ steps, "i32"), good
    # Each coordinate is looked up, not multiplied, so that one outside its axis is an error and not another cell.
    offsets = [
        b.tosa(
            "gather",
            constant(np.arange(size).reshape(1, size, 1) * step, "i32"),
            b.reshape(b.slice_axis(tuples, 2, axis, 1), (1, -1)),
        )
        for axis, (size, step) in enumerate(zip(sizes, steps))
    ]
    return b.reshape(reduce(partial(b.apply, "add"), offsets), (1, -1)), good


@rule("GatherNd")
def lower_gather_nd(op: Op, b: Builder) -> Value:
    """Each tuple of coordinates becomes one row number of the flattened tensor."""
    x, indices = op.inputs
    sizes = x.shape[: indices.shape[-1]]
    rows, good = _rows(b, op, indices, sizes)
    picked = gather(b, b.reshape(x, (1, math.prod(sizes), -1)), rows, axis=1, shared=1)
    return b.reshape(b.where(good, picked, 0) if good else picked, op.output.shape)


def positions(size: int, trailing: int) -> Value:
    """0, 1, 2 and so on, along the axis that has this many after it."""
    return constant(np.arange(size).reshape(-1, *[1] * trailing), "i32")


@rule("OneHot")
def lower_one_hot(op: Op, b: Builder) -> Value:
    """Each index is compared with every position along the new axis. One that is out of range matches none."""
    indices, _, on, off = op.inputs
    axis = op.attrs.get("axis", -1) % op.output.rank
    spread = b.reshape(b.cast(indices, "i32"), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    return b.where(b.apply("equal", spread, positions(op.output.shape[axis], indices.rank - axis)), on, off)


@rule("ArgMax ArgMin")
def lower_arg_extreme(op: Op, b: Builder) -> Value:
    """TOSA has only argmax, so a minimum turns its input round first. For i32, which argmax does not take, it is the
    first position that equals the maximum."""
    x = op.inputs[0]
    axis, floating = ints(op.inputs[1], "axis")[0] % x.rank, dtypes.is_float(x.dtype)
    if op.kind == "ArgMin":
        x = b.apply("negate" if floating else "bitwise_not", x)
    if x.dtype != "i32":
        return b.cast(b.tosa("argmax", x, dtype="i32", axis=axis, nan_mode="IGNORE"), op.output.dtype)
    best = b.apply("equal", x, reduce_over(b, "max", x, [axis]))
    places = b.where(best, positions(x.shape[axis], x.rank - 1 - axis), x.shape[axis])
    return b.cast(b.reshape(reduce_over(b, "min", places, [axis]), op.output.shape), op.output.dtype)


@rule("ScatterNd")
def lower_scatter(op: Op, b: Builder) -> Value:
    """TensorFlow adds updates that share an index, and TOSA's scatter forbids them. It serves constant indices that
    are all different. Otherwise each row sums the updates whose index matches it."""
    indices, updates = op.inputs[:2]
    sizes = op.output.shape[: indices.shape[-1]]
    rows, count = math.prod(sizes), indices.size // len(sizes)
    targets, good = _rows(b, op, indices, sizes)
    updates = b.reshape(updates, (1, count, -1))
    updates = b.where(good, updates, 0) if good else updates
    if targets.data is not None and len(np.unique(targets.data)) == count:
        empty = b.zeros((1, rows, updates.shape[2]), updates.dtype)
        return b.reshape(b.tosa("scatter", empty, targets, updates), op.output.shape)
    if count * op.output.size > _LARGEST_MATCH:
        raise Decline(f"Its indices may repeat, and matching {count:,} updates against {rows:,} rows is too large.")
    matches = b.apply("equal", b.reshape(targets, (1, count, 1)), positions(rows, 2))
    total = reduce_over(b, "sum", b.where(matches, b.widened(updates), 0), [1])
    return b.reshape(b.cast(total, op.output.dtype), op.output.shape)


def _roll_by_constants(b: Builder, x: Value, axis: int, shifts: Sequence[int]) -> Value:
    length, distance = x.shape[axis], 0
    for shift in shifts:  # TensorFlow's kernel adds them in 32 bits, even if they are i64
        distance = ((distance + shift + 2**31) % 2**32 - 2**31) % length
    b.say(f"Axis {axis} has {length} elements, and the last {distance} of them move to the front.")
    if distance == 0:
        return x
    kept = length - distance
    return b.concat([b.slice_axis(x, axis, kept, distance), b.slice_axis(x, axis, 0, kept)], axis)


def _roll_at_run_time(b: Builder, x: Value, axis: int, shifts: Sequence[Value]) -> Value:
    length = x.shape[axis]

    def from_the_front(place: Value) -> Value:
        return b.where(b.apply("greater_equal", place, 0), place, b.apply("add", place, length))

    def modulo_length(number: Value) -> Value:
        return from_the_front(b.apply("sub", number, b.apply("mul", b.apply("intdiv", number, length), length)))

    distance = modulo_length(shifts[0])
    for shift in shifts[1:]:
        distance = modulo_length(b.apply("add", distance, shift))
    b.say(f"Axis {axis} is shifted at run time, so element i is read from (i - shift) mod {length}.")
    return gather(b, x, from_the_front(b.apply("sub", positions(length, 0), distance)), axis)


@rule("Roll")
def lower_roll(op: Op, b: Builder) -> Value:
    """TOSA has no roll. The shifts of each axis are added up, modulo its length. A constant shift cuts the axis in two
    and swaps the parts. A shift that is known only at run time gives the indices of a gather."""
    x, shifts = op.inputs[:2]
    axes = ints(op.inputs[2], "axis")
    if outside := [axis for axis in axes if not -x.rank <= axis < x.rank]:
        raise Decline(f"Its axis {outside[0]} lies outside a rank of {x.rank}.")
    for axis in sorted({each % x.rank for each in axes}):
        entries = [entry for entry, each in enumerate(axes) if each % x.rank == axis]
        if shifts.data is not None:
            x = _roll_by_constants(b, x, axis, [ints(shifts, "shift")[entry] for entry in entries])
        else:
            listed = b.reshape(shifts, (len(axes),))
            x = _roll_at_run_time(b, x, axis, [b.slice_axis(listed, 0, entry, 1) for entry in entries])
    return x


def _diverted(b: Builder, targets: Value, good: Value | None, rows: int) -> Value:
    """The targets, where each update that is ignored, or is overwritten by a later one, goes to a spare row."""
    count = targets.size
    if count * count > _LARGEST_MATCH:
        raise Decline(f"Its indices may repeat, and matching {count:,} updates against each other is too large.")
    spare = constant(rows + np.arange(count), "i32")
    if good:
        targets = b.where(b.reshape(good, (1, count)), targets, spare)
    same = Term(b, targets).equals(b.reshape(targets, (count, 1)))
    is_later = Term(b, positions(count, 1)) > positions(count, 0)
    return b.where(reduce_over(b, "any", (same & is_later).value, [0]), spare, targets)


@rule("TensorScatterUpdate")
def lower_scatter_update(op: Op, b: Builder) -> Value:
    """TOSA's scatter forbids an index that repeats, and on the CPU TensorFlow keeps the last such update. So unless
    the indices are known to differ, the earlier ones are sent to spare rows, which are cut off afterwards."""
    x, indices, updates = op.inputs
    if not updates.size:
        return x
    if indices.rank < 2 or not indices.size:
        raise Decline(f"Its indices are {indices.type}, and not a list of coordinates.")
    sizes = x.shape[: indices.shape[-1]]
    rows, count = math.prod(sizes), indices.size // len(sizes)
    targets, good = _rows(b, op, indices, sizes)
    dtype = "i8" if x.dtype == "i1" else x.dtype  # TOSA 1.0's scatter takes no booleans
    table, updates = (b.cast(b.reshape(each, (1, length, -1)), dtype) for each, length in ((x, rows), (updates, count)))
    b.say(f"{count} updates of {updates.shape[2]} elements go into {rows} rows.")
    all_differ = count == 1 or (targets.data is not None and len(np.unique(targets.data)) == count)
    if good or not all_differ:
        table, targets = b.pad(table, (0, 0, 0, count, 0, 0)), _diverted(b, targets, good, rows)
    updated = b.slice_axis(b.tosa("scatter", table, targets, updates), 1, 0, rows)
    return b.reshape(b.cast(updated, x.dtype), x.shape)


@rule("SparseToDense")
def scatter_onto_default(op: Op, b: Builder) -> Value:
    """A sparse tensor is its default value everywhere, with its own values scattered onto that."""
    indices, shape, values, default = op.inputs
    indices = b.reshape(indices, (*indices.shape, 1, 1)[:2])
    count = indices.shape[0]
    if indices.data is not None and op.attrs.get("validate_indices", True):
        listed = indices.data.tolist()
        if any(first >= second for first, second in pairwise(listed)):
            raise Decline("Its constant indices repeat or are out of order, which validate_indices forbids.")
    b.say(f"{count} of the {op.output.size:,} elements of {op.output.type} are given.")
    filled = b.add("tf.Fill", [shape, default], op.output.type)
    if not values.rank:
        values = b.tf("Fill", constant([count], "i32"), values, shape=(count,), dtype=values.dtype)
    return b.add("tf.TensorScatterUpdate", [filled, indices, values], op.output.type)


@rule("MatrixBandPart")
def lower_band_part(op: Op, b: Builder) -> Value:
    """A select keeps the elements whose row and column are close enough. A negative limit keeps its whole triangle."""
    x = op.inputs[0]

    def reach(limit: Value, size: int) -> Term:
        if limit.data is None:
            return where(Term(b, limit) < 0, size, Term(b, limit))
        if limit.data > size:
            raise Decline(f"Its limit of {limit.data} diagonals exceeds the matrix's size of {size}.")
        return Term(b, constant(size if limit.data < 0 else limit.data, "i32"))

    height, width = x.shape[-2:]
    row, column = Term(b, positions(height, 1)), Term(b, positions(width, 0))
    below, above = reach(op.inputs[1], height), reach(op.inputs[2], width)
    limits = " and ".join("a run-time number" if each.data is None else str(each.data) for each in op.inputs[1:])
    b.say(f"In each {height}x{width} matrix, the limits below and above the diagonal are {limits}.")
    return b.where(((column >= row - below) & (row + above >= column)).value, x, 0)
