"""Tells the kinds of source apart, and takes each through the same steps: read, cut, fix the shapes."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import whole_model
from ..ir import Diagnostic, Graph
from ..limits import MAX_FILE_BYTES
from . import keras_files, text, tf_files, tflite, traced
from .cutting import cut
from .decoding import read_text
from .graphdef import from_graph_def
from .layers import is_keras_2
from .model import Model, Shapes, unknown_shape, with_batch, with_shape, with_shapes
from .specializing import specialized

Names = Sequence[str] | None
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_TEXT_SUFFIXES = ("", ".mlir", ".log", ".txt", ".md")


def _read_path(path: Path, shapes: Shapes, outputs: Names, function: str | None) -> Graph | Model:
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder named {path}.")
    if (folder := whole_model(path)).is_dir():
        return tf_files.read_folder(folder, shapes, function)
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.")
    if path.suffix.lower() in _KERAS_SUFFIXES:
        return keras_files.read_keras(path, shapes)
    if path.suffix.lower() in (".pb", ".pbtxt"):
        return tf_files.read_graph_def(path, outputs)
    if path.suffix.lower() == ".tflite":
        return tflite.from_tflite(path, function)
    with path.open("rb") as file:
        content = read_text(file, str(path))
    try:
        return text.from_text(content, path.name, function)
    except InputError as error:
        if path.suffix.lower() in _TEXT_SUFFIXES:
            raise
        raise InputError(
            f"{error} It was read as MLIR, as it is not a .keras, .h5, .pb, .pbtxt or .tflite file."
        ) from error


def _read_object(source: Any, shapes: Shapes, outputs: Names) -> Graph:
    if is_keras_2(source) or ((keras := sys.modules.get("keras")) and isinstance(source, keras.Layer)):
        return traced.from_keras(source, shapes)
    if tf := sys.modules.get("tensorflow"):
        if isinstance(source, tf.compat.v1.GraphDef):
            return from_graph_def(source, outputs)
        if isinstance(source, tf.types.experimental.ConcreteFunction):
            return traced.from_concrete(source)
        if isinstance(source, tf.types.experimental.PolymorphicFunction):
            return traced.from_function(source, shapes)
    hint = " Wrap it in tf.function." if callable(source) else ""
    hint = " Pass the SavedModel's folder, or one of its .signatures." if hasattr(source, "signatures") else hint
    raise InputError(
        f"Expected a Keras model, a tf.function, a GraphDef, a path or text, not {type(source).__name__}.{hint}"
    )


def _name_of(source: Any) -> str:
    name = getattr(source, "__name__", None) or getattr(getattr(source, "graph", source), "name", None)
    return name if isinstance(name, str) else "The graph"


def read(
    source: Any, shapes: Shapes = None, outputs: Names = None, inputs: Names = None, function: str | None = None
) -> Model:
    """The graph between the inputs and outputs, with its shapes as the source declares them."""
    outputs, inputs = ([names] if isinstance(names, str | int) else names for names in (outputs, inputs))
    pasted = isinstance(source, str) and text.is_text(source)
    path = Path(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) and not pasted else None
    name = path.name if path else _name_of(source)
    origin = path.resolve() if path else None
    for_tracing = traced.AS_DECLARED if inputs else shapes
    is_traced = not pasted and (not path or path.suffix.lower() in _KERAS_SUFFIXES or path.is_dir())
    again = partial(read, origin or source, outputs=outputs, inputs=inputs, function=function) if is_traced else None
    found: Graph | Model
    try:
        if pasted:
            found = text.from_text(source, "The text", function)
        else:
            found = (
                _read_path(path, for_tracing, outputs, function) if path else _read_object(source, for_tracing, outputs)
            )
    except traced.TraceFailed as error:
        rename = "TensorFlow allows only letters, digits and _.- in a layer's name."
        message = f"The model raised an error when TensorFlow traced it. {error}"
        failure = Diagnostic("trace-failed", message, repair=rename if "scope name" in str(error) else None)
        return with_shapes(
            Model(name, Graph(error.inputs, (), ()), (failure,), origin, read_again=again),
            shapes if error.inputs else None,
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    model = replace(found, path=origin) if isinstance(found, Model) else Model(name, found, path=origin)
    if function and not model.function:
        raise InputError(f"`function` chooses within MLIR, a SavedModel or a .tflite file, and {name} is none of them.")
    if inputs or outputs or not model.text:
        model = replace(model, graph=cut(model.graph, inputs, outputs))
    chosen = {"inputs": list(inputs or ()), "outputs": list(outputs or ()), "function": function}
    return with_shapes(
        replace(model, chosen={key: value for key, value in chosen.items() if value}, read_again=again), shapes
    )


def load(model: Model, for_conversion: bool = True) -> Model:
    """Give the inputs their shapes, and every other value the shape that follows.

    When it is only to be verified, an unknown batch stays unknown, and text is read without loading TensorFlow.
    """
    declared = model.graph.inputs
    given = [with_shape(value, entry) for value, entry in zip_longest(declared, model.shapes)]
    types = [with_batch(type_) for type_ in given] if for_conversion else given
    loaded = specialized(model, types, for_conversion)
    inputs = loaded.graph.inputs
    unknown = [unknown_shape(value, model.line) for value in inputs if not value.type.static]
    batches = tuple((old, new) for old, new, type_ in zip(declared, inputs, given) if new.type != type_)
    return replace(loaded, diagnostics=(*unknown, *loaded.diagnostics), batches=batches, as_read=model)
