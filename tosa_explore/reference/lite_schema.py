"""The schema of a .tflite file, and how its names map to those of the `tfl` dialect."""

import importlib
import re
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..ir import dtypes

_ENUMS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "mode": "MirrorPadMode",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}
_RESULT_TYPES = ("out_type", "output_type")
_IMPLIED = (*_RESULT_TYPES, "in_data_type", "out_data_type", "quantized_bias_type", "quant_spec")
_MEDIAPIPE_OPTIONS = struct.Struct("<3i")
_MEDIAPIPE_PADDINGS = {1: "SAME", 2: "VALID"}


@cache
def schema() -> Any:
    return importlib.import_module("ai_edge_litert.schema_py_generated")


@cache
def members(enum: str) -> dict[int, str]:
    return {number: name for name, number in vars(getattr(schema(), enum)).items() if not name.startswith("_")}


def dtype_of(tensor_type: int) -> str:
    name = members("TensorType").get(tensor_type, "unknown").lower()
    return "i4" if name == "int4" else dtypes.from_name(name)


def tensor_type(dtype: str) -> int:
    return int(getattr(schema().TensorType, dtypes.to_numpy(dtype).name.upper()))


@cache
def _snake(field: str) -> str:
    return re.sub("(?=[A-Z])", "_", field).lower()


def attrs_of(options: Any) -> dict[str, Any]:
    """An op's attributes, less those that follow from the types of its operands and results."""
    attrs = {}
    for field, value in vars(options).items() if options else ():
        key = _snake(field)
        if key in _ENUMS:
            attrs[key] = members(_ENUMS[key]).get(value, value)
        elif value is not None and key not in _IMPLIED:
            attrs[key] = tuple(value.tolist()) if hasattr(value, "tolist") else value
    return attrs


def options_of(table: str, attrs: Mapping[str, Any], result_dtype: str) -> Any:
    options = getattr(schema(), f"{table}OptionsT")()
    for field in vars(options):
        key = _snake(field)
        if key in _RESULT_TYPES:
            setattr(options, field, tensor_type(result_dtype))
        elif key in attrs:
            setattr(
                options, field, getattr(getattr(schema(), _ENUMS[key]), attrs[key]) if key in _ENUMS else attrs[key]
            )
    return options


def mediapipe_attrs(packed: bytes) -> dict[str, Any]:
    """The attributes of MediaPipe's transposed convolution, which it stores as a C structure."""
    padding, stride_w, stride_h = _MEDIAPIPE_OPTIONS.unpack_from(packed)
    return {"padding": _MEDIAPIPE_PADDINGS.get(padding, padding), "stride_w": stride_w, "stride_h": stride_h}


def mediapipe_options(attrs: Mapping[str, Any]) -> bytes:
    padding = {name: number for number, name in _MEDIAPIPE_PADDINGS.items()}[attrs["padding"]]
    return _MEDIAPIPE_OPTIONS.pack(padding, attrs["stride_w"], attrs["stride_h"])
