"""Puts a kernel's source together from declarations and a .cu file, and compiles it. CuPy keeps the result on disk."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...geometry import Axis

OPTIONS = ("--std=c++17",)
WIDEST_LOAD = 16  # bytes
_UNROLLED = 32  # taps
_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "float16": "float16",
    "float32": "float",
    "float64": "double",
}


@cache
def c_type(dtype: Any) -> str:
    return _C_TYPES[np.dtype(dtype).name]


@cache
def file_text(name: str) -> str:
    return Path(__file__).with_name(f"{name}.cu").read_text(encoding="utf-8")


def constants(**numbers: int) -> str:
    return "".join(f"constexpr auto {name} = {number:d};\n" for name, number in numbers.items())


def geometry(axes: Sequence[Axis]) -> list[int]:
    """The fields of `Windows` in windows.cu."""
    fields = []
    for axis in (*[Axis(1, 1)] * (3 - len(axes)), *axes):
        is_padded = int(axis.before > 0 or axis.after > 0)
        fields += [axis.size, axis.out, axis.kernel, axis.stride, axis.dilation, axis.before % 2**32, is_padded]
    return fields


def fixed_windows(axes: Sequence[Axis]) -> str:
    """Declares them, for a kernel that is compiled for one geometry."""
    taps = math.prod(axis.kernel for axis in axes)
    windows = f"constexpr Windows WINDOWS = {{{', '.join(map(str, geometry(axes)))}}};\n"
    return windows + constants(TAPS=taps, UNROLLED=min(taps, _UNROLLED))


def source(name: str, declarations: str) -> str:
    return file_text("numbers") + file_text("windows") + declarations + file_text(name)


@cache
def compiled(cupy: Any, name: str, declarations: str) -> Any:
    """The kernel of that name, from the file of that name."""
    return cupy.RawKernel(source(name, declarations), name, OPTIONS)
