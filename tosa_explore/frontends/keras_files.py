"""Opens a Keras file with the Keras that wrote it, and runs none of its code.

Keras 3 opens some files of Keras 2, but it computes other numbers for some of them: its `hard_sigmoid` is less steep.
"""

import json
import math
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from .. import reference
from ..errors import InputError
from ..files import KERAS_FOLDER_FILES
from ..ir import Graph
from ..limits import MAX_TENSOR_BYTES
from ..reference.process import ask
from .decoding import WEIGHTS_ALONE
from .keras2_screening import TOO_LARGE, code_in, fault_in_weights
from .model import Shapes
from .traced import from_keras

_CONFIG, _WEIGHTS = KERAS_FOLDER_FILES
_METADATA = "metadata.json"
_SIGNS_OF_CODE = re.compile(r"\b[Ll]ambda|_lambda|Could not locate|Unknown (layer|activation)|safe_mode")


@contextmanager
def _limited_weights(keras: Any) -> Iterator[None]:
    """A file of a few bytes can ask Keras for a weight of any size."""
    add_weight, shape_types = keras.layers.Layer.add_weight, (list, tuple, reference.tensorflow().TensorShape)

    def limited(layer: Any, *arguments: Any, **options: Any) -> Any:
        for shape in (*arguments, options.get("shape")):  # Keras 2 takes the name first, and Keras 3 the shape
            if isinstance(shape, shape_types) and 4 * math.prod(shape) > MAX_TENSOR_BYTES:
                raise MemoryError(f"{TOO_LARGE}: {list(shape)}, in the layer {layer.name!r}")
        return add_weight(layer, *arguments, **options)

    keras.layers.Layer.add_weight = limited
    try:
        yield
    finally:
        keras.layers.Layer.add_weight = add_weight


def _name_for_keras(path: Path, scratch: str) -> str:
    """Keras tells its formats apart by how a name ends, and only in lower case. Keras 2 gave HDF5 files any name."""
    if path.is_dir():
        return f"{path}{os.sep}"
    suffixes = (".keras",) if zipfile.is_zipfile(path) else (".h5", ".hdf5")
    return str(path if path.suffix in suffixes else shutil.copyfile(path, Path(scratch, f"copy{suffixes[0]}")))


def _zipped(folder: Path, scratch: str) -> Path:
    with zipfile.ZipFile(zipped := Path(scratch, "zipped.keras"), "w") as archive:
        for name in KERAS_FOLDER_FILES:
            archive.write(folder / name, name)
    return zipped


def _written_by_keras_2(path: Path) -> bool:
    """Keras 1 counts too, since Keras 2 reads its files."""
    import h5py

    version: str | bytes = ""
    with suppress(FileNotFoundError, KeyError):  # the file does not say
        if path.is_dir():
            version = json.loads((path / _METADATA).read_bytes())["keras_version"]
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                version = json.loads(archive.read(_METADATA))["keras_version"]
        else:
            with h5py.File(path) as file:
                version = file.attrs["keras_version"]
    return os.fsdecode(version).startswith(("1.", "2."))


@contextmanager
def _config_and_weights(path: Path) -> Iterator[tuple[str | bytes | None, Any]]:
    """A Keras 2 file's configuration as JSON, if it has one, and its weights as an open HDF5 file."""
    import h5py

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive, archive.open(_WEIGHTS) as member, h5py.File(member) as weights:
            yield archive.read(_CONFIG), weights
    else:
        with h5py.File(path) as weights:
            yield weights.attrs.get("model_config"), weights


def _holds_code(path: Path, what: str, package: str) -> str:
    return (
        f"{path} holds {what}, and opening a file never runs its code. If you trust it, load it yourself with "
        f"{package}.saving.load_model(...) and pass the model."
    )


def _screened(path: Path, scratch: str) -> Path:
    """A Keras 2 model as one file, since Keras 2 cannot open a folder. It raises unless the file is harmless."""
    file = _zipped(path, scratch) if path.is_dir() else path
    with _config_and_weights(file) as (config, weights):
        if config is None:
            raise InputError(f"{path} is {WEIGHTS_ALONE}.")
        if code := code_in(json.loads(config)):
            raise InputError(_holds_code(path, code, "tf_keras"))
        if fault := fault_in_weights(weights):
            raise InputError(f"{path} {fault}.")
    return file


def _keras_cause(error: Exception) -> str:
    """Keras puts the cause last, after the whole configuration of each layer around it."""
    cause = str(error).rpartition("Exception encountered: ")[2].partition("List of objects that could not")[0]
    return reference.plain_message(Exception(" ".join(cause.split())))


def _explanation(path: Path, error: Exception, package: str) -> str:
    cause = _keras_cause(error)
    if TOO_LARGE in cause:
        return f"{path} {cause[cause.index(TOO_LARGE) :]}"
    if _SIGNS_OF_CODE.search(cause):
        return f"{_holds_code(path, 'a Lambda or custom layer', package)} Keras says: {cause}"
    if isinstance(error, OSError) and path.suffix.lower() == ".keras" and not zipfile.is_zipfile(path):
        cause = "a .keras file is a zip archive, and this is not one."
    if isinstance(error, OSError | KeyError | zipfile.BadZipFile):
        return f"{path} is not a whole Keras model: {cause}"
    return f"{package} {metadata.version(package)} cannot load {path}: {cause}"


def _refuse_damaged_hdf5(path: Path) -> None:
    """Another process reads the file first, because one damaged byte can crash the HDF5 library or make it loop."""
    import h5py

    files: list[tuple[Path, str | None]] = [(path, None)] if path.is_file() and h5py.is_hdf5(path) else []
    if path.is_dir():
        files = [(each, None) for each in path.glob("*.h5")]
    elif zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(path) as archive:
            files += [(path, name) for name in archive.namelist() if name.endswith(".h5")]
    try:
        for file, member in files:
            ask("walk_hdf5", str(file.resolve()), member, MAX_TENSOR_BYTES)
    except RuntimeError as error:
        raise InputError(f"{path} is not a whole Keras model. Reading its weights failed: {error}.") from error


def read_keras(path: Path, shapes: Shapes) -> Graph:
    reference.tensorflow()
    _refuse_damaged_hdf5(path)
    package, file = "keras", path
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if _written_by_keras_2(path):
                package = "tf_keras"
                file = _screened(path, scratch)
            keras = import_module(package)
            with _limited_weights(keras):
                model = keras.saving.load_model(_name_for_keras(file, scratch), compile=False, safe_mode=True)
    except InputError:
        raise
    except Exception as error:  # Keras, zipfile and h5py each have their own
        raise InputError(_explanation(path, error, package)) from error
    return from_keras(model, shapes)
