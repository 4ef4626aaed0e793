"""Runs one op, or a graph with each tensor freed after its last use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import oracle, verifier
from ..errors import ConversionError, DeviceError
from ..ir import Array, Graph, Op, Value
from .devices import Device
from .ops import KERNELS

_HARMLESS = ("remainder", "level", "crop-too-deep")
"""Violations that leave an op's meaning plain. A remainder is ignored, so that its repair can be checked."""


def _compute(op: Op, tensors: Sequence[Any], device: Device) -> list[Any]:
    if op.dialect == "tf":
        arrays = [device.download(tensor, value.dtype) for tensor, value in zip(tensors, op.inputs)]
        return [device.upload(array, value.dtype) for array, value in zip(oracle.evaluate(op, arrays), op.outputs)]
    if op.dialect != "tosa" or op.kind not in KERNELS:
        raise ConversionError("the runtime does not have this op")
    for constraint in verifier.constraints(op):
        if not constraint.holds and constraint.code not in _HARMLESS:
            raise ConversionError(f"it is illegal. {constraint.text}")
    with np.errstate(all="ignore"):  # infinities and NaN are results like any other
        return [KERNELS[op.kind](device.xp, op, *tensors)]


def run_op(op: Op, lookup: Callable[[Value], Any], device: Device) -> list[Any]:
    """Run an op on device tensors. `lookup` gives each input that is not a constant."""
    where = f"{op.name} in {op.layer}" if op.layer else op.name
    try:
        tensors = [lookup(value) if value.data is None else _constant(value, device) for value in op.inputs]
        return _compute(op, tensors, device)
    except (ConversionError, oracle.Rejected) as error:
        raise ConversionError(f"Cannot run {where}: {str(error).rstrip('.')}.") from error
    except MemoryError as error:  # CuPy's OutOfMemoryError is one too
        advice = 'Use a smaller input, or device="cpu".' if device.name == "cuda" else "Use a smaller input."
        raise DeviceError(f"{device} ran out of memory in {where}. {advice}") from error


def _constant(value: Value, device: Device) -> Any:
    assert value.data is not None
    return value.data if value.dtype == "index" else device.upload(value.data, value.dtype)


def last_uses(ops: Sequence[Op], kept: Sequence[Value] = ()) -> dict[Op, list[Value]]:
    """For each op, the values that nothing needs once it has run."""
    last = {value: op for op in ops for value in (*op.inputs, *op.outputs) if value.data is None}
    for value in kept:
        last.pop(value, None)
    dying: dict[Op, list[Value]] = {op: [] for op in ops}
    for value, op in last.items():
        dying[op].append(value)
    return dying


def execute(graph: Graph, inputs: Sequence[Array], device: Device) -> list[Array]:
    """The graph's outputs, as arrays that share no memory with the inputs, the weights or each other."""
    live = {value: device.upload(array, value.dtype) for value, array in zip(graph.inputs, inputs)}
    for op, dying in last_uses(graph.ops, graph.outputs).items():
        live.update(zip(op.outputs, run_op(op, live.__getitem__, device)))
        for value in dying:
            del live[value]
    results: list[Array] = []
    for value in graph.outputs:
        array = device.download(live[value], value.dtype) if value.data is None else value.data
        shared = any(np.may_share_memory(array, other) for other in (*inputs, *results))
        results.append(array.copy() if shared or not (array.flags.writeable and array.flags.c_contiguous) else array)
    return results
