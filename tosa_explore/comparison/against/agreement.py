"""How near their tensor must come to the source's, when both were computed from the same inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...ir import Array, Graph, Op, Value, dtypes
from ...legalizer.precision import Precision
from ..bounds import Bound, bounds, undefined_maxima, unit
from ..measure import Difference, measure
from ..outputs import tolerance
from .forms import Form
from .structure import is_heavy
from .tensors import sample
from .theirs import Theirs

_LEAST_SHARE = 2.0**-16
"""Other tools take other formulas and fold other constants, which costs more than the roundings of any one op."""
_ROUNDINGS = 16  # of a type that is coarser than f32
_QUANTIZED_SHARE = 2.0**-4
_MOST_SATURATED = 0.1  # of the elements


def _types(values: Sequence[Value]) -> set[str]:
    return {value.dtype for value in values if value.size > 1}


@dataclass(frozen=True)
class Standard:
    """What their arithmetic is good for."""

    share: float
    """Of an element's own size, and of that of the tensor's larger elements."""
    deep_share: float
    """The same, after several layers."""
    quantized: bool
    """Whether they hold in 8 or 16 bits what the source holds in floats."""

    @classmethod
    def of(cls, source: Graph, theirs: Theirs, tensors: Sequence[Value]) -> Self:
        """`tensors` are those of theirs whose types show how they compute."""
        own = _types([value for op in source.ops for value in op.outputs])
        other = _types([op.output for op in theirs.graph.ops if is_heavy(op)] if theirs.model else tensors)
        weighted = _types([op.output for op in source.ops if is_heavy(op)])
        codes = {"i32", "i48"} if theirs.model else {"i8", "ui8", "i16"} - own
        if other & codes and weighted and all(map(dtypes.is_float, weighted)):
            return cls(_QUANTIZED_SHARE, 2 * _QUANTIZED_SHARE, True)
        floats = filter(dtypes.is_float, own | _types([each for each in tensors if each.type.static]) | {"f32"})
        share = max(_ROUNDINGS * max(map(unit, floats)), _LEAST_SHARE)
        return cls(share, max(tolerance(source), 4 * share), False)

    def slack(self, expected: Array, form: Form, deep: bool) -> Bound:
        if not dtypes.is_float(form.source.dtype):
            return None
        sizes = np.abs(sample(expected))
        sizes = sizes[(sizes > 0) & (sizes < 1e29)]
        usual = float(np.quantile(sizes, 0.9 if self.quantized else 0.5, method="lower")) if sizes.size else 0
        share = self.deep_share if deep else self.share
        slack = np.abs(expected, dtype=np.float32)
        slack = np.asarray(np.nan_to_num(slack, posinf=0) if not np.isfinite(slack.max(initial=0)) else slack)
        slack += np.float32(usual + (2 * form.scale + dtypes.SMALLEST_NORMAL) / share)
        slack *= np.float32(share)
        return slack

    def saturated(self, expected: Array, got: Array) -> Array:
        """The reference, held within the range of their codes, unless too many of its elements lie outside."""
        if not self.quantized or expected.dtype.kind != "f":
            return expected
        held = np.clip(expected, got.min(), got.max())
        outside = np.abs(held - expected) > self.share * np.abs(held)
        return held if outside.mean() < _MOST_SATURATED else expected


def _rounding_bound(ops: Sequence[Op], live: Mapping[Value, Array], value: Value) -> Bound:
    errors: dict[Value, Bound] = {}
    for op in ops:
        found = bounds(
            op, op.operands(live), [*map(errors.get, op.inputs)], [live[each] for each in op.outputs], Precision()
        )
        errors.update(zip(op.outputs, found))
    return errors.get(value)


def difference(
    standard: Standard, ops: Sequence[Op], live: Mapping[Value, Array], form: Form, got: Array
) -> Difference:
    """`live` has all that the source's `ops` read and gave. Their bounds are worked out only if they are needed."""
    expected, deep = standard.saturated(live[form.source], got), sum(map(is_heavy, ops)) > 1
    slack = standard.slack(expected, form, deep)
    found = measure(expected, got, slack)
    if not found.mismatches or slack is None or standard.quantized or not ops:
        return found
    bound = None if deep else _rounding_bound(ops, live, form.source)
    excuse = undefined_maxima(ops[-1], ops[-1].operands(live))
    return measure(expected, got, slack if bound is None else slack + bound, excuse)
