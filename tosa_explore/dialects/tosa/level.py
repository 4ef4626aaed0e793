"""The limits of level 8K."""

import math
from functools import lru_cache
from itertools import filterfalse

from ...ir import Type, dtypes
from ...limits import MAX_TENSOR_BYTES
from .checks import Checks

MAX_RANK = 6
MAX_WINDOW = 8192
MAX_SCALE = 256
MAX_LIST = 64
MAX_NESTED_CONTROL_FLOW = 5
"""The specification allows one more, but tosa-opt counts an op among those that it stands in."""


def _limited(checks: Checks) -> bool:
    return checks.target.level == "8k" and not checks.spirv


def limit(checks: Checks, what: str, value: int, most: int) -> None:
    if value > most and _limited(checks):
        checks.fail("level", f"Level 8K allows {what} up to {most}; it is {value}.", what)


def _element_bytes(dtype: str) -> int:
    return dtypes.PACKED_BYTES.get(dtype) or dtypes.to_numpy(dtype).itemsize


def _least_bytes(type_: Type) -> int:
    """An unknown size is 1 or more."""
    if not dtypes.is_numeric(type_.dtype):
        return 0
    return math.prod(filter(None, type_.dims or ())) * _element_bytes(type_.dtype)


@lru_cache(maxsize=1024)
def _is_within_limits(type_: Type) -> bool:
    """Nearly every tensor is, and a graph has few types."""
    is_whole = type_.static and 0 not in type_.shape
    return is_whole and len(type_.shape) <= MAX_RANK and _least_bytes(type_) <= MAX_TENSOR_BYTES


def tensor_limits(checks: Checks) -> None:
    types = (value.type for value in (*checks.inputs, *checks.op.outputs))
    for type_ in dict.fromkeys(filterfalse(_is_within_limits, types)):
        if type_.dims and 0 in type_.dims and type_.dtype != "index":
            checks.fail("empty-tensor", f"Every dimension must be at least 1; one tensor is {type_}.")
        if checks.spirv and type_.dims and not type_.static and set(type_.dims) != {None}:
            text = f"A SPIR-V tensor's dimensions must be all known or all unknown; one tensor is {type_}."
            checks.fail("dynamic-shape", text)
        if not type_.static and _limited(checks):
            checks.fail("dynamic-shape", f"Level 8K needs every dimension to be known; one tensor is {type_}.")
        if type_.dims and type_.dtype != "index":
            limit(checks, "a rank", len(type_.dims), MAX_RANK)
            limit(checks, "a tensor's size in bytes", _least_bytes(type_), MAX_TENSOR_BYTES)
