"""What an op written for TOSA before 1.0 is in TOSA 1.0."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..geometry import transposed
from . import dtypes
from .graph import Op, Type, TypeName, Value, constant

_RENAMED = {"div": "intdiv", "int_div": "intdiv", "reduce_prod": "reduce_product"}
_GONE = ("quantization_info", "out_shape", "input_zp", "output_zp", "weight_zp", "input1_zp", "a_zp", "b_zp")


class Ambiguous(ValueError):
    """An old op whose meaning in 1.0 is not certain. The message says what the user must supply."""


class _Draft:
    """An op on its way to 1.0, with a phrase for each change."""

    def __init__(self, op: Op) -> None:
        self.op, self.kind = op, op.kind
        self.inputs, self.attrs = list(op.inputs), dict(op.attrs)
        self.changes: list[str] = []
        self.before: list[Op] = []
        self.result: Value | None = None
        """Set when the op's result must be reshaped into the old one."""

    def numbers(self, key: str) -> list[int]:
        value = self.attrs.pop(key, None)
        if not isinstance(value, tuple) or not all(isinstance(item, int) for item in value):
            raise Ambiguous(f"Its `{key}` is not a list of whole numbers.")
        return list(value)

    def pop_constant(self, index: int, label: str) -> list[int]:
        data = self.inputs.pop(index).data
        if data is None:
            raise Ambiguous(f"Its {label} must be a constant in TOSA 1.0, and its value is not known here.")
        return [int(item) for item in data.ravel()]

    def add_shape(self, numbers: Sequence[int], label: str, index: int | None = None) -> None:
        self.inputs.insert(len(self.inputs) if index is None else index, constant(list(numbers), "index"))
        self.changes.append(f"{label} becomes a !tosa.shape operand")

    def zero_point(self, dtype: str, *keys: str) -> Value:
        info = self.attrs.get("quantization_info")
        given = {**(dict(info) if isinstance(info, tuple) else {}), **self.attrs}
        number = np.asarray([next((given[key] for key in keys if key in given), 0)], np.int64)
        dtype = dtype.removeprefix("u")
        return constant(number.astype(dtypes.to_numpy(dtype)), dtype)

    def add_zero_points(self, *points: Value) -> None:
        self.inputs += points
        shown = " and ".join(f"{float(each.data[0]):g}" for each in points if each.data is not None)
        self.changes.append(f"the zero points, {shown}, become operands")

    def add_accumulator(self, integer: str) -> None:
        if "acc_type" not in self.attrs:
            data = self.inputs[0].dtype
            self.attrs["acc_type"] = TypeName(
                "f16" if data.startswith("f8") else "f32" if dtypes.is_float(data) else integer
            )
            self.changes.append(f"it gains acc_type = {self.attrs['acc_type']}")

    def reshaped(self, x: Value, shape: Sequence[int]) -> Value:
        result = Value(Type(tuple(shape), x.dtype))
        self.before.append(
            Op("tosa.reshape", (x, constant(list(shape), "index")), (result,), {}, self.op.layer, self.op.line)
        )
        return result


def _convolution(draft: _Draft) -> None:
    if len(draft.inputs) == 3:
        x, weight = draft.inputs[:2]
        draft.add_zero_points(draft.zero_point(x.dtype, "input_zp"), draft.zero_point(weight.dtype, "weight_zp"))
    draft.add_accumulator("i48" if draft.inputs[0].dtype == "i16" else "i32")
    if draft.kind != "transpose_conv2d":
        return
    draft.changes += ["out_shape goes"] * ("out_shape" in draft.attrs)
    if "dilation" in draft.attrs and set(draft.numbers("dilation")) != {1}:
        raise Ambiguous("It is dilated, and TOSA's transposed convolution no longer is. Spread the weight with zeros.")
    if len(draft.attrs.get("out_pad", ())) == 2:
        if any(draft.numbers("out_pad")):
            raise Ambiguous(
                "Its out_pad has two numbers, from before their sign was settled. Write all four; negative crops."
            )
        sizes = zip(
            draft.inputs[0].shape[1:3], draft.inputs[1].shape[1:3], draft.attrs["stride"], draft.op.output.shape[1:3]
        )
        draft.attrs["out_pad"] = tuple(
            pad for n, k, s, out in sizes for pad in (0, out - transposed(n, k, s, 0, 0).size)
        )
        draft.changes.append("out_pad gains its trailing sides")


def _fully_connected(draft: _Draft) -> None:
    (rows, inputs), (outputs, _) = (value.shape for value in draft.inputs[:2])
    draft.inputs[:2] = (
        draft.reshaped(draft.inputs[0], (rows, 1, 1, inputs)),
        draft.reshaped(draft.inputs[1], (outputs, 1, 1, inputs)),
    )
    draft.kind, draft.result = "conv2d", Value(Type((rows, 1, 1, outputs), draft.op.output.dtype))
    draft.attrs |= {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}
    draft.changes.append("fully_connected is gone, and is a 1x1 conv2d between reshapes")
    _convolution(draft)


def _average(draft: _Draft) -> None:
    _unary(draft)
    draft.add_accumulator("i32")


def _unary(draft: _Draft) -> None:
    if len(draft.inputs) == 1:
        dtype = draft.inputs[0].dtype
        draft.add_zero_points(draft.zero_point(dtype, "input_zp", "input1_zp"), draft.zero_point(dtype, "output_zp"))


def _matmul(draft: _Draft) -> None:
    if len(draft.inputs) == 2:
        draft.add_zero_points(*(draft.zero_point(x.dtype, key) for x, key in zip(draft.inputs, ("a_zp", "b_zp"))))


def _mul(draft: _Draft) -> None:
    if len(draft.inputs) == 2:
        draft.inputs.append(constant([draft.attrs.pop("shift", 0)], "i8"))
        draft.changes.append("the shift becomes an operand")


def _reshape(draft: _Draft) -> None:
    x = draft.inputs[0]
    if "new_shape" in draft.attrs:
        draft.add_shape(draft.numbers("new_shape"), "new_shape")
    data = draft.inputs[1].data
    if data is not None and x.type.static and (data < 0).sum() == 1 and data.all():
        known = math.prod(int(size) for size in data if size > 0)
        draft.inputs[1] = constant([size if size > 0 else x.size // known for size in data.tolist()], "index")
        draft.changes.append(f"the size written as -1 is {x.size // known}")


def _slice(draft: _Draft) -> None:
    if "start" in draft.attrs:
        draft.add_shape(draft.numbers("start"), "start")
        draft.add_shape(draft.numbers("size"), "size")
    x, starts, sizes = draft.inputs
    if starts.data is not None and sizes.data is not None and x.type.static and (sizes.data == -1).any():
        draft.inputs[2] = constant(
            np.where(sizes.data == -1, np.maximum(x.shape - starts.data, 0), sizes.data), "index"
        )
        draft.changes.append("a size of -1 is spelled out")


def _tile(draft: _Draft) -> None:
    if "multiples" in draft.attrs:
        draft.add_shape(draft.numbers("multiples"), "multiples")
    elif draft.inputs[1].dtype != "index":
        draft.add_shape(draft.pop_constant(1, "list of multiples"), "multiples")


def _pad(draft: _Draft) -> None:
    if draft.inputs[1].dtype != "index":
        draft.add_shape(draft.pop_constant(1, "padding"), "the padding", 1)
    if len(draft.inputs) == 2:
        draft.inputs.append(draft.zero_point(draft.inputs[0].dtype, "input_zp"))
        draft.changes.append("the value to pad with becomes an operand")
    elif (fill := draft.inputs[2]).type.dims == ():
        draft.inputs[2] = draft.reshaped(fill, [1]) if fill.data is None else constant(fill.data.reshape(1), fill.dtype)
        draft.changes.append("the value to pad with gets shape [1]")


def _transpose(draft: _Draft) -> None:
    if len(draft.inputs) == 2:
        draft.attrs["perms"] = tuple(draft.pop_constant(1, "permutation"))
        draft.changes.append("perms becomes an attribute")


def _clamp(draft: _Draft) -> None:
    if not {"min_fp", "max_fp", "min_int", "max_int"} & draft.attrs.keys():
        return
    dtype = draft.inputs[0].dtype
    held, suffix = dtypes.to_numpy(dtype), "fp" if dtypes.is_float(dtype) else "int"
    for side in ("min", "max"):
        old = {each: draft.attrs.pop(f"{side}_{each}", None) for each in ("fp", "int")}
        limit = draft.attrs.get(f"{side}_val", 0 if (draft.kind, side) == ("reluN", "min") else old[suffix])
        if limit is None:
            raise Ambiguous(f"Its data is {dtype}, and it has no {side}_{suffix}. Give its {side}_val.")
        if suffix == "fp":
            with np.errstate(over="ignore"):
                draft.attrs[f"{side}_val"] = float(np.asarray(float(limit)).astype(held))
        else:
            draft.attrs[f"{side}_val"] = max(np.iinfo(held).min, min(int(limit), np.iinfo(held).max))
    draft.changes.append(
        ("reluN is gone, and is a clamp; " * (draft.kind == "reluN")) + "its limits become min_val and max_val"
    )
    draft.kind = "clamp"


def _rescale(draft: _Draft) -> None:
    attrs, x, result = draft.attrs, draft.inputs[0], draft.op.output
    if "multiplier" in attrs:
        multipliers = constant(draft.numbers("multiplier"), "i32" if attrs.get("scale32") else "i16")
        draft.inputs += [multipliers, constant(draft.numbers("shift"), "i8")]
        draft.changes.append("the multiplier and shift become operands")
    if len(draft.inputs) == 3:
        draft.add_zero_points(draft.zero_point(x.dtype, "input_zp"), draft.zero_point(result.dtype, "output_zp"))
    if "double_round" in attrs:
        attrs["rounding_mode"] = "DOUBLE_ROUND" if attrs.pop("double_round") else "SINGLE_ROUND"
        draft.changes.append(f"its rounding is named {attrs['rounding_mode']}")
    if draft.changes:
        for side, value in (("input", x), ("output", result)):
            attrs[f"{side}_unsigned"] = bool(attrs.get(f"{side}_unsigned")) or value.dtype.startswith("ui")


def _resize(draft: _Draft) -> None:
    if "output_size" in draft.attrs:
        raise Ambiguous(
            "It has the fixed-point form of 2021, whose rounding differs. Give its scale, offset and border."
        )
    if "scale" in draft.attrs:
        for key in ("scale", "offset", "border"):
            draft.add_shape(draft.numbers(key), key)


def _custom(draft: _Draft) -> None:
    if "identifier" in draft.attrs:
        draft.attrs["operator_name"] = draft.attrs.pop("identifier")
        draft.attrs["domain_name"] = draft.attrs.pop("config", "")
        draft.attrs.setdefault("implementation_attrs", "")
        draft.changes.append("identifier and config become operator_name and domain_name")


_UPGRADES: dict[str, Callable[[_Draft], None]] = {
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"), _convolution),
    "fully_connected": _fully_connected,
    "avg_pool2d": _average,
    "negate": _unary,
    "matmul": _matmul,
    "mul": _mul,
    "reshape": _reshape,
    "slice": _slice,
    "tile": _tile,
    "pad": _pad,
    "transpose": _transpose,
    "clamp": _clamp,
    "reluN": _clamp,
    "rescale": _rescale,
    "resize": _resize,
    "custom": _custom,
}


def upgraded(op: Op) -> tuple[list[Op], str] | None:
    """The ops that say the same in TOSA 1.0, and what changed. None if the op is current, or is malformed."""
    if op.dialect != "tosa" or op.line is None or len(op.outputs) != 1 or not op.inputs:
        return None
    draft = _Draft(op)
    if op.kind in _RENAMED:
        draft.kind = _RENAMED[op.kind]
        draft.changes.append(f"it is called {draft.kind}")
    try:
        _UPGRADES.get(op.kind, lambda draft: None)(draft)
    except Ambiguous:
        raise
    except (ValueError, TypeError, IndexError, KeyError, OverflowError):
        return None  # its operands or attributes are malformed, which the verifier will spell out
    if not draft.changes:
        return None
    attrs: dict[str, Any] = {key: value for key, value in draft.attrs.items() if key not in _GONE}
    outputs = (draft.result,) if draft.result else op.outputs
    ops = [*draft.before, Op(f"tosa.{draft.kind}", tuple(draft.inputs), outputs, attrs, op.layer, op.line)]
    if draft.result:
        draft.reshaped(draft.result, (draft.result.shape[0], draft.result.shape[-1]))
        ops.append(replace(draft.before[-1], outputs=op.outputs))
    return ops, "; ".join(draft.changes)
