"""Reads a .tflite file as `tfl` ops."""

import re
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..dialects.tfl.row import ABSENT
from ..errors import InputError
from ..ir import Array, Diagnostic, Graph, Op, Quantization, Type, Value, constant, dtypes, stand_in
from ..limits import MAX_NESTING
from ..reference import Rejected, litert
from ..reference.lite_schema import attrs_of, dtype_of, members, schema
from . import custom_ops
from .model import Model, suggestion
from .sparse import densified

_LONGEST_NAME = 60
_SAYS_NOTHING = re.compile(r"((Stateful)?PartitionedCall|Identity)(_\d+)?(:\d+)?")
"""The names that a model's outputs get in place of their layers'."""
_SUBGRAPHS = ("cond_subgraph_index", "body_subgraph_index", "then_subgraph_index", "else_subgraph_index")


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _listed(numbers: Any) -> list[Any]:
    return [] if numbers is None else list(numbers.tolist())


def short_names(names: Sequence[str]) -> list[str]:
    """A tensor is named after every op that went into it, the last one first. Its layer is that op's scope."""
    paths = [name.partition(";")[0].split("/") for name in names]
    scopes = [path[:-1] or path for path in paths]
    starts = Counter(scope[0] for scope in scopes if len(scope) > 1).most_common(1)
    if starts and 2 * starts[0][1] >= len(scopes):  # that is the model's own name
        inside = [scope for scope in scopes if len(scope) > 1 and scope[0] == starts[0][0]]
        while all(len(scope) > 1 and scope[0] == inside[0][0] for scope in inside):
            for scope in inside:
                del scope[0]
    return ["/".join(scope)[-_LONGEST_NAME:] for scope in scopes]


def _distinct(names: Sequence[str]) -> list[str]:
    """A file can have its names stripped, or use one twice."""
    counts = Counter(names)
    return [name if name and counts[name] == 1 else f"{name or 'tensor'}_{place}" for place, name in enumerate(names)]


def _type(tensor: Any) -> Type:
    sizes = _listed(tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature)
    dtype, stored, quantization = dtype_of(tensor.type), tensor.quantization, None
    if stored and (scales := _listed(stored.scale)) and not dtypes.is_float(dtype):
        zero_points = np.broadcast_to(_listed(stored.zeroPoint) or 0, len(scales)).tolist()
        axis = stored.quantizedDimension if len(sizes) > 1 else 0  # old files give a bias its weight's axis
        quantization = Quantization(tuple(scales), tuple(zero_points), axis)
    return Type(tuple(None if size < 0 else size for size in sizes), dtype, quantization)


class _Reader:
    def __init__(self, flatbuffer: bytes) -> None:
        self.flatbuffer = flatbuffer
        self.file = schema().ModelT.InitFromPackedBuf(flatbuffer, 0)
        self.notes: list[Diagnostic] = []
        self._regions: dict[int, Graph] = {}
        self._open: list[int] = []

    def _bytes(self, tensor: Any) -> Array | None:
        buffer = self.file.buffers[tensor.buffer]
        if buffer.offset > 1:  # a large model keeps its weights after the flatbuffer
            return np.frombuffer(self.flatbuffer, np.uint8, buffer.size, buffer.offset)
        return None if buffer.data is None or not len(buffer.data) else np.asarray(buffer.data)

    def _constant(self, tensor: Any, type_: Type, raw: Array) -> Value:
        value = Value(type_.with_dims(tuple(_listed(tensor.shape))), _text(tensor.name))
        if value.too_large:
            raise InputError(f"The weight {value.name!r} is {value.type}, which exceeds the limit of 2 GiB.")
        dtype = value.dtype
        if dtype == "i4":  # two to a byte, the low one first. The kernels unpack them to int8 too
            data, dtype = (np.stack([raw << 4, raw], -1).view(np.int8).ravel() >> 4)[: value.size], "i8"
        else:
            data = raw.view(dtypes.to_numpy(dtype))
        data = densified(data, value.shape, tensor.sparsity) if tensor.sparsity else data.reshape(value.shape)
        return constant(data, dtype, value.name, type_.quantization)

    def _value(self, tensor: Any, is_computed: bool, name: str) -> Value:
        value = Value(_type(tensor), name)
        if is_computed or not dtypes.is_numeric(value.dtype):
            return value
        if (raw := self._bytes(tensor)) is not None:
            return self._constant(tensor, value.type, raw)
        if tensor.isVariable:
            text = f"{value.name!r} is state that TFLite keeps between runs. The TOSA starts from zero every time."
            self.notes.append(Diagnostic("state-reset", text, severity="note"))
        zeros = stand_in(Value(value.type.with_dims(tuple(_listed(tensor.shape)))))
        return constant(zeros, value.dtype, value.name, value.type.quantization)

    def _op(self, operator: Any, values: Sequence[Value], layer: str) -> Op:
        code = self.file.operatorCodes[operator.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        kind = members("BuiltinOperator").get(number, f"builtin_{number}").lower()
        inputs = tuple(ABSENT if index < 0 else values[index] for index in _listed(operator.inputs))
        outputs = tuple(values[index] for index in _listed(operator.outputs))
        layer = kind if _SAYS_NOTHING.fullmatch(layer) else layer
        op = Op(f"tfl.{kind}", inputs, outputs, attrs_of(operator.builtinOptions), layer)
        if subgraphs := [op.attrs[key] for key in _SUBGRAPHS if key in op.attrs]:
            return replace(op, regions=tuple(self._region(index, layer) for index in subgraphs))
        if kind == "custom":
            return custom_ops.named(op, _text(code.customCode), bytes(_listed(operator.customOptions)))
        return op

    def _region(self, index: int, layer: str) -> Graph:
        """Its ops belong to the layer of the op that runs it."""
        if index in self._open or len(self._open) > MAX_NESTING:
            raise InputError(f"Subgraph {index} runs itself, or lies deeper than the limit of {MAX_NESTING}.")
        if index not in self._regions:
            self._open.append(index)
            graph = self.graph(index)
            self._regions[index] = replace(graph, ops=tuple(replace(op, layer=layer) for op in graph.ops))
            self._open.pop()
        return self._regions[index]

    def graph(self, index: int, signature: Any = None) -> Graph:
        stored = self.file.subgraphs[index]
        operators, inputs, outputs = stored.operators or [], _listed(stored.inputs), _listed(stored.outputs)
        input_names, output_names = (
            {entry.tensorIndex: _text(entry.name) for entry in side or ()}
            for side in ((signature.inputs, signature.outputs) if signature else ((), ()))
        )
        computed = {*inputs, *(place for each in operators for place in _listed(each.outputs))}
        tensors = stored.tensors or []
        names = _distinct([input_names.get(place) or _text(tensor.name) for place, tensor in enumerate(tensors)])
        values = [self._value(tensor, place in computed, names[place]) for place, tensor in enumerate(tensors)]
        layers = short_names([values[each.outputs[0]].name if _listed(each.outputs) else "" for each in operators])
        return Graph(
            tuple(values[place] for place in inputs),
            tuple(self._op(operator, values, layer) for operator, layer in zip(operators, layers)),
            tuple(values[place] for place in outputs),
            tuple(output_names.get(place, values[place].name) for place in outputs),
        )


def _model(name: str, reader: _Reader, function: str | None) -> Model:
    signatures = {_text(each.signatureKey): each for each in reader.file.signatureDefs or ()}
    first = next((key for key, each in signatures.items() if each.subgraphIndex == 0), "main")
    chosen = (function or first).removeprefix("@")
    if chosen not in signatures and chosen != "main":
        raise InputError(f"There is no function named {function!r}.{suggestion(chosen, signatures)}")
    signature = signatures.get(chosen if chosen in signatures else first)
    graph = reader.graph(signature.subgraphIndex if signature else 0, signature)
    if len(signatures) > 1 and not function:
        text = f"Only {chosen} was read. The file also holds {', '.join(key for key in signatures if key != chosen)}."
        reader.notes.append(Diagnostic("other-functions", text, repair="Choose one with `function`.", severity="note"))
    return Model(name, graph, tuple(reader.notes), flatbuffer=reader.flatbuffer, function=chosen)


def from_tflite(name: str, flatbuffer: bytes, function: str | None) -> Model:
    try:
        litert.verify(flatbuffer)
        return _model(name, _Reader(flatbuffer), function)
    except InputError:
        raise
    except (Rejected, ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
        raise InputError(f"{name} is not a whole TFLite model. {error}") from error
