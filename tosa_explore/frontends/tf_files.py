"""TensorFlow's own file formats: GraphDefs and SavedModels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import reference
from ..errors import InputError
from ..files import KERAS_FOLDER_FILES, SAVED_MODEL_FILES
from ..ir import Graph
from ..reference import internals
from .decoding import read_text
from .graphdef import from_graph_def
from .keras_files import read_keras
from .model import Model, Shapes
from .saved_model import from_saved_model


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
