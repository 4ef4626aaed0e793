"""Runs a .tflite file as it stands, whole or an op at a time. It uses nothing of our reading of the file."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import Array, Graph, Op
from .lite_schema import schema, stored_bytes
from .litert import AlignedBuffer, as_rejection, packed, run_alone
from .process import ask


class LiteFile:
    def __init__(self, flatbuffer: bytes) -> None:
        self._flatbuffer, self._model = flatbuffer, schema().ModelT.InitFromPackedBuf(flatbuffer, 0)

    def _alone(self, subgraph: Any, stored: Any) -> tuple[bytes, list[int]]:
        """A file with copies of one operator's tables and buffers, and which operands are that file's inputs."""
        model, graph, operator = schema().ModelT(), schema().SubGraphT(), copy.copy(stored)
        model.version, model.subgraphs, model.buffers = self._model.version, [graph], [schema().BufferT()]
        model.operatorCodes, operator.opcodeIndex = [self._model.operatorCodes[stored.opcodeIndex]], 0
        graph.tensors, graph.operators = [], [operator]

        def copied(places: Array | None) -> list[int]:
            listed = [] if places is None else places.tolist()
            return [-1 if place < 0 else copy_of(subgraph.tensors[place]) for place in listed]

        def copy_of(original: Any) -> int:
            tensor, data = copy.copy(original), stored_bytes(self._flatbuffer, self._model.buffers[original.buffer])
            tensor.buffer = 0 if data is None else len(model.buffers)
            if data is not None:
                model.buffers.append(AlignedBuffer(data))
            graph.tensors.append(tensor)
            return len(graph.tensors) - 1

        operator.inputs, operator.intermediates = copied(stored.inputs), copied(stored.intermediates)
        operator.outputs = graph.outputs = copied(stored.outputs)
        fed = [index for index, place in enumerate(operator.inputs) if place >= 0 and not graph.tensors[place].buffer]
        graph.inputs = [operator.inputs[index] for index in fed]
        return packed(model), fed

    def run_op(self, op: Op, arrays: Sequence[Array], kernels: str) -> list[Array]:
        """Of `arrays`, it reads only those that the file does not hold."""
        assert op.stored_at
        subgraph = self._model.subgraphs[op.stored_at[0]]
        with as_rejection():
            flatbuffer, fed = self._alone(subgraph, subgraph.operators[op.stored_at[1]])
            return run_alone(op, flatbuffer, kernels, [arrays[index] for index in fed])

    def run_whole(self, function: str, graph: Graph, inputs: Sequence[Array], kernels: str) -> list[Array | None]:
        """`graph` gives the names of the inputs and the outputs. One that the signature leaves out is None."""
        named = {value.name: np.asarray(array, order="C") for value, array in zip(graph.inputs, inputs)}
        with as_rejection():
            found = ask("function_outputs", self._flatbuffer, kernels, function, named, graph.output_names)
        return [None if each is None else np.asarray(each) for each in found]
