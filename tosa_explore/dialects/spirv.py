"""SPIR-V TOSA has TOSA's ops under other names, so it shares their rows. This maps an op each way."""

import re
from dataclasses import replace

from ..ir import Op, TypeName, Value, constant
from .tosa.row import Operand, TosaRow
from .tosa.table import ROWS

_PREFIX = "spirv.Tosa."
_ACCUMULATORS = {"INT32": "i32", "INT48": "i48", "FP16": "f16", "FP32": "f32"}
_KINDS = {kind.replace("_", ""): kind for kind in ROWS}


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_spirv(op: Op) -> bool:
    return op.name.startswith(_PREFIX)


def is_spirv_window(op: Op) -> bool:
    row = ROWS.get(from_spirv(op).kind) if is_spirv(op) else None
    return bool(row and row.window)


def from_spirv(op: Op) -> Op:
    name, attrs, inputs = op.name.removeprefix(_PREFIX), dict(op.attrs), list(op.inputs)
    kind = _KINDS.get(name.lower()) or _snake_case(name)
    for key in {"nan_mode", "mode", "rounding_mode"} & attrs.keys():
        attrs[key] = _snake_case(str(attrs[key])).upper()
    if "acc_type" in attrs:
        attrs["acc_type"] = TypeName(_ACCUMULATORS.get(attrs["acc_type"], attrs["acc_type"]))
    if isinstance(row := ROWS.get(kind), TosaRow):
        for index, (role, value) in enumerate(zip(row.operands, op.inputs)):
            if role in (Operand.SHAPE, Operand.RESULT_SHAPE) and value.data is not None:
                inputs[index] = constant(value.data, "index")
    return op.derived(f"tosa.{kind}", inputs, op.outputs, attrs)


def _i48_as_i64(value: Value) -> Value:
    return replace(value, type=replace(value.type, dtype="i64")) if value.dtype == "i48" else value


def to_spirv(op: Op) -> Op:
    """One of the six window ops, with its attributes in the order in which SPIR-V writes them."""
    attributes = ROWS[op.kind].attributes
    order = ("kernel", "stride", "pad") if "kernel" in op.attrs else ("out_pad", "pad", "stride", "dilation")
    attrs = {key: op.attrs[key] for key in order if key in op.attrs}
    if "nan_mode" in attributes:
        attrs["nan_mode"] = str(op.attrs.get("nan_mode", "PROPAGATE")).capitalize()
    if "acc_type" in attributes:
        attrs["acc_type"] = {dtype: name for name, dtype in _ACCUMULATORS.items()}[op.attrs["acc_type"]]
    if "local_bound" in attributes:
        attrs["local_bound"] = bool(op.attrs.get("local_bound"))
    name = _PREFIX + op.kind.title().replace("_", "")
    return Op(name, tuple(map(_i48_as_i64, op.inputs)), tuple(map(_i48_as_i64, op.outputs)), attrs, op.location)
