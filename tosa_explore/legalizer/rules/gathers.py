"""Ops that pick elements by index, and those that find indices by comparing."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from ...ir import Op, Value, constant, dtypes
from ...limits import MAX_UNROLLED_OPS
from ..builder import Builder, axes_in, filled, ints, refuse_empty_result
from ..formulas import Term, where
from ..rule import Decline, rule

_LARGEST_MATCH = 1 << 27
"""The most elements that comparing the indices of a scatter may take."""
_OPS_IN_A_ROUND = 7
_FEW_ROUNDS = 8
"""Up to this k, the rounds of a top-k are cheaper than ranking every pair."""
_MOST_PAIRS = 1 << 24


def checked_indices(b: Builder, value: Value, limits: Sequence[int]) -> Value:
    """The indices as i32. `limits` are the sizes that their last axis, or every index, must stay below."""
    if value.data is None:
        return b.cast(value, "i32")
    if (outside := value.data[(value.data < 0) | (value.data >= np.squeeze(limits))]).size:
        raise Decline(f"Its constant index {outside.flat[0]} lies outside a size of {' by '.join(map(str, limits))}.")
    return constant(value.data, "i32")


def gather(b: Builder, x: Value, indices: Value, axis: int, shared: int = 0) -> Value:
    """Pick positions along an axis. `shared` is how many leading axes the indices have in common with `x`."""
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


def _positions(b: Builder, size: int, trailing: int = 0) -> Term:
    """0, 1, 2 and so on, along an axis that has `trailing` axes after it."""
    return Term(b, constant(np.arange(size).reshape(-1, *[1] * trailing), "i32"))


@rule("Gather GatherV2")
def lower_gather(op: Op, b: Builder) -> Value:
    """A gather is reshaped, and if need be transposed, into TOSA's one form: rows of a [batch, rows, columns] table,
    picked by [batch, count] indices."""
    x, shared = op.inputs[0], op.attrs.get("batch_dims", 0)
    [axis] = axes_in(op.inputs[2], x.rank) if op.kind == "GatherV2" else [0]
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
        tuples = given.clip(0, np.subtract(sizes, 1)).value
        good = given.equals(tuples).reduce("all", 2).value
    tuples = checked_indices(b, tuples, sizes)
    if tuples.data is not None:
        return constant(tuples.data @ steps, "i32"), good
    # Each coordinate is looked up, not multiplied, so that one outside its axis is an error and not another cell.
    offsets = [
        Term(b, b.tosa("gather", (_positions(b, size) * step).reshape(1, -1, 1).value, b.reshape(coordinate, (1, -1))))
        for coordinate, size, step in zip(b.split(tuples, 2, len(sizes)), sizes, steps)
    ]
    return reduce(Term.__add__, offsets).reshape(1, -1).value, good


@rule("GatherNd")
def lower_gather_nd(op: Op, b: Builder) -> Value:
    """gather_nd(x, indices) = gather(rows of x, row numbers), where each tuple of coordinates gives one row number of
    the flattened tensor."""
    x, indices = op.inputs
    sizes = x.shape[: indices.shape[-1]]
    rows, good = _rows(b, op, indices, sizes)
    picked = gather(b, b.reshape(x, (1, math.prod(sizes), -1)), rows, axis=1, shared=1)
    return b.as_result(b.where(good, picked, 0) if good else picked)


def _known_to_differ(targets: Value) -> bool:
    return targets.data is not None and len(np.unique(targets.data)) == targets.size


@rule("ScatterNd")
def lower_scatter(op: Op, b: Builder) -> Value:
    """Row r is the sum of the updates whose index is r. TensorFlow adds updates that share an index, and TOSA's scatter
    forbids them, so that op is used only for constant indices that are all different."""
    indices, updates = op.inputs[:2]
    sizes = op.output.shape[: indices.shape[-1]]
    targets, good = _rows(b, op, indices, sizes)
    rows, count = math.prod(sizes), targets.size
    updates = b.reshape(updates, (1, count, -1))
    updates = b.where(good, updates, 0) if good else updates
    if _known_to_differ(targets):
        return b.as_result(b.tosa("scatter", b.zeros((1, rows, updates.shape[2]), updates.dtype), targets, updates))
    if count * op.output.size > _LARGEST_MATCH:
        raise Decline(f"Its indices may repeat, and matching {count:,} updates against {rows:,} rows is too large.")
    matches = Term(b, targets).reshape(1, count, 1).equals(_positions(b, rows, 2))
    return b.as_result(where(matches, b.widened(updates), 0).reduce("sum", 1).value)


def _diverted(b: Builder, targets: Value, good: Value | None, rows: int) -> Value:
    """The targets, where each update that is ignored, or is overwritten by a later one, goes to a spare row."""
    count = targets.size
    if count * count > _LARGEST_MATCH:
        raise Decline(f"Its indices may repeat, and matching {count:,} updates against each other is too large.")
    spare = _positions(b, count) + rows
    kept = where(Term(b, good).reshape(1, count), targets, spare) if good else Term(b, targets)
    overwritten = kept.equals(kept.reshape(count, 1)) & (_positions(b, count, 1) > _positions(b, count))
    return where(overwritten.reduce("any", 0), spare, kept).value


@rule("TensorScatterUpdate")
def lower_scatter_update(op: Op, b: Builder) -> Value:
    """An update is TOSA's scatter, which forbids an index that repeats. On the CPU TensorFlow keeps the last such
    update. So unless the indices are known to differ, the earlier ones go to spare rows, which are then cut off."""
    x, indices, updates = op.inputs
    if not updates.size:
        return x
    if indices.rank < 2 or not indices.size:
        raise Decline(f"Its indices are {indices.type}, and not a list of coordinates.")
    sizes = x.shape[: indices.shape[-1]]
    targets, good = _rows(b, op, indices, sizes)
    rows, count = math.prod(sizes), targets.size
    dtype = "i8" if x.dtype == "i1" else x.dtype  # TOSA 1.0's scatter takes no booleans
    table, updates = b.cast(b.reshape(x, (1, rows, -1)), dtype), b.cast(b.reshape(updates, (1, count, -1)), dtype)
    b.say(f"{count} updates of {updates.shape[2]} elements go into {rows} rows.")
    if good or not (count == 1 or _known_to_differ(targets)):
        table, targets = b.pad(table, (0, count), axis=1), _diverted(b, targets, good, rows)
    return b.as_result(b.slice_axis(b.tosa("scatter", table, targets, updates), 1, 0, rows))


@rule("SparseToDense")
def scatter_onto_default(op: Op, b: Builder) -> Value:
    """A sparse tensor is its default value everywhere, with its own values scattered onto that."""
    indices, shape, values, default = op.inputs
    indices = b.reshape(indices, (*indices.shape, 1, 1)[:2])
    count = indices.shape[0]
    is_checked = indices.data is not None and op.attrs.get("validate_indices", True)
    if is_checked and any(first >= second for first, second in pairwise(np.asarray(indices.data).tolist())):
        raise Decline("Its constant indices repeat or are out of order, which validate_indices forbids.")
    b.say(f"{count} of the {op.output.size:,} elements of {op.output.type} are given.")
    if not values.rank:
        values = b.tf("Fill", constant([count], "i32"), values, shape=(count,), dtype=values.dtype)
    defaults = b.add("tf.Fill", [shape, default], op.output.type)
    return b.add("tf.TensorScatterUpdate", [defaults, indices, values], op.output.type)


def _roll_by_constants(b: Builder, x: Value, axis: int, shifts: Sequence[Value]) -> Value:
    length, distance = x.shape[axis], 0
    for shift in shifts:  # TensorFlow's kernel adds them in 32 bits, even if they are i64
        distance = ((distance + ints(shift, "shift")[0] + 2**31) % 2**32 - 2**31) % length
    b.say(f"Axis {axis} has {length} elements, and the last {distance} of them move to the front.")
    if distance == 0:
        return x
    kept = length - distance
    return b.concat([b.slice_axis(x, axis, kept, distance), b.slice_axis(x, axis, 0, kept)], axis)


def _roll_at_run_time(b: Builder, x: Value, axis: int, shifts: Sequence[Value]) -> Value:
    length = x.shape[axis]
    distance = b.tf("FloorMod", shifts[0], length)
    for shift in shifts[1:]:
        distance = b.tf("FloorMod", b.apply("add", distance, shift), length)
    b.say(f"Axis {axis} is shifted at run time, so element i is read from (i - shift) mod {length}.")
    places = _positions(b, length) - distance
    return gather(b, x, where(places >= 0, places, places + length).value, axis)


@rule("Roll")
def lower_roll(op: Op, b: Builder) -> Value:
    """Element i of a roll is element (i - shift) mod n. A constant shift cuts the axis in two and swaps the parts. One
    that is known only at run time gives the indices of a gather. TOSA has no roll."""
    x, axes = op.inputs[0], ints(op.inputs[2], "axis")
    if outside := [axis for axis in axes if not -x.rank <= axis < x.rank]:
        raise Decline(f"Its axis {outside[0]} lies outside a rank of {x.rank}.")
    shifts = b.reshape(op.inputs[1], [len(axes)])
    roll = _roll_at_run_time if shifts.data is None else _roll_by_constants
    for axis in axes_in(op.inputs[2], x.rank):
        x = roll(b, x, axis, [b.slice_axis(shifts, 0, at, 1) for at, each in enumerate(axes) if each % x.rank == axis])
    return x


@rule("OneHot")
def lower_one_hot(op: Op, b: Builder) -> Term:
    """one_hot(i)[j] = on where i == j, and off elsewhere. An index that is out of range matches no position."""
    indices, _, on, off = op.inputs
    axis = op.attrs.get("axis", -1) % op.output.rank
    spread = Term(b, b.with_unit_axis(b.cast(indices, "i32"), axis))
    return where(spread.equals(_positions(b, op.output.shape[axis], indices.rank - axis)), on, off)


@rule("MatrixBandPart")
def lower_band_part(op: Op, b: Builder) -> Term:
    """The band is x where row - below <= column <= row + above, and 0 elsewhere. A negative limit keeps its whole
    triangle."""

    def reach(limit: Value, size: int) -> Value:
        if limit.data is None:
            return b.where(b.apply("greater", 0, limit), size, limit)
        if limit.data > size:
            raise Decline(f"Its limit of {limit.data} diagonals exceeds the matrix's size of {size}.")
        return constant(size if limit.data < 0 else limit.data, "i32")

    x, below, above = op.inputs
    height, width = x.shape[-2:]
    row, column = _positions(b, height, 1), _positions(b, width)
    limits = " and ".join("a run-time number" if each.data is None else str(each.data) for each in (below, above))
    b.say(f"In each {height}x{width} matrix, the limits below and above the diagonal are {limits}.")
    return where((column >= row - reach(below, height)) & (row + reach(above, width) >= column), x, 0)


def _first_largest(keys: Term, places: Term, axis: int) -> Term:
    """The first of the `places` at which the keys have their maximum along an axis."""
    return where(keys.equals(keys.reduce("max", axis)), places, keys.shape[axis]).reduce("min", axis)


@rule("ArgMax ArgMin")
def lower_arg_extreme(op: Op, b: Builder) -> Value:
    """argmin(x) = argmax(-x), because TOSA has only argmax. For i32, which that does not take, it is the first position
    that equals the maximum."""
    x = op.inputs[0]
    [axis] = axes_in(op.inputs[1], x.rank)
    if op.kind == "ArgMin":
        x = b.apply("negate" if dtypes.is_float(x.dtype) else "bitwise_not", x)
    if x.dtype != "i32":
        return b.as_result(b.tosa("argmax", x, dtype="i32", axis=axis, nan_mode="IGNORE"))
    return b.as_result(_first_largest(Term(b, x), _positions(b, x.shape[axis], x.rank - 1 - axis), axis).value)


def _top_in_rounds(b: Builder, keys: Term, k: int) -> Value:
    """The indices of the top k, one in each round. A key that is taken becomes the lowest number, and its place is
    struck out too, because other keys may also be the lowest."""
    length, lowest = keys.shape[1], -math.inf if dtypes.is_float(keys.value.dtype) else -(2**31)
    places, found = _positions(b, length), []
    for _ in range(k):
        found.append(_first_largest(keys, places, 1).value)
        taken = places.equals(found[-1])
        keys, places = where(taken, lowest, keys), where(taken, length, places)
    return b.concat(found, 1)


def _top_by_ranks(b: Builder, keys: Term, k: int) -> Value:
    rows, length = keys.shape
    own, other = keys.reshape(rows, length, 1), keys.reshape(rows, 1, length)
    ahead = where(_positions(b, length, 1) > _positions(b, length), other >= own, other > own)  # ties go to the earlier
    ranks = b.reshape(b.reduce("sum", ahead.to("i32"), 2), keys.shape)
    places = constant(np.broadcast_to(np.arange(length)[:, None], own.shape), "i32")
    return b.slice_axis(b.tosa("scatter", filled(places), ranks, places), 1, 0, k)


@rule("TopKV2")
def lower_top_k(op: Op, b: Builder) -> list[Value]:
    """The top k are k rounds of argmax, each of which strikes out the element that it finds, because TOSA cannot sort.
    For a large k in short rows, every pair is compared at once, and an element's rank is the number that are ahead of
    it."""
    x, (values, indices) = op.inputs[0], op.outputs
    length, k = x.shape[-1], values.shape[-1]
    refuse_empty_result(op)
    if not op.attrs.get("sorted", True) and 1 < k < length:
        raise Decline("With sorted=False, its order is whatever TensorFlow's kernel leaves. Use sorted=True.")
    keys = Term(b, b.tf("Cast", x, dtype="i32") if x.dtype in ("i8", "i16", "ui8", "ui16") else x).reshape(-1, length)
    if dtypes.is_float(x.dtype):
        keys = where(keys.equals(keys), keys, -math.inf)  # NaN has no order
    if k > _FEW_ROUNDS and x.size * length <= _MOST_PAIRS:
        b.say(f"The top {k} of {length} come from ranking each row, which compares {x.size * length:,} pairs.")
        found = _top_by_ranks(b, keys, k)
    elif k * _OPS_IN_A_ROUND <= MAX_UNROLLED_OPS:
        b.say(f"The top {k} of {length} take {k} rounds, of {_OPS_IN_A_ROUND} ops each.")
        found = _top_in_rounds(b, keys, k)
    else:
        raise Decline(f"Finding the top {k:,} of {length:,} would take more than {MAX_UNROLLED_OPS:,} ops.")
    found, axis = b.reshape(found, indices.shape), x.rank - 1
    picked = b.tf("GatherV2", x, found, constant(axis, "i32"), shape=values.shape, batch_dims=axis)
    return [picked, found if indices.dtype == "i32" else b.tf("Cast", found, dtype=indices.dtype)]


@rule("Bucketize")
def lower_bucketize(op: Op, b: Builder) -> Value:
    """A number's bucket is the count of the boundaries that are not above it. As in TensorFlow, integers are compared
    as f32, and NaN lands in the last bucket."""
    x, boundaries = op.inputs[0], np.asarray(op.attrs.get("boundaries", ()), np.float32)
    if not np.all(boundaries[:-1] <= boundaries[1:]):
        raise Decline("Its boundaries are not in rising order.")
    if not boundaries.size:
        return filled(op.output)
    b.say(f"Each element of {x.type} meets {boundaries.size} boundaries, from {boundaries[0]:g} to {boundaries[-1]:g}.")
    passed = ~(Term(b, b.cast(x, "f32")).reshape(-1, 1) < boundaries)
    return b.as_result(b.reduce("sum", passed.to("i32"), 1))
