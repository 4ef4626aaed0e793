"""Ops that put numbers in order."""

import math

import numpy as np

from ...dialects.ranges import of_type
from ...ir import Op, Value, constant, dtypes
from ...limits import MAX_UNROLLED_OPS
from ..builder import Builder
from ..formulas import Term, where
from ..rule import Decline, rule
from .gathers import positions
from .reductions import reduce_over

_OPS_IN_A_ROUND = 7
_FEW_ROUNDS = 8
_MOST_PAIRS = 1 << 24


def _sort_keys(b: Builder, x: Value) -> tuple[Term, float]:
    """The rows of `x` in a type that TOSA compares, and the lowest key. NaN, which has no order, becomes that."""
    if x.dtype in ("i8", "i16", "ui8", "ui16"):
        x = b.tf("Cast", x, dtype="i32")
    rows = Term(b, b.reshape(x, (-1, x.shape[-1])))
    if dtypes.is_float(x.dtype):
        return where(rows.equals(rows), rows, -math.inf), -math.inf
    return rows, of_type("i32").low


def _in_rounds(b: Builder, keys: Term, lowest: float, k: int) -> Value:
    """A place that is taken is struck out as well as its key, because other keys may be the lowest too."""
    length = keys.value.shape[1]
    places, found = Term(b, positions(length, 0)), []
    for _ in range(k):
        is_best = keys.equals(reduce_over(b, "max", keys.value, [1]))
        found.append(reduce_over(b, "min", where(is_best, places, length).value, [1]))
        taken = places.equals(found[-1])
        keys, places = where(taken, lowest, keys), where(taken, length, places)
    return b.concat(found, 1)


def _by_ranks(b: Builder, keys: Term, k: int) -> Value:
    rows, length = keys.value.shape
    own, other = (Term(b, b.reshape(keys.value, shape)) for shape in ((rows, length, 1), (rows, 1, length)))
    other_is_earlier = Term(b, positions(length, 1)) > positions(length, 0)
    ahead = where(other_is_earlier, other >= own, other > own)
    ranks = b.reshape(reduce_over(b, "sum", ahead.to("i32"), [2]), (rows, length))
    places = constant(np.broadcast_to(np.arange(length)[:, None], (rows, length, 1)), "i32")
    ordered = b.tosa("scatter", b.zeros(places.shape, "i32"), ranks, places)
    return b.slice_axis(ordered, 1, 0, k)


@rule("TopKV2")
def lower_top_k(op: Op, b: Builder) -> list[Value]:
    """TOSA cannot sort. Each of k rounds finds the first of the largest elements, and strikes it out. For a large k
    in short rows, every pair is compared at once, and an element's rank is the number that are ahead of it."""
    x, (values, indices) = op.inputs[0], op.outputs
    length, k = x.shape[-1], values.shape[-1]
    if k == 0:
        raise Decline("Its result is empty, and every dimension of a TOSA tensor must be at least 1.")
    if not op.attrs.get("sorted", True) and 1 < k < length:
        raise Decline("With sorted=False, its order is whatever TensorFlow's kernel leaves. Use sorted=True.")
    keys, lowest = _sort_keys(b, x)
    if k > _FEW_ROUNDS and x.size * length <= _MOST_PAIRS:
        b.say(f"The top {k} of {length} come from ranking each row, which compares {x.size * length:,} pairs.")
        found = _by_ranks(b, keys, k)
    elif k * _OPS_IN_A_ROUND <= MAX_UNROLLED_OPS:
        b.say(f"The top {k} of {length} take {k} rounds, of {_OPS_IN_A_ROUND} ops each.")
        found = _in_rounds(b, keys, lowest, k)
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
        return b.zeros(op.output.shape, "i32")
    b.say(f"Each element of {x.type} meets {boundaries.size} boundaries, from {boundaries[0]:g} to {boundaries[-1]:g}.")
    passed = ~(Term(b, b.reshape(b.cast(x, "f32"), (-1, 1))) < boundaries)
    return b.reshape(reduce_over(b, "sum", passed.to("i32"), [1]), op.output.shape)
