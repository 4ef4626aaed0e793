"""Makes one failing op as small as it can be while it still fails in the same way.

The search knows no op. It tries a smaller number in one place, or in every place that holds the same number, and lets
the verifier or the comparison say whether the failure is still there and no other has come.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product, zip_longest
from typing import Any

import numpy as np

from .. import verifier
from ..comparison import compare
from ..dialects import constant_operands
from ..errors import ConversionError, InputError
from ..frontends import load
from ..ir import Array, Diagnostic, Op, Quantization, Type, Value, constant, dtypes
from ..legalizer import Rule, legalize
from ..runtime import Device, feeds
from ..verifier import Target
from .case import Case
from .diagnosis import alone

_MAX_TRIALS = 3000
_WINDOW_KEYS = ("kernel", "ksize", "stride", "strides", "dilation", "dilations", "pad", "out_pad", "explicit_paddings")


@dataclass(frozen=True)
class _Trial:
    op: Op
    arrays: tuple[Array | None, ...]
    """The values of the operands, where they matter."""


Judge = Callable[[_Trial], Diagnostic | None]


def _smaller(number: int, least: int) -> list[int]:
    """Candidates nearer to `least`, the boldest first."""
    sign, size = (-1, -number) if number < 0 else (1, number)
    candidates = [*range(least, min(size, 9)), size // 2, size - 2, size - 1]
    return [sign * each for each in dict.fromkeys(candidates) if least <= each < size]


def _is_shape(value: Value) -> bool:
    is_short_list = value.data is not None and value.size <= 12 and value.rank == 1
    return is_short_list and value.dtype in ("index", "i32", "i64") and not value.type.quantization


def _cut_quantization(grid: Quantization | None, cut: Sequence[slice]) -> Quantization | None:
    if grid is None or not grid.per_channel:
        return grid
    return replace(grid, scales=grid.scales[cut[grid.axis]], zero_points=grid.zero_points[cut[grid.axis]])


def _resized(trial: _Trial, old: int, new: int, operand: int | None, along: int | None, from_end: bool) -> _Trial:
    """With the size `old` made `new`, in one operand or in all, on one axis or on all. Data is cut to match."""

    def changed(index: int, sizes: Sequence[Any]) -> tuple[Any, ...]:
        hit = operand in (None, index)
        return tuple(new if hit and size == old and along in (None, axis) else size for axis, size in enumerate(sizes))

    values, arrays = [], []
    for index, (value, array) in enumerate(zip_longest((*trial.op.inputs, *trial.op.outputs), trial.arrays)):
        if (
            value.data is not None
            and _is_shape(value)
            and (value.dtype == "index" or trial.op.dialect in ("tf", "tfl"))
        ):
            value = constant(changed(-1, value.data.tolist()), value.dtype)
            array = value.data
        elif value.type.dims is not None:
            dims = changed(index, value.type.dims)
            cut = tuple(slice(-size, None) if from_end and size else slice(size) for size in dims)
            array = None if array is None else array[cut]
            grid = _cut_quantization(value.type.quantization, cut)
            kept = Value(Type(dims, value.dtype, grid), value.name)
            value = kept if value.data is None else constant(value.data[cut], value.dtype, quantization=grid)
        values.append(value)
        arrays.append(array)
    count = len(trial.op.inputs)
    return _Trial(replace(trial.op, inputs=tuple(values[:count]), outputs=tuple(values[count:])), tuple(arrays[:count]))


def _neighbours(trial: _Trial) -> Iterator[_Trial]:
    op = trial.op
    places = [
        (i, axis, size)
        for i, value in enumerate((*op.inputs, *op.outputs))
        for axis, size in enumerate(value.type.dims or ())
        if size and not _is_shape(value)
    ]
    ends = (False, True) if any(array is not None for array in trial.arrays) else (False,)
    for operand, along, old in sorted(places, key=lambda place: -place[2]):
        for new, scope, end in product(_smaller(old, 1), ((None, None), (None, along), (operand, along)), ends):
            yield _resized(trial, old, new, *scope, end)
    for key in _WINDOW_KEYS:
        numbers = op.attrs.get(key, ())
        for index, old in enumerate(numbers if isinstance(numbers, tuple) else ()):
            for new in _smaller(old, 0 if "pad" in key else 1) if isinstance(old, int) else ():
                changed = (*numbers[:index], new, *numbers[index + 1 :])
                if key not in ("kernel", "ksize") or set(changed) != {1}:  # other tools would drop so idle a pool
                    yield replace(trial, op=replace(op, attrs={**op.attrs, key: changed}))


def _one_too_large(outputs: tuple[Value, ...]) -> Iterator[tuple[Value, ...]]:
    """The results, with each dimension of each in turn made one larger."""
    for place, value in enumerate(outputs):
        for axis in range(value.rank):
            dims = tuple(size + 1 if index == axis else size for index, size in enumerate(value.shape))
            yield (*outputs[:place], Value(Type(dims, value.dtype)), *outputs[place + 1 :])


def _refitted(trial: _Trial) -> Iterator[_Trial]:
    """The trial as it is, then with the result shapes that its operands give, and with one of those too large."""
    yield trial
    op = trial.op
    if not all(value.type.static for value in op.inputs):
        return
    unknown = replace(op, outputs=tuple(Value(value.type.with_dims(None)) for value in op.outputs))
    outputs = load(alone(unknown)).graph.outputs
    if all(value.type.static for value in outputs) and any(
        new.type != old.type for new, old in zip(outputs, op.outputs)
    ):
        yield replace(trial, op=replace(op, outputs=outputs))
        if op.dialect not in ("tf", "tfl"):
            yield from (replace(trial, op=replace(op, outputs=each)) for each in _one_too_large(outputs))


def _size(trial: _Trial) -> tuple[int, int]:
    op = trial.op
    dims = sum(size or 0 for value in op.inputs for size in value.type.dims or ())
    attrs = sum(abs(each) for key in _WINDOW_KEYS for each in op.attrs.get(key, ()) if isinstance(each, int))
    return dims + attrs, sum(size or 0 for value in op.outputs for size in value.type.dims or ())


def _shrink(trial: _Trial, judge: Judge, finding: Diagnostic) -> Case:
    seen, trials, progress = set(), 0, True
    while progress and trials < _MAX_TRIALS:
        progress = False
        for candidate in (each for neighbour in _neighbours(trial) for each in _refitted(neighbour)):
            op = candidate.op
            key = (
                repr(op.attrs),
                *((v.type, _is_shape(v) and repr(v.data)) for v in (*op.inputs, *op.outputs)),
                *(None if a is None else a.tobytes()[:256] for a in candidate.arrays),
            )
            if key in seen or _size(candidate) >= _size(trial):
                continue
            seen.add(key)
            trials += 1
            if (found := judge(candidate)) or trials >= _MAX_TRIALS:
                trial, finding, progress = (candidate, found, True) if found else (trial, finding, False)
                break
    graph, given = alone(trial.op).graph, dict(zip(trial.op.inputs, trial.arrays))
    fed = [
        value for value in graph.inputs if value.type.static and dtypes.is_numeric(value.dtype) and value.size < 1 << 24
    ]
    arrays = feeds(fed, [given[value] for value in fed], seed=0)
    return Case(graph, {value.name: array for value, array in zip(fed, arrays)}, finding)


def _detached(op: Op, keep: Callable[[int, Value], bool]) -> Op:
    """The op on inputs of its own. Constants stay only where `keep` says so.

    It counts as text, which it will be in the report, so that its declared result is checked and not just worked out.
    """
    inputs = [
        value if value.data is not None and keep(i, value) else Value(value.type, f"input_{i}")
        for i, value in enumerate(op.inputs)
    ]
    return replace(op, inputs=tuple(inputs), outputs=tuple(Value(value.type) for value in op.outputs), from_text=True)


def shrink_finding(finding: Diagnostic, target: Target, rules: Sequence[Rule]) -> Case:
    if finding.op is None:
        raise InputError(f"The finding [{finding.code}] is not about one op, so there is nothing to shrink.")
    by_verifier = finding.op.dialect not in ("tf", "tfl") or finding.code == "not-tosa"

    def findings(op: Op) -> list[Diagnostic]:
        if by_verifier:
            graph = load(alone(op), for_conversion=False).graph if op.dialect == "tf" else alone(op).graph
            return [
                each for each in (*verifier.foreign_ops(graph), *verifier.check_graph(graph, target)) if each.blocks
            ]
        return legalize(load(alone(op)), rules, target).blockers

    def faults(op: Op) -> set[str]:
        """What TensorFlow itself has against the op, which the verifier does not ask."""
        return {each.code for each in load(alone(op)).diagnostics} if op.dialect == "tf" and by_verifier else set()

    def judge(trial: _Trial) -> Diagnostic | None:
        found = findings(trial.op)
        same = [each for each in found if each.code == finding.code and _wording(each) == _wording(finding)]
        return same[0] if same and {each.code for each in found} | faults(trial.op) <= codes else None

    parameters = constant_operands(finding.op)
    op = _detached(finding.op, lambda index, value: index in parameters or value.size <= 12)
    codes = {each.code for each in findings(op)} | faults(op)
    trial = _Trial(op, (None,) * len(op.inputs))
    if not (first := judge(trial)):
        raise ConversionError(f"The finding [{finding.code}] does not come back on {op.name} alone.")
    return replace(_shrink(trial, judge, first), source=finding.source)


def _wording(finding: Diagnostic) -> str:
    return "".join(char for char in finding.message if char.isalpha())


def shrink_mismatch(operands: dict[Op, Sequence[Array]], rules: Sequence[Rule], device: Device) -> Case:
    def judge(trial: _Trial) -> Diagnostic | None:
        result = legalize(load(alone(trial.op)), rules)
        if not result.ok:
            return None
        given = [array for value, array in zip(trial.op.inputs, trial.arrays) if value.data is None]
        found = compare(result, given, device).diagnostics
        return next((each for each in found if each.code == "mismatch"), None)

    for op, arrays in operands.items():
        known = [
            replace(value, data=array) if value.dtype in ("i32", "i64") and array.ndim <= 1 else value
            for value, array in zip(op.inputs, arrays)
        ]
        trial = _Trial(
            _detached(replace(op, inputs=tuple(known)), lambda index, value: True), tuple(map(np.asarray, arrays))
        )
        if first := judge(trial):
            return _shrink(trial, judge, first)
    raise ConversionError("The mismatch does not come back when any one of the layer's ops is converted alone.")
