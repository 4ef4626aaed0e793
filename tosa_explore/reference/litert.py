"""LiteRT's interpreter with its reference kernels, as the authority on a `tfl` op. It runs a file of that one op."""

import importlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..dialects import lite_row
from ..dialects.tfl.row import is_absent
from ..dialects.tfl.table import MEDIAPIPE_TRANSPOSED
from ..dialects.tfl.weights import with_float_weights
from ..ir import Array, Graph, Op, Type, Value, dtypes
from .calls import Rejected
from .lite_process import ask
from .lite_schema import mediapipe_options, options_of, schema, tensor_type

_SMALL = 32  # elements; shapes, axes and pads are no larger
_REFERENCE, _OPTIMIZED, _DEFAULT = "BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"
_LARGEST_SOFTMAX_SUM = 512
_NOISE = re.compile(r"\S*\.(cc|h):\d+ |Node number \d+ .*|Failed to allocate tensors", re.DOTALL)


@contextmanager
def _as_rejection() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = " ".join(_NOISE.sub("", str(error)).split())[:300].rstrip(".")
        raise Rejected(f"LiteRT says: {cause or 'it cannot run this op'}.") from error


def verify(flatbuffer: bytes) -> None:
    """Raises Rejected unless every part of the file is where it says. No kernel runs."""
    library = importlib.import_module("ai_edge_litert.interpreter")
    with _as_rejection():
        library.Interpreter(model_content=flatbuffer, experimental_op_resolver_type=library.OpResolverType[_REFERENCE])


@dataclass(frozen=True)
class _AlignedBuffer:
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
            model.buffers.append(_AlignedBuffer(np.ascontiguousarray(data).reshape(-1).view(np.uint8)))
    graph.outputs = operator.outputs = list(range(len(graph.tensors), len(graph.tensors) + len(op.outputs)))
    graph.tensors += [_tensor(value.type) for value in op.outputs]
    builder = importlib.import_module("flatbuffers").Builder(
        1024 + sum(data.nbytes + 64 for data in stored if data is not None)
    )
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _kernels(op: Op) -> str:
    if lite_row(op).kernel_fault:
        return _OPTIMIZED
    return _DEFAULT if op.kind == MEDIAPIPE_TRANSPOSED else _REFERENCE


def _sets_a_shape(value: Value) -> bool:
    return value.dtype in ("i32", "i64") and value.size <= _SMALL


def infer(op: Op, known: Sequence[Array | None]) -> list[Type]:
    """The result types that the interpreter allots, given the inputs whose values are `known`."""
    if not all(value.type.static and dtypes.is_numeric(value.dtype) and not value.too_large for value in op.inputs):
        return [value.type.with_dims(None) for value in op.outputs]
    unset = replace(op, outputs=tuple(Value(value.type.with_dims((None,))) for value in op.outputs))
    stored = [data if _sets_a_shape(value) else None for value, data in zip(op.inputs, known)]
    with _as_rejection():
        shapes = ask("shapes", as_file(unset, stored), _kernels(op))
    return [value.type.with_dims(None if shape == (0,) else shape) for value, shape in zip(op.outputs, shapes)]


def _run(op: Op, arrays: Sequence[Array], kernels: str) -> list[Array]:
    """The first operand that is data is fed, and the rest are stored in the file, because some kernels need that."""
    first = next((index for index, value in enumerate(op.inputs) if not _sets_a_shape(value)), None)
    fed = [index for index in range(len(arrays)) if index == first or index in lite_row(op).state]
    with _as_rejection():
        flatbuffer = as_file(op, [None if index in fed else array for index, array in enumerate(arrays)])
        answers = ask("outputs", flatbuffer, kernels, [np.asarray(arrays[index], order="C") for index in fed])
    results = [np.asarray(each) for each in answers]
    for value, result in zip(op.outputs, results):
        if result.shape != value.shape:
            raise Rejected(f"LiteRT gives the shape {list(result.shape)}, and the op is declared to give {value.type}.")
    return results


def _flat_rows(op: Op, arrays: Sequence[Array]) -> Array:
    """The rows of an 8-bit softmax whose exponentials sum to so much that the reference kernel aborts."""
    grid = op.inputs[0].type.quantization if op.kind == "softmax" else None
    if grid is None or op.inputs[0].dtype == "i16":
        return np.zeros((), bool)
    codes = arrays[0].astype(np.float64)
    distances = (codes - codes.max(-1, keepdims=True)) * grid.scales[0] * op.attrs.get("beta", 1)
    return np.asarray((np.exp(distances) + 2**-19).sum(-1, keepdims=True) >= _LARGEST_SOFTMAX_SUM)


def evaluate(op: Op, arrays: Sequence[Array]) -> list[Array]:
    if op.kind == "densify":  # a sparse constant is spelled out when it is read
        return [arrays[0]]
    if (flat := _flat_rows(op, arrays)).any():
        limits = np.iinfo(arrays[0].dtype)
        peaked = np.where(np.arange(arrays[0].shape[-1]) == 0, limits.max, limits.min).astype(limits.dtype)
        [optimized] = _run(op, arrays, _OPTIMIZED)
        if flat.all():
            return [optimized]
        return [np.where(flat, optimized, _run(op, [np.where(flat, peaked, arrays[0])], _REFERENCE)[0])]
    floats = with_float_weights(op)
    changed = zip(op.inputs, floats.inputs, arrays)
    return _run(floats, [array if new is old else np.asarray(new.data) for old, new, array in changed], _kernels(op))


def route(op: Op, arrays: Sequence[Array]) -> str:
    """How `evaluate` gets this op's reference, or "" for the interpreter's reference kernel."""
    if op.kind == MEDIAPIPE_TRANSPOSED:
        return "with its default kernels, because MediaPipe's op has no reference kernel"
    if fault := lite_row(op).kernel_fault:
        return f"with its optimized kernel, not the reference one: {fault}"
    if with_float_weights(op) is not op:
        return (
            "with its dynamic-range weights as floats. It would otherwise round the activations to 8 bits too, which "
            "the TOSA does not"
        )
    if _flat_rows(op, arrays).any():
        return f"with its optimized kernel where no share is above 1/{_LARGEST_SOFTMAX_SUM}. The other crashes there"
    return ""


def run_file(flatbuffer: bytes, function: str, graph: Graph, inputs: Sequence[Array]) -> list[Array | None]:
    """The outputs of a whole file, which was read as `graph`."""
    named = {value.name: array for value, array in zip(graph.inputs, inputs)}
    with _as_rejection():
        return list(ask("function_outputs", flatbuffer, function, named, graph.output_names))
