"""Checks that one op can be run, and runs it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import numpy as np

from .. import reference, verifier
from ..dialects import (
    UNSIGNED,
    WIDEN,
    Trait,
    as_current,
    constant_operands,
    has,
    is_tosa_control_flow,
    row_of,
    window_kind,
)
from ..dialects.tosa.checks import ONLY_FORMAL
from ..errors import ConversionError, DeviceError
from ..ir import Array, Graph, Op, Value, constant, dtypes, last_uses
from .control_flow import Passes, run_control_flow
from .devices import CPU, Device
from .elements import storage
from .fused import Fused
from .kernels import KERNELS
from .kernels.registry import is_fusable
from .threads import BLOCK

_RUNNABLE: WeakSet[Op] = WeakSet()
"""Ops that passed the check, which takes longer than a small op runs."""
_READY: WeakSet[Op] = WeakSet()


def _harmless_codes(op: Op) -> list[str]:
    """The violations that leave this op's meaning plain."""
    codes = [
        "level",
        "crop-too-deep",
        "unsigned-type",
        "remainder",
    ]  # the last is ignored, so its repair can be checked
    if window_kind(op) == "max" and op.attrs.get("nan_mode") != "IGNORE":
        codes.append("pad-too-large")
    if has(op, Trait.ELEMENTWISE):
        codes.append("rank")
    if op.kind in ("argmax", "cast") and "i64" in (op.inputs[0].dtype, op.output.dtype):
        codes.append("type")
    return codes


def _check_runnable(op: Op) -> None:
    if op.kind == "const":
        raise ConversionError("its contents are elided from the text")
    if op.dialect != "tosa" or not (op.kind in KERNELS or is_tosa_control_flow(op)):
        raise ConversionError("the runtime has no kernel for it")
    harmless = _harmless_codes(op)
    for constraint in verifier.own_constraints(op):
        if not constraint.holds and constraint.code not in harmless and constraint.subject != ONLY_FORMAL:
            raise ConversionError(f"it is illegal. {constraint.text}")
    _RUNNABLE.add(op)


def can_run(op: Op) -> bool:
    """Whether the op has a kernel or a reference, and is whole enough for it. It may still fail on some values."""
    values = (*op.inputs, *op.outputs)
    if not all(value.type.static and dtypes.is_numeric(value.dtype) and not value.too_large for value in values):
        return False
    if op.dialect in ("tf", "tfl", "tx"):
        return row_of(op).pure
    try:
        for each in as_current(op):
            _check_runnable(each)
    except ConversionError:
        return False
    return all(can_run(inner) for region in op.regions for inner in region.ops)


def is_ready(op: Op) -> bool:
    """Whether the op can be handed straight to its kernel, whatever its operands turn out to hold."""
    if op in _READY:
        return True
    if op.dialect != "tosa" or op.kind not in KERNELS or as_current(op) != [op] or not can_run(op):
        return False
    if any(op.inputs[index].data is None for index in constant_operands(op) if index < len(op.inputs)):
        return False
    _READY.add(op)
    return True


def _control_flow(op: Op, tensors: Sequence[Any], device: Device, passes: Passes) -> list[Any]:
    def run_region(region: Graph, arguments: Sequence[Any]) -> list[Any]:
        live = _run_ops(region, dict(zip(region.inputs, arguments)), device, passes)
        return [live[value] if value.data is None else device.constant(value) for value in region.outputs]

    if op not in _RUNNABLE:
        _check_runnable(op)
    return run_control_flow(op, tensors, run_region, passes)


def _fused_alone(op: Op, xp: Any) -> Fused:
    """So that an op gives the same numbers alone as it does in a plan."""

    def finish(xp: Any, *tensors: Any) -> Any:
        return KERNELS[op.kind](xp, op, *tensors)[0]

    return Fused(xp, [], finish, op.output.shape, storage(op.output.dtype))


def _compute(op: Op, tensors: Sequence[Any], device: Device, passes: Passes | None) -> list[Any]:
    if is_tosa_control_flow(op):
        return _control_flow(op, tensors, device, passes or Passes())
    if op.dialect in ("tf", "tfl"):
        arrays = [device.download(tensor, value.dtype) for tensor, value in zip(tensors, op.inputs)]
        return [device.upload(array, value.dtype) for array, value in zip(reference.evaluate(op, arrays), op.outputs)]
    if op.name == UNSIGNED:
        return [tensors[0].view(np.uint8) ^ np.uint8(128)]
    if op.name == WIDEN:
        return [tensors[0].astype(dtypes.to_numpy(op.output.dtype))]
    if (current := as_current(op)) != [op]:
        known = dict(zip(op.inputs, tensors))
        for each in current:
            known.update(zip(each.outputs, run_op(each, known.__getitem__, device)))
        return [known[value] for value in op.outputs]
    constants = constant_operands(op)
    parameters = {  # zero points and the like are read on the host, even if they are computed
        value: constant(device.download(tensor, value.dtype), value.dtype)
        for index, (value, tensor) in enumerate(zip(op.inputs, tensors))
        if value.data is None and index in constants
    }
    op = op.reading(lambda value: parameters.get(value, value))
    if op not in _RUNNABLE:
        _check_runnable(op)
    if is_fusable(op) and (device.xp is not np or op.output.size > BLOCK):
        return [_fused_alone(op, device.xp)([], tensors)]
    with np.errstate(all="ignore"):  # infinities and NaN are results like any other
        return KERNELS[op.kind](device.xp, op, *tensors)


def run_op(op: Op, lookup: Callable[[Value], Any], device: Device) -> list[Any]:
    """Run an op on device tensors. `lookup` gives each input that is not a constant."""
    return _run_op(op, lookup, device, None)


@contextmanager
def failing_as(op: Op, device: Device) -> Iterator[None]:
    """Names the op in any error."""

    def where() -> str:
        return f"{op.name} in {op.layer}" if op.location else op.name

    try:
        yield
    except (ConversionError, reference.Rejected) as error:
        raise ConversionError(f"Cannot run {where()}: {str(error).rstrip('.')}.") from error
    except MemoryError as error:  # CuPy's OutOfMemoryError is one too
        raise device.out_of_memory(f"in {where()}") from error
    except ImportError as error:  # CuPy loads cuFFT only when it is first called
        if device.xp is np or op.dialect != "tosa":
            raise
        reason, advice = str(error).partition("\n")[0], "This project's extras for a GPU install it."
        raise DeviceError(f"CuPy cannot load a library that {where()} needs ({reason}). {advice}") from error


def _run_op(op: Op, lookup: Callable[[Value], Any], device: Device, passes: Passes | None) -> list[Any]:
    """`passes` is the count of the control flow around the op, if there is any."""
    with failing_as(op, device):
        if any(value.too_large for value in (*op.inputs, *op.outputs)):
            raise ConversionError("one of its tensors exceeds the limit of 2 GiB")
        tensors = [lookup(value) if value.data is None else device.constant(value) for value in op.inputs]
        return _compute(op, tensors, device, passes)


def execute_op(op: Op, arrays: Sequence[Any]) -> list[Array]:
    """Run an op on the CPU, given an array for each operand."""
    given = dict(zip(op.inputs, arrays))
    tensors = run_op(op, lambda value: CPU.upload(given[value], value.dtype), CPU)
    return [CPU.download(tensor, value.dtype) for tensor, value in zip(tensors, op.outputs)]


def _run_ops(graph: Graph, live: dict[Value, Any], device: Device, passes: Passes | None) -> dict[Value, Any]:
    """`live` holds the inputs, and ends up holding the outputs that are not constants."""
    for op, dying in last_uses(graph.ops, graph.outputs).items():
        live.update(zip(op.outputs, _run_op(op, live.__getitem__, device, passes)))
        for value in dying:
            del live[value]
    return live
