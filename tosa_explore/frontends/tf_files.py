"""TensorFlow's file formats."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import oracle
from ..errors import InputError
from ..files import SAVED_MODEL_FILES
from ..ir import Graph
from ..limits import MAX_TENSOR_BYTES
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
            return text_format.Parse(path.read_text(encoding="utf-8-sig"), message)
        message.ParseFromString(path.read_bytes())
    except (messages.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a whole {message.DESCRIPTOR.name}: {oracle.plain_message(error)}") from error
    return message


def read_graph_def(path: Path, outputs: Sequence[str] | None) -> Graph:
    return from_graph_def(_parse(path, oracle.tensorflow().compat.v1.GraphDef()), outputs)


def read_saved_model(folder: Path) -> Graph:
    found = [folder / name for name in SAVED_MODEL_FILES if (folder / name).is_file()]
    if not found:
        raise InputError(f"{folder} is a folder, but not a SavedModel: it has no saved_model.pb.")
    oracle.tensorflow()
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    return from_saved_model(folder, _parse(found[0], SavedModel()))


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


def read_keras(path: Path, shapes: Shapes) -> Graph:
    if path.suffix.lower() == ".keras" and not zipfile.is_zipfile(path):  # Keras would say that the file is missing
        raise InputError(f"{path} is not a whole Keras model: a .keras file is a zip archive, and this is not one.")
    oracle.tensorflow()
    import keras

    try:
        with _limited_weights(keras):
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # Keras, zipfile and h5py each have their own
        if _TOO_LARGE in str(error):
            raise InputError(f"{path} {str(error)[str(error).index(_TOO_LARGE) :].splitlines()[0]}.") from error
        if any(sign in str(error) for sign in ("Lambda", "lambda", "Could not locate", "Unknown layer", "safe_mode")):
            raise InputError(
                f"{path} holds a Lambda or custom layer, and opening a file never runs its code. If you trust it, "
                "load it yourself with keras.saving.load_model(...) and pass the model."
            ) from error
        raise InputError(f"{path} is not a whole Keras model: {oracle.plain_message(error)}") from error
    return from_keras(model, shapes)
