"""TensorFlow's own file formats: GraphDefs and SavedModels. None of a model's functions is run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import reference
from ..errors import InputError
from ..files import KERAS_FOLDER_FILES, SAVED_MODEL_FILES
from ..ir import Array, Graph, Value
from ..reference import internals
from .decoding import read_text
from .graphdef import Importer, from_graph_def, node_name
from .keras_files import read_keras
from .model import Model, Shapes, naturally


def _checkpoint_keys(meta: Any) -> dict[str, str]:
    """Which checkpoint entry fills which variable, read off the graph that would restore them."""
    if not meta.saver_def.restore_op_name:
        return {}
    graph = Importer(meta.graph_def).graph(None, {}, [node_name(meta.saver_def.restore_op_name)])
    producers = graph.producers()

    def origin(value: Value) -> Value:
        while value in producers and producers[value].kind == "Identity":
            value = producers[value].inputs[0]
        return value

    keys = {}
    for op in graph.ops:
        if op.kind in ("AssignVariableOp", "Assign"):
            variable, contents = map(origin, op.inputs)
            restore = producers.get(contents)
            if restore and restore.kind == "RestoreV2":
                keys[variable.name] = producers[restore.inputs[1]].attrs["value"][restore.outputs.index(contents)]
    if meta.HasField("object_graph_def"):  # Keras 3 saves each weight through a twin, which the weight initializes
        reads = {node.name: node.input[0] for node in meta.graph_def.node if node.op == "ReadVariableOp"}
        for node in meta.graph_def.node:
            if node.op == "AssignVariableOp" and node.input[0] in keys and node.input[1] in reads:
                keys.setdefault(reads[node.input[1]], keys[node.input[0]])
    return keys


def _in_author_order(tensors: Mapping[str, str], graph_def: Any) -> dict[str, str]:
    """A signature sorts its inputs by name. Its wrapper passes them on in the order that the author wrote."""
    names = sorted(tensors, key=naturally)
    functions = {function.signature.name: function for function in graph_def.library.function}
    for node in graph_def.node:
        wrapper = functions.get(node.attr["f"].func.name) if "f" in node.attr else None
        if wrapper and "signature_wrapper" in wrapper.signature.name:
            outer = dict(zip((arg.name for arg in wrapper.signature.input_arg), map(node_name, node.input)))
            passed = [outer.get(name) for inner in wrapper.node_def if "f" in inner.attr for name in inner.input]
            if all(node_name(tensor) in passed for tensor in tensors.values()):
                names.sort(key=lambda name: passed.index(node_name(tensors[name])))
    return {name: tensors[name] for name in names}


def _signature_name(folder: Path, names: Sequence[str], function: str | None) -> str:
    if not names:
        raise InputError(f"{folder} has no signature. Export it again with one, or pass the function itself.")
    if function and function not in names:
        raise InputError(f"{folder} has no signature named {function!r}. It has {list(names)}.")
    if not function and len(names) > 1 and "serving_default" not in names:
        raise InputError(f"{folder} has the signatures {list(names)} and no serving_default. Choose with `function`.")
    return function or ("serving_default" if len(names) > 1 else names[0])


def from_saved_model(folder: Path, saved: Any, function: str | None) -> Model:
    metas = sorted(saved.meta_graphs, key=lambda meta: "serve" not in meta.meta_info_def.tags)
    names = sorted(name for meta in metas[:1] for name in meta.signature_def if not name.startswith("__"))
    chosen = _signature_name(folder, names, function)
    return Model(folder.name, _graph(folder, metas[0], metas[0].signature_def[chosen]), function=chosen)


def _graph(folder: Path, meta: Any, signature: Any) -> Graph:
    tf = reference.tensorflow()
    keys = _checkpoint_keys(meta)
    try:
        checkpoint = tf.train.load_checkpoint(str(folder / "variables" / "variables")) if keys else None

        def stored(name: str) -> Array | None:
            return checkpoint.get_tensor(keys[name]) if checkpoint and name in keys else None

        return Importer(meta.graph_def, stored).graph(
            _in_author_order({name: info.name for name, info in signature.inputs.items()}, meta.graph_def),
            {name: signature.outputs[name].name for name in sorted(signature.outputs, key=naturally)},
        )
    except InputError:
        raise
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        raise InputError(f"Cannot read the variables of {folder}: {reference.plain_message(error)}") from error


def _parse(path: Path, message: Any) -> Any:
    from google.protobuf import message as messages
    from google.protobuf import text_format

    try:
        if path.suffix.lower() == ".pbtxt":
            with path.open("rb") as file:
                return text_format.Parse(read_text(file, str(path)), message)
        message.ParseFromString(path.read_bytes())
    except (messages.DecodeError, text_format.ParseError) as error:
        raise InputError(
            f"{path} is not a whole {message.DESCRIPTOR.name}: {reference.plain_message(error)}"
        ) from error
    return message


def read_graph_def(path: Path, outputs: Sequence[str] | None) -> Graph:
    return from_graph_def(_parse(path, reference.tensorflow().compat.v1.GraphDef()), outputs)


def read_folder(folder: Path, shapes: Shapes, function: str | None) -> Graph | Model:
    found = [folder / name for name in SAVED_MODEL_FILES if (folder / name).is_file()]
    if not found and all((folder / name).is_file() for name in KERAS_FOLDER_FILES):
        return read_keras(folder, shapes)
    if not found:
        raise InputError(
            f"{folder} is a folder, but not a SavedModel, which has a saved_model.pb, nor an unzipped Keras model, "
            f"which has {' and '.join(KERAS_FOLDER_FILES)}."
        )
    return from_saved_model(folder, _parse(found[0], internals.empty_saved_model()), function)
