"""Works out the part of a graph that needs no input."""

from dataclasses import replace

from ..dialects import Trait, has
from ..errors import ConversionError
from ..ir import Graph, Value, constant, stand_in
from .executor import can_run, execute_op


def folded(graph: Graph) -> Graph:
    """The ops that the outputs need, with those on constants worked out, so that any part of it stands alone."""
    known: dict[Value, Value] = {}
    kept = []
    for op in graph.needed_for(graph.outputs):
        op = op.reading(lambda value: known.get(value, value))
        try:
            if (all(value.data is not None for value in op.inputs) or has(op, Trait.READS_SHAPE)) and can_run(op):
                arrays = execute_op(op, [stand_in(value) if value.data is None else value.data for value in op.inputs])
                for value, array in zip(op.outputs, arrays):
                    known[value] = constant(array, value.dtype, value.name, value.type.quantization)
                continue
        except ConversionError:
            pass  # it fails again, in its place, when the graph is run
        kept.append(op)
    return replace(graph, ops=tuple(kept), outputs=tuple(known.get(value, value) for value in graph.outputs))
