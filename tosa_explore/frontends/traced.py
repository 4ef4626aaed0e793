"""Keras models and tf.functions: trace them, and read their variables directly, which is far quicker than freezing."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import oracle
from ..errors import InputError
from ..ir import Array, Graph, Type, Value, dtypes
from .graphdef import Importer
from .layers import keras_layers, layer_from_scope
from .model import Shapes, entry_dtype, shape_entries, with_batch, with_shape

AS_DECLARED: Shapes = {}
"""Passed as `shapes` when the inputs will be replaced by inner tensors, so that no batch is built into the trace."""


class TraceFailed(Exception):
    """The model's own code raised while it was being traced."""

    def __init__(self, inputs: Sequence[Value], cause: Exception) -> None:
        super().__init__(oracle.plain_message(cause))
        self.inputs = tuple(inputs)


def _spec(value: Value, type_: Type) -> Any:
    return oracle.tensorflow().TensorSpec(type_.dims, oracle.tf_dtype(value.dtype))


def _declared(name: str, spec: Any) -> Value:
    shape = oracle.tensorflow().TensorShape(spec.shape)
    dims = None if shape.rank is None else tuple(shape.as_list())
    return Value(Type(dims, dtypes.from_name(getattr(spec.dtype, "name", spec.dtype))), name)


def _given_names(shapes: Shapes) -> list[str]:
    if isinstance(shapes, Mapping):
        return list(shapes)
    listed = isinstance(shapes, list | tuple) and not any(isinstance(entry, int) for entry in shapes)
    return [f"input_{index}" for index in range(len(shapes) if shapes and listed else 1)]


def _untyped(names: Sequence[str], shapes: Shapes) -> list[Value]:
    return [Value(Type(None, entry_dtype(entry)), name) for name, entry in zip(names, shape_entries(shapes, names))]


def from_concrete(
    function: Any,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    layer_of: Callable[[str], str] = layer_from_scope,
) -> Graph:
    tf, graph = oracle.tensorflow(), function.graph
    captured = dict(zip((tensor.op.name for tensor in graph.inputs[::-1]), function.captured_inputs[::-1]))
    variables = {id(variable.handle): variable for variable in function.variables}

    def stored(name: str) -> Array | None:
        if name not in captured:
            return None
        tensor = captured[name]
        if tensor.dtype == tf.resource:
            return variables[id(tensor)].numpy() if id(tensor) in variables else None
        return np.asarray(tensor) if dtypes.is_numeric(dtypes.from_name(tensor.dtype.name)) else None

    inputs = [tensor for tensor in graph.inputs if tensor.op.name not in captured]
    if isinstance(function.structured_outputs, dict) and not output_names:
        output_names = [str(key) for key in sorted(function.structured_outputs)]
    if len(set(output_names)) != len(graph.outputs):
        output_names = [f"output_{index}" for index in range(len(graph.outputs))]
    outputs = {name: tensor.name for name, tensor in zip(output_names, graph.outputs)}
    if isinstance(function.structured_outputs, dict) and outputs.keys() == function.structured_outputs.keys():
        outputs = {name: outputs[name] for name in function.structured_outputs}
    if not outputs:
        raise InputError("The function returns no tensor.")
    return Importer(graph.as_graph_def(add_shapes=True), stored, layer_of).graph(
        {name: tensor.name for name, tensor in zip(input_names or [each.op.name for each in inputs], inputs)},
        outputs,
        [operation.name for operation in graph.control_outputs],
    )


def _trace(call: Callable[..., Any], declared: Sequence[Value], shapes: Shapes, **naming: Any) -> Graph:
    """Trace at the final shapes. If that raises, trace with the batch unknown, so that the bad op can be named."""
    names = [value.name for value in declared]
    given = [with_shape(value, entry) for value, entry in zip(declared, shape_entries(shapes, names))]
    attempts = [[with_batch(type_) for type_ in given], [value.type for value in declared]]
    errors = []
    for types in attempts[shapes is AS_DECLARED :]:
        function = oracle.tensorflow().function(call, autograph=False)
        try:
            concrete = function.get_concrete_function(*map(_spec, declared, types))
        except Exception as error:  # the model's code can raise anything
            errors.append(error)
            continue
        graph = from_concrete(concrete, names, **naming)
        swap = dict(zip(graph.inputs, declared))
        return graph.with_ops(graph.ops, lambda value: swap.get(value, value))  # noqa: B023
    raise TraceFailed(declared, errors[0])


def from_function(function: Any, shapes: Shapes) -> Graph:
    if function.input_signature is not None:
        return from_concrete(function.get_concrete_function())
    parameters = inspect.signature(function.python_function).parameters.values()
    names = [each.name for each in parameters if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD]
    if not names and shapes:
        names = _given_names(shapes)
    return _trace(lambda *tensors: function(*tensors), _untyped(names, shapes), shapes)


def from_keras(model: Any, shapes: Shapes) -> Graph:
    import keras

    if keras.backend.backend() != "tensorflow":
        raise InputError(f"Keras is running on {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow and restart.")
    graph_model = model._functional if isinstance(model, keras.Sequential) else model
    if isinstance(graph_model, keras.Function):
        structure = graph_model.input
        declared = [_declared(tensor._keras_history[0].name, tensor) for tensor in keras.tree.flatten(structure)]
        output_names = () if isinstance(graph_model.output, dict) else graph_model.output_names
    else:  # a subclassed model or a single layer does not declare its inputs
        declared, output_names = _untyped(_given_names(shapes), shapes), ()
        structure = declared if len(declared) > 1 else declared[0]

    def call(*tensors: Any) -> Any:
        return model(keras.tree.pack_sequence_as(structure, list(tensors)), training=False)

    return _trace(call, declared, shapes, output_names=output_names, layer_of=keras_layers(model))
