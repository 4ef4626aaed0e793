"""Writes a graph in the generic form of TOSA 1.0, the one spelling that every current tool reads."""

import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..ir import Array, Graph, Op, Type, TypeName, Value, dtypes, unbroadcast

_ENUMS = {"nan_mode": "nan_mode", "mode": "resize_mode", "rounding_mode": "rounding_mode"}
_LISTED = 16  # larger constants are written in hexadecimal, which is exact and far quicker to write and read


def quote(text: str) -> str:
    return (
        '"'
        + re.sub(
            r'[^ -~]|["\\]',
            lambda match: "".join(f"\\{b:02X}" for b in match[0].encode(errors="surrogateescape")),
            text,
        )
        + '"'
    )


def _stored_type(type_: Type) -> str:
    return f"!tosa.shape<{type_.shape[0]}>" if type_.dtype == "index" else f"tensor<{type_}>"


def _quantized_type(type_: Type) -> str:
    if not (grid := type_.quantization):
        return _stored_type(type_)
    pairs = ",".join(f"{number_text(scale, 'f64')}:{zero}" for scale, zero in zip(grid.scales, grid.zero_points))
    codes = f"f32:{grid.axis}, {{{pairs}}}" if grid.per_channel else f"f32, {pairs}"
    return f"tensor<{str(type_).removesuffix(type_.dtype)}!quant.uniform<{type_.dtype.replace('ui', 'u')}:{codes}>>"


def number_text(number: Any, dtype: str) -> str:
    if dtype == "i1":
        return "true" if number else "false"
    if not dtypes.is_float(dtype):
        return str(int(number))
    if not math.isfinite(number):
        return "0x" + np.asarray(number, dtypes.to_numpy(dtype)).tobytes()[::-1].hex().upper()
    digits, _, exponent = str(np.float64(number) if dtype == "f64" else np.float32(number)).partition("e")
    return digits + ("" if "." in digits else ".0") + (exponent and f"e{exponent}")


def _is_splat(data: Array) -> bool:
    stored = unbroadcast(data)
    bits = stored.view(f"V{stored.itemsize}")  # compared as bits, so that 0.0 and -0.0 stay apart
    return bool(stored.size) and bits.flat[0] == bits.flat[-1] and bool((bits == bits.flat[0]).all())


def _nested(data: Any, dtype: str) -> str:
    return f"[{', '.join(_nested(row, dtype) for row in data)}]" if np.ndim(data) else number_text(data, dtype)


def dense_text(data: Array, dtype: str) -> str:
    if not data.size:
        return ""
    if dtype.startswith("complex"):
        return f'"0x{data.tobytes().hex()}"'
    if dtype != "index" and _is_splat(data):
        return number_text(data.flat[0], dtype)
    if data.size <= _LISTED or dtype in ("i1", "i4", "i48"):  # these have no byte-for-byte hexadecimal form
        return _nested(data, dtype)
    return f'"0x{np.ascontiguousarray(data).view(np.uint8).data.hex()}"'


def _tf_attr(value: Any) -> str:
    match value:
        case TypeName():
            return str(value)
        case str():
            return quote(value)
        case bool():
            return number_text(value, "i1")
        case int():
            return f"{value} : i64"
        case float():
            return f"{number_text(value, 'f32')} : f32"
        case tuple():
            return f"[{', '.join(_tf_attr(item).removesuffix(' : i64') for item in value)}]"
    return quote(str(value))


def _tosa_attr(op: Op, key: str, value: Any) -> str:
    if key in _ENUMS:
        return f"#tosa.{_ENUMS[key]}<{value}>"
    if key in ("min_val", "max_val") and isinstance(value, int | float) and dtypes.is_numeric(op.output.dtype):
        return f"{number_text(value, op.output.dtype)} : {op.output.dtype}"
    if key == "quantization_info" and isinstance(value, tuple):  # from before 1.0, in a partial or shrunk graph
        kind = "conv" if "conv" in op.kind else {"matmul": "matmul", "pad": "pad"}.get(op.kind, "unary")
        return (
            f"#tosa.{kind}_quant<{', '.join(' = '.join(map(str, pair)) for pair in value if isinstance(pair, tuple))}>"
        )
    if key == "axis":
        return f"{value} : i32"
    if isinstance(value, tuple) and all(type(item) is int for item in value):
        return f"array<{'i32' if key == 'perms' else 'i64'}{': ' if value else ''}{', '.join(map(str, value))}>"
    return str(value) if key == "acc_type" else _tf_attr(value)


def _attrs_text(op: Op) -> str:
    tosa = op.dialect == "tosa"
    if op.name == "tosa.const":
        return f" <{{values = dense_resource<__elided__> : tensor<{op.output.type}>}}>"
    pairs = ", ".join(
        f"{key if key.isascii() and key.isidentifier() else quote(key)} = "
        + (_tosa_attr(op, key, value) if tosa else _tf_attr(value))
        for key, value in sorted(op.attrs.items())
    )
    return pairs and (f" <{{{pairs}}}>" if tosa else f" {{{pairs}}}")


def module_lines(graph: Graph) -> Iterator[str]:
    """The pieces of a module with one function, `main`."""
    return functions_lines({"main": graph})


def functions_lines(functions: Mapping[str, Graph]) -> Iterator[str]:
    yield "module {\n"
    for name, graph in functions.items():
        yield from _function_lines(name if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else quote(name), graph)
    yield "}\n"


def _function_lines(symbol: str, graph: Graph) -> Iterator[str]:
    """Each distinct constant stands once, before its first use. Types are quantized only for `tfl` ops to read."""
    names = {value: f"%arg{index}" for index, value in enumerate(graph.inputs)}
    written: dict[tuple[str, int], tuple[Array, str]] = {}
    numbers = (f"%{number}" for number in range(1 << 62))

    type_text = _quantized_type if any(op.dialect == "tfl" for op in graph.ops) else _stored_type

    def types(values: Sequence[Value], bare_if_one: bool = False) -> str:
        text = ", ".join(type_text(value.type) for value in values)
        return text if bare_if_one and len(values) == 1 else f"({text})"

    def define_constants(values: Sequence[Value]) -> Iterator[str]:
        for value in values:
            if value.data is None or value in names:
                continue
            dense = dense_text(value.data, value.dtype)
            key = (type_text(value.type), zlib.crc32((dense[:4096] + dense[-4096:]).encode()))
            if key in written and dense_text(written[key][0], value.dtype) == dense:
                names[value] = written[key][1]
                continue
            names[value] = next(numbers)
            written[key] = (value.data, names[value])
            kind = "const_shape" if value.dtype == "index" else "const"
            yield f'    {names[value]} = "tosa.{kind}"() <{{values = dense<'
            yield dense  # on its own, since every copy of the weights' text counts
            yield f"> : tensor<{value.type}>}}> : () -> {type_text(value.type)}\n"

    def named(text: str, name: str) -> str:
        return f"{text} {{tosa_explore.name = {quote(name)}}}" if name else text

    arguments = ", ".join(named(f"{names[value]}: {type_text(value.type)}", value.name) for value in graph.inputs)
    labels = graph.output_names or ("",) * len(graph.outputs)
    results = ", ".join(named(type_text(value.type), name) for value, name in zip(graph.outputs, labels))
    yield f"  func.func @{symbol}({arguments}) -> ({results}) {{\n"
    for op in graph.ops:
        yield from define_constants(op.inputs)
        names.update((value, next(numbers)) for value in op.outputs)
        left = ", ".join(names[value] for value in op.outputs)
        yield (
            f"    {left and left + ' = '}{quote(op.name)}({', '.join(names[value] for value in op.inputs)})"
            f"{_attrs_text(op)} : {types(op.inputs)} -> {types(op.outputs, bare_if_one=True)}"
            f"{op.layer and f' loc({quote(op.layer)})'}\n"
        )
    yield from define_constants(graph.outputs)
    returned = ", ".join(names[value] for value in graph.outputs)
    yield f"    return{returned and f' {returned} : {types(graph.outputs)[1:-1]}'}\n  }}\n"
