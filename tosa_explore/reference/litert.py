"""LiteRT's interpreter with its reference kernels, as the authority on a `tfl` op. It runs a file of that one op."""

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import flatbuffers
import numpy as np

from ..dialects import lite_row
from ..dialects.tfl.row import is_absent
from ..dialects.tfl.table import MEDIAPIPE_TRANSPOSED
from ..dialects.tfl.weights import with_float_weights
from ..ir import Array, Op, Type, Value, dtypes
from .calls import Rejected
from .lite_schema import mediapipe_options, options_of, schema, tensor_type

_UNSET = (0, 7, 0)
"""The shape that a result is given when we ask for its real one. No op gives it by chance."""
_SMALL = 32  # elements; shapes, axes and pads are no larger


def interpreter(flatbuffer: bytes, has_custom_ops: bool = False) -> Any:
    """Only the default kernels run MediaPipe's op."""
    library = importlib.import_module("ai_edge_litert.interpreter")
    kernels = library.OpResolverType.AUTO if has_custom_ops else library.OpResolverType.BUILTIN_REF
    return library.Interpreter(model_content=flatbuffer, experimental_op_resolver_type=kernels)


@contextmanager
def as_rejection() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = re.sub(
            r"\S*\.(cc|h):\d+ |Node number \d+ .*|Failed to allocate tensors", "", str(error), flags=re.DOTALL
        )
        raise Rejected(
            f"LiteRT says: {' '.join(cause.split())[:300].rstrip('.') or 'it cannot run this op'}."
        ) from error


@dataclass(frozen=True)
class _AlignedBuffer:
    """The schema's own class does not align its bytes, which makes the interpreter print a warning."""

    data: Array

    def Pack(self, builder: Any) -> Any:
        buffer = schema().BufferT()
        buffer.data = self.data
        builder.Prep(16, self.data.size)
        return buffer.Pack(builder)


def _tensor(type_: Type, shape: Sequence[int]) -> Any:
    tensor = schema().TensorT()
    tensor.shape, tensor.type = list(shape), tensor_type(type_.dtype)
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
        graph.tensors.append(tensor := _tensor(value.type, value.shape))
        tensor.isVariable = index in row.state
        if data is None or tensor.isVariable:
            graph.inputs.append(operator.inputs[-1])
        else:
            tensor.buffer = len(model.buffers)
            model.buffers.append(_AlignedBuffer(np.ascontiguousarray(data).reshape(-1).view(np.uint8)))
    graph.outputs = operator.outputs = list(range(len(graph.tensors), len(graph.tensors) + len(op.outputs)))
    graph.tensors += [_tensor(value.type, value.shape if value.type.static else _UNSET) for value in op.outputs]
    builder = flatbuffers.Builder(1024 + sum(data.nbytes + 64 for data in stored if data is not None))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _prepared(op: Op, stored: Sequence[Array | None]) -> Any:
    model = interpreter(as_file(op, stored), op.kind == MEDIAPIPE_TRANSPOSED)
    model.allocate_tensors()
    return model


def _sets_a_shape(value: Value) -> bool:
    return value.dtype in ("i32", "i64") and value.size <= _SMALL


def infer(op: Op, known: Sequence[Array | None]) -> list[Type]:
    """The result types that the interpreter allots, given the inputs whose values are `known`."""
    if not all(value.type.static and dtypes.is_numeric(value.dtype) and not value.too_large for value in op.inputs):
        return [value.type.with_dims(None) for value in op.outputs]
    unset = replace(op, outputs=tuple(Value(value.type.with_dims(None)) for value in op.outputs))
    with as_rejection():
        model = _prepared(unset, [data if _sets_a_shape(value) else None for value, data in zip(op.inputs, known)])
        shapes = [tuple(each["shape"].tolist()) for each in model.get_output_details()]
    return [value.type.with_dims(None if shape == _UNSET else shape) for value, shape in zip(op.outputs, shapes)]


def evaluate(op: Op, arrays: Sequence[Array]) -> list[Array]:
    """The first operand that is data is fed, and the rest are stored in the file, because some kernels need that."""
    if op.kind == "densify":  # a sparse constant is spelled out when it is read
        return [arrays[0]]
    as_floats = with_float_weights(op)
    arrays = [array if new is old else new.data for old, new, array in zip(op.inputs, as_floats.inputs, arrays)]  # type: ignore[misc]
    first = next((index for index, value in enumerate(op.inputs) if not _sets_a_shape(value)), None)
    fed = [index for index in range(len(arrays)) if index == first or index in lite_row(op).state]
    with as_rejection():
        model = _prepared(as_floats, [None if index in fed else array for index, array in enumerate(arrays)])
        for detail, index in zip(model.get_input_details(), fed):
            model.set_tensor(detail["index"], np.asarray(arrays[index], order="C"))
        model.invoke()
        results = [np.asarray(model.get_tensor(detail["index"])) for detail in model.get_output_details()]
    for value, result in zip(op.outputs, results):
        if result.shape != value.shape:
            raise Rejected(f"LiteRT gives the shape {list(result.shape)}, and the op is declared to give {value.type}.")
    return results


def route(op: Op) -> str:
    """How `evaluate` gets this op's reference, or "" for the interpreter's reference kernel."""
    if op.kind == MEDIAPIPE_TRANSPOSED:
        return "with its default kernels, because MediaPipe's op has no reference kernel"
    if with_float_weights(op) is not op:
        return (
            "with its dynamic-range weights as floats. It would otherwise round the activations to 8 bits too, which "
            "the TOSA does not"
        )
    return ""


def run_file(flatbuffer: bytes, function: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs of a whole file, by name."""
    with as_rejection():
        model = interpreter(flatbuffer)
        if function in model.get_signature_list():
            return dict(model.get_signature_runner(function)(**inputs))
        for detail, array in zip(model.get_input_details(), inputs.values()):
            model.resize_tensor_input(detail["index"], array.shape)
        model.allocate_tensors()
        for detail, array in zip(model.get_input_details(), inputs.values()):
            model.set_tensor(detail["index"], array)
        model.invoke()
        return {detail["name"]: model.get_tensor(detail["index"]) for detail in model.get_output_details()}
