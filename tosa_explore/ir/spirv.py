"""SPIR-V TOSA has TOSA's ops under other names. This maps an op each way."""

import re
from dataclasses import replace

from .graph import Op, TypeName, constant

PREFIX = "spirv.Tosa."
WINDOWS = {
    "tosa.avg_pool2d": "AvgPool2D",
    "tosa.max_pool2d": "MaxPool2D",
    "tosa.conv2d": "Conv2D",
    "tosa.conv3d": "Conv3D",
    "tosa.depthwise_conv2d": "DepthwiseConv2D",
    "tosa.transpose_conv2d": "TransposeConv2D",
}
_ACCUMULATORS = {"INT32": "i32", "INT48": "i48", "FP16": "f16", "FP32": "f32"}
_ONE_WORD = {"ArgMax": "argmax", "MatMul": "matmul", "IntDiv": "intdiv", "FFT2D": "fft2d", "RFFT2D": "rfft2d"}
_SHAPE_OPERANDS = {"reshape": (1,), "slice": (1, 2), "tile": (1,), "pad": (1,), "resize": (1, 2, 3)}


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_spirv(op: Op) -> bool:
    return op.name.startswith(PREFIX)


def from_spirv(op: Op) -> Op:
    name = op.name.removeprefix(PREFIX)
    kind, attrs = _ONE_WORD.get(name) or _snake(name), dict(op.attrs)
    for key in {"nan_mode", "mode", "rounding_mode"} & attrs.keys():
        attrs[key] = _snake(str(attrs[key])).upper()
    if "acc_type" in attrs:
        attrs["acc_type"] = TypeName(_ACCUMULATORS.get(attrs["acc_type"], attrs["acc_type"]))
    inputs = [
        constant(value.data, "index") if index in _SHAPE_OPERANDS.get(kind, ()) and value.data is not None else value
        for index, value in enumerate(op.inputs)
    ]
    return Op(f"tosa.{kind}", tuple(inputs), op.outputs, attrs, op.layer, op.line)


def to_spirv(op: Op) -> Op:
    """One of the six window ops, with its attributes in the order in which SPIR-V writes them. i48 is held as i64."""
    order = ("kernel", "stride", "pad") if "kernel" in op.attrs else ("out_pad", "pad", "stride", "dilation")
    attrs = {key: op.attrs[key] for key in order if key in op.attrs}
    if op.kind == "max_pool2d":
        attrs["nan_mode"] = str(op.attrs.get("nan_mode", "PROPAGATE")).capitalize()
    else:
        attrs["acc_type"] = {dtype: name for name, dtype in _ACCUMULATORS.items()}[op.attrs["acc_type"]]
    if "conv" in op.kind:
        attrs["local_bound"] = bool(op.attrs.get("local_bound"))
    inputs, outputs = (
        tuple(
            replace(value, type=replace(value.type, dtype="i64")) if value.dtype == "i48" else value for value in side
        )
        for side in (op.inputs, op.outputs)
    )
    return Op(PREFIX + WINDOWS[op.name], inputs, outputs, attrs, op.layer)
