"""Runs a `tfl` op in LiteRT's interpreter, by writing a file of that one op."""

import importlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..dialects import lite_row
from ..dialects.tfl.row import is_absent
from ..dialects.tfl.table import MEDIAPIPE_TRANSPOSED
from ..ir import Array, Op, Type, Value, dtypes
from .calls import Rejected
from .lite_schema import mediapipe_options, options_of, schema, tensor_type
from .process import ask

_SMALL = 32  # elements; shapes, axes and pads are no larger
REFERENCE, OPTIMIZED, DEFAULT = "BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"
_NOISE = re.compile(r"\S*\.(cc|h):\d+ |Node number \d+ .*|Failed to allocate tensors", re.DOTALL)


@contextmanager
def as_rejection() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = " ".join(_NOISE.sub("", str(error)).split())[:300].rstrip(".")
        raise Rejected(f"LiteRT says: {cause or 'it cannot run this op'}.") from error


def verify(path: Path) -> None:
    """Raises Rejected unless every part of the file is where it says. No kernel runs."""
    with as_rejection():
        ask("verify", path.resolve(), REFERENCE)


@dataclass(frozen=True)
class AlignedBuffer:
    """The schema's own class does not align its bytes, which makes the interpreter print a warning."""

    data: Array

    def Pack(self, builder: Any) -> Any:
        buffer = schema().BufferT()
        buffer.data = self.data
        builder.Prep(16, self.data.size)
        return buffer.Pack(builder)


def _tensor(type_: Type) -> Any:
    """An open size is 0 until a kernel sets it."""
    tensor, dims = schema().TensorT(), type_.dims or ()
    tensor.shape, tensor.type = [size or 0 for size in dims], tensor_type(type_.dtype)
    tensor.hasRank = True
    if not type_.static:
        tensor.shapeSignature = [-1 if size is None else size for size in dims]
    if grid := type_.quantization:
        tensor.quantization = schema().QuantizationParametersT()
        tensor.quantization.scale = np.array(grid.scales, np.float32)
        tensor.quantization.zeroPoint = np.array(grid.zero_points, np.int64)
        tensor.quantization.quantizedDimension = grid.axis
    return tensor


def _operator(op: Op) -> tuple[Any, Any]:
    """The op's entry in the list of codes, and its entry in the graph."""
    row, code, operator = lite_row(op), schema().OperatorCodeT(), schema().OperatorT()
    code.version = row.version
    if op.kind == MEDIAPIPE_TRANSPOSED:
        code.builtinCode, code.customCode = schema().BuiltinOperator.CUSTOM, op.kind.removeprefix("custom.")
        operator.customOptions = np.frombuffer(mediapipe_options(op.attrs), np.uint8)
    else:
        code.builtinCode = getattr(schema().BuiltinOperator, op.kind.upper())
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    if row.options:
        operator.builtinOptionsType = getattr(schema().BuiltinOptions, f"{row.options}Options")
        operator.builtinOptions = options_of(row.options, op.attrs, op.output.dtype)
    return code, operator


def as_file(op: Op, stored: Sequence[Array | None]) -> bytes:
    """A model of one op. The operands that are not `stored` in it are its inputs."""
    row, model, graph = lite_row(op), schema().ModelT(), schema().SubGraphT()
    code, operator = _operator(op)
    model.version, model.operatorCodes, model.subgraphs, model.buffers = 3, [code], [graph], [schema().BufferT()]
    graph.tensors, graph.inputs, graph.operators, operator.inputs = [], [], [operator], []
    for index, (value, data) in enumerate(zip(op.inputs, stored)):
        if row.has_optional_operands and is_absent(value):
            operator.inputs.append(-1)
            continue
        operator.inputs.append(len(graph.tensors))
        graph.tensors.append(tensor := _tensor(value.type))
        tensor.isVariable = index in row.state
        if data is None or tensor.isVariable:
            graph.inputs.append(operator.inputs[-1])
        else:
            tensor.buffer = len(model.buffers)
            model.buffers.append(AlignedBuffer(np.ascontiguousarray(data).reshape(-1).view(np.uint8)))
    graph.outputs = operator.outputs = list(range(len(graph.tensors), len(graph.tensors) + len(op.outputs)))
    graph.tensors += [_tensor(value.type) for value in op.outputs]
    return packed(model)


def packed(model: Any) -> bytes:
    size = 1024 + sum(len(buffer.data) + 64 for buffer in model.buffers[1:])
    builder = importlib.import_module("flatbuffers").Builder(size)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def kernels_for(op: Op) -> str:
    """MediaPipe's op has no reference kernel."""
    return DEFAULT if op.kind == MEDIAPIPE_TRANSPOSED else REFERENCE


def _sets_a_shape(value: Value) -> bool:
    return value.dtype in ("i32", "i64") and value.size <= _SMALL


def infer(op: Op, known: Sequence[Array | None]) -> list[Type]:
    """The result types that the interpreter allots, given the inputs whose values are `known`."""
    if not all(value.type.static and dtypes.is_numeric(value.dtype) and not value.too_large for value in op.inputs):
        return [value.type.with_dims(None) for value in op.outputs]
    unset = replace(op, outputs=tuple(Value(value.type.with_dims((None,))) for value in op.outputs))
    stored = [data if _sets_a_shape(value) else None for value, data in zip(op.inputs, known)]
    with as_rejection():
        shapes = ask("shapes", as_file(unset, stored), kernels_for(op))
    return [value.type.with_dims(None if shape == (0,) else shape) for value, shape in zip(op.outputs, shapes)]


def run_alone(op: Op, flatbuffer: bytes, kernels: str, inputs: Sequence[Array]) -> list[Array]:
    """The results of a file that has only this op."""
    answers = ask("outputs", flatbuffer, kernels, [np.asarray(array, order="C") for array in inputs])
    results = [np.asarray(each) for each in answers]
    for value, result in zip(op.outputs, results):
        if result.shape != value.shape:
            raise Rejected(f"LiteRT gives the shape {list(result.shape)}, and the op is declared to give {value.type}.")
    return results


def run(op: Op, arrays: Sequence[Array], kernels: str) -> list[Array]:
    """The first operand that is data is fed, and the rest are stored in the file, because some kernels need that."""
    if op.kind == "densify":  # a sparse constant is spelled out when it is read
        return [arrays[0]]
    first = next((index for index, value in enumerate(op.inputs) if not _sets_a_shape(value)), None)
    fed = [index for index in range(len(arrays)) if index == first or index in lite_row(op).state]
    with as_rejection():
        flatbuffer = as_file(op, [None if index in fed else array for index, array in enumerate(arrays)])
        return run_alone(op, flatbuffer, kernels, [arrays[index] for index in fed])
