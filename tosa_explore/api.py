"""The public calls. Each takes any source, or an earlier result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import comparison, frontends, legalizer, runtime, verifier
from .errors import InputError
from .frontends import Shapes, by_input
from .frontends.model import shape_entries, with_shape
from .results import Check, Outputs, Result, Verdict

Inputs = Sequence[Any] | Mapping[str, Any] | Any


def legalize(
    source: Any, shapes: Shapes = None, outputs: Sequence[str] | None = None, *, inputs: Sequence[str] | None = None
) -> Result:
    """Convert a model to TOSA 1.0, one small rewrite at a time.

    `source` is a Keras model, a tf.function or concrete function, a GraphDef, or the path of a .keras, .h5, .pb or
    .pbtxt file or a SavedModel folder. `shapes` fills in unknown input dimensions, in input order or by name.
    `outputs` and `inputs` name the tensors or layers between which to convert; by default they are the model's own.
    """
    if isinstance(source, Result):
        if outputs or inputs:
            raise InputError("Inputs and outputs are chosen when a model is read. Pass the model, not its result.")
        values = source.graph.inputs
        for value, entry in zip(values, shape_entries(shapes, [value.name for value in values])):
            if with_shape(value, entry) != value.type:
                raise InputError(f"The shape of {value.name!r} is fixed when a model is read. Pass the model again.")
        return source
    model = frontends.load(frontends.read(source, shapes, outputs, inputs), shapes)
    return Result.of(legalizer.legalize(model))


def verify(source: Any, shapes: Shapes = None) -> Verdict:
    """Check a graph against TOSA 1.0 at level 8K as it stands, and change nothing."""
    if isinstance(source, Result):
        return Verdict(source.model.name, tuple(legalize(source, shapes).blockers))
    model = frontends.load(frontends.read(source, shapes), shapes, fix_batch=False)
    return Verdict(
        model.name, (*model.diagnostics, *verifier.foreign_ops(model.graph), *verifier.check_graph(model.graph))
    )


def _arrays(inputs: Inputs) -> Any:
    """Each input as an array, in the same list or mapping."""
    try:
        if isinstance(inputs, Mapping):
            return {name: np.asarray(item) for name, item in inputs.items()}
        if isinstance(inputs, list | tuple):
            return [None if item is None else np.asarray(item) for item in inputs]
    except ValueError as error:
        raise InputError(f"An input is not a rectangular array: {error}") from error
    return None if inputs is None else [np.asarray(inputs)]


def _prepared(source: Any, inputs: Inputs, shapes: Shapes, outputs: Sequence[str] | None) -> tuple[Result, list[Any]]:
    """The legalized source, with its unknown dimensions taken from the arrays, and the arrays in input order."""
    arrays = _arrays(inputs)
    result = legalize(source, arrays if shapes is None and not isinstance(source, Result) else shapes, outputs)
    return result, by_input(arrays, [value.name for value in result.graph.inputs], "inputs")


def run(source: Any, inputs: Inputs, device: str = "auto") -> Outputs:
    """Run a model's TOSA on `inputs`. Returns a list of NumPy arrays, whose `.device` says where they were made."""
    chosen = runtime.pick_device(device)
    result, given = _prepared(source, inputs, None, None)
    result.require_ok()
    return Outputs(runtime.execute(result.graph, runtime.feeds(result.graph.inputs, given), chosen), chosen.name)


def compare(
    source: Any,
    inputs: Inputs = None,
    device: str = "auto",
    *,
    shapes: Shapes = None,
    outputs: Sequence[str] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Check:
    """Compare a model's TOSA with TensorFlow, for the outputs and for each layer. Missing inputs are seeded random."""
    chosen = runtime.pick_device(device)
    result, given = _prepared(source, inputs, shapes, outputs)
    return Check.of(comparison.compare(result, given, chosen, seed, progress))
