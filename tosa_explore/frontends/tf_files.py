"""TensorFlow's file formats."""

import math
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import reference
from ..errors import InputError
from ..files import KERAS_FOLDER_FILES, SAVED_MODEL_FILES
from ..ir import Graph
from ..limits import MAX_TENSOR_BYTES
from ..reference import internals
from .decoding import read_text
from .graphdef import from_graph_def
from .model import Shapes
from .saved_model import from_saved_model
from .traced import from_keras

_TOO_LARGE = "has a weight that exceeds the limit of 2 GiB"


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


def read_folder(folder: Path, shapes: Shapes) -> Graph:
    found = [folder / name for name in SAVED_MODEL_FILES if (folder / name).is_file()]
    if not found and all((folder / name).is_file() for name in KERAS_FOLDER_FILES):
        return read_keras(folder, shapes)
    if not found:
        raise InputError(
            f"{folder} is a folder, but not a SavedModel, which has a saved_model.pb, nor an unzipped Keras model, "
            f"which has {' and '.join(KERAS_FOLDER_FILES)}."
        )
    return from_saved_model(folder, _parse(found[0], internals.empty_saved_model()))


@contextmanager
def _limited_weights(keras: Any) -> Iterator[None]:
    """A file of a few bytes can ask Keras for a weight of any size."""
    add_weight = keras.Layer.add_weight

    def limited(layer: Any, *arguments: Any, **options: Any) -> Any:
        shape = options.get("shape", next(iter(arguments), ()))
        if isinstance(shape, list | tuple) and 4 * math.prod(shape) > MAX_TENSOR_BYTES:
            raise MemoryError(f"{_TOO_LARGE}: {list(shape)}, in the layer {layer.name!r}")
        return add_weight(layer, *arguments, **options)

    keras.Layer.add_weight = limited
    try:
        yield
    finally:
        keras.Layer.add_weight = add_weight


@contextmanager
def _name_for_keras(path: Path) -> Iterator[str]:
    """Keras tells its formats apart by how a name ends, and only in lower case. Keras 2 gave HDF5 files any name."""
    if path.is_dir():
        yield f"{path}{os.sep}"
        return
    suffixes = (".keras",) if zipfile.is_zipfile(path) else (".h5", ".hdf5")
    if path.suffix in suffixes:
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copyfile(path, os.path.join(folder, f"model{suffixes[0]}"))


def _keras_cause(error: Exception) -> str:
    """Keras puts the cause last, after the whole configuration of each layer around it."""
    cause = str(error).rpartition("Exception encountered: ")[2].partition("List of objects that could not")[0]
    return reference.plain_message(Exception(" ".join(cause.split())))


def read_keras(path: Path, shapes: Shapes) -> Graph:
    reference.tensorflow()
    import keras

    try:
        with _limited_weights(keras), _name_for_keras(path) as name:
            model = keras.saving.load_model(name, compile=False, safe_mode=True)
    except Exception as error:  # Keras, zipfile and h5py each have their own
        cause = _keras_cause(error)
        if _TOO_LARGE in cause:
            raise InputError(f"{path} {cause[cause.index(_TOO_LARGE) :]}") from error
        if any(sign in cause for sign in ("Lambda", "lambda", "Could not locate", "Unknown layer", "safe_mode")):
            raise InputError(
                f"{path} holds a Lambda or custom layer, and opening a file never runs its code. If you trust it, "
                f"load it yourself with keras.saving.load_model(...) and pass the model. Keras says: {cause}"
            ) from error
        if isinstance(error, OSError) and path.suffix.lower() == ".keras" and not zipfile.is_zipfile(path):
            cause = "a .keras file is a zip archive, and this is not one."
        if isinstance(error, OSError | KeyError | zipfile.BadZipFile):
            raise InputError(f"{path} is not a whole Keras model: {cause}") from error
        raise InputError(f"Keras {keras.__version__} cannot load {path}: {cause}") from error
    return from_keras(model, shapes)
