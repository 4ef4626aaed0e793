"""SPIR-V TOSA has TOSA's ops under other names, so it shares their rows. This maps an op each way."""

import re
from dataclasses import replace

from ..ir import Op, TypeName, Value, constant
from .lookup import constant_operands, row_of
from .tosa.row import Operand, TosaRow
from .tosa.table import ROWS

PREFIX = "spirv.Tosa."
_ACCUMULATORS = {"INT32": "i32", "INT48": "i48", "FP16": "f16", "FP32": "f32"}
_KINDS = {kind.replace("_", ""): kind for kind in ROWS}


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_spirv(op: Op) -> bool:
    return op.name.startswith(PREFIX)


def is_spirv_window(op: Op) -> bool:
    return is_spirv(op) and row_of(from_spirv(op)).window is not None


def from_spirv(op: Op) -> Op:
    name, attrs = op.name.removeprefix(PREFIX), dict(op.attrs)
    for key in {"nan_mode", "mode", "rounding_mode"} & attrs.keys():
        attrs[key] = _snake(str(attrs[key])).upper()
    if "acc_type" in attrs:
        attrs["acc_type"] = TypeName(_ACCUMULATORS.get(attrs["acc_type"], attrs["acc_type"]))
    twin = op.derived(f"tosa.{_KINDS.get(name.lower()) or _snake(name)}", op.inputs, op.outputs, attrs)
    shapes = [index for index, each in constant_operands(twin).items() if each in (Operand.SHAPE, Operand.RESULT_SHAPE)]
    inputs = (
        constant(value.data, "index") if index in shapes and value.data is not None else value
        for index, value in enumerate(op.inputs)
    )
    return replace(twin, inputs=tuple(inputs))


def _held(value: Value) -> Value:
    return replace(value, type=replace(value.type, dtype="i64")) if value.dtype == "i48" else value


def to_spirv(op: Op) -> Op:
    """One of the six window ops, with its attributes in the order in which SPIR-V writes them. i48 is held as i64."""
    row = row_of(op)
    assert isinstance(row, TosaRow)
    order = ("kernel", "stride", "pad") if "kernel" in op.attrs else ("out_pad", "pad", "stride", "dilation")
    attrs = {key: op.attrs[key] for key in order if key in op.attrs}
    if "nan_mode" in row.attributes:
        attrs["nan_mode"] = str(op.attrs.get("nan_mode", "PROPAGATE")).capitalize()
    if "acc_type" in row.attributes:
        attrs["acc_type"] = {dtype: name for name, dtype in _ACCUMULATORS.items()}[op.attrs["acc_type"]]
    if "local_bound" in row.attributes:
        attrs["local_bound"] = bool(op.attrs.get("local_bound"))
    name = PREFIX + op.kind.title().replace("_", "")
    return Op(name, tuple(map(_held, op.inputs)), tuple(map(_held, op.outputs)), attrs, op.location)
