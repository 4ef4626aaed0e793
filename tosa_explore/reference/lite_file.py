"""Runs a .tflite file as it stands, whole or an op at a time. It uses nothing of our reading of the file."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import Array, Graph, Op
from .lite_schema import schema, stored_bytes
from .litert import OneOpFile, as_rejection, run_alone
from .process import ask


class LiteFile:
    def __init__(self, flatbuffer: bytes) -> None:
        self._flatbuffer, self._model = flatbuffer, schema().ModelT.InitFromPackedBuf(flatbuffer, 0)

    def run_op(self, op: Op, arrays: Sequence[Array], kernels: str) -> list[Array]:
        """Runs a copy of the op's own tables and buffers. It reads only the `arrays` that the file does not hold."""
        assert op.stored_at
        subgraph, file = self._model.subgraphs[op.stored_at[0]], OneOpFile()

        def copy_of(tensor: Any) -> int:
            return file.add(copy.copy(tensor), stored_bytes(self._flatbuffer, self._model.buffers[tensor.buffer]))

        with as_rejection():
            operator = copy.copy(subgraph.operators[op.stored_at[1]])
            code, operator.opcodeIndex = self._model.operatorCodes[operator.opcodeIndex], 0
            operator.inputs, operator.intermediates, operator.outputs = (
                [-1 if place < 0 else copy_of(subgraph.tensors[place]) for place in (() if places is None else places)]
                for places in (operator.inputs, operator.intermediates, operator.outputs)
            )
            return run_alone(op, file.packed(code, operator), kernels, [arrays[index] for index in file.fed(operator)])

    def run_whole(self, function: str, graph: Graph, inputs: Sequence[Array], kernels: str) -> list[Array | None]:
        """`graph` gives the names of the inputs and the outputs. One that the signature leaves out is None."""
        named = {value.name: np.asarray(array, order="C") for value, array in zip(graph.inputs, inputs)}
        with as_rejection():
            found = ask("function_outputs", self._flatbuffer, kernels, function, named, graph.output_names)
        return [None if each is None else np.asarray(each) for each in found]
