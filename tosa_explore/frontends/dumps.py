"""Samples in files, and tensors that a back end dumped: a mapping, a list, a .npz or .npy file, or a folder."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..files import KERAS_FOLDER_FILES, SAVED_MODEL_FILES
from ..ir import Array, dtypes, on_host
from ..limits import MAX_FILE_BYTES
from .model import naturally
from .text import is_path


class Dump(NamedTuple):
    arrays: dict[str, Array]
    only_outputs: bool = False
    path: Path | None = None


def read_array(path: Path | zipfile.Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.asarray(np.lib.format.read_array(file, allow_pickle=False))  # type: ignore[no-untyped-call]
    except Exception as error:  # NumPy, the tokenizer of its header and each decompressor have their own
        raise InputError(f"Cannot read {path} as a .npy file: {getattr(error, 'strerror', None) or error}") from error


def _read_archive(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES >> 30} GiB.")
            return {name.removesuffix(".npy"): read_array(zipfile.Path(archive, name)) for name in archive.namelist()}
    except (OSError, NotImplementedError, UnicodeDecodeError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a .npz file: {getattr(error, 'strerror', None) or error}") from error


def read_rows(path: Path) -> Array:
    """A .npy file that is read only as its rows are used."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))  # type: ignore[no-untyped-call]
    except Exception:  # which the other way of reading puts into words
        return read_array(path)


def read_inputs(path: Path) -> Any:
    """One sample. The arrays of a .npz file are by name, or in order if np.savez was given no names."""
    if path.suffix.lower() == ".npy":
        return read_array(path)
    arrays = _read_archive(path)
    return [*arrays.values()] if all(name.startswith("arr_") for name in arrays) else arrays


def _read_folder(folder: Path) -> dict[str, Array]:
    """A tensor whose name has slashes is in a folder of its own."""
    files = {file.relative_to(folder).as_posix().removesuffix(".npy"): file for file in folder.rglob("*.npy")}
    names = [name for name in files if not any(part.startswith(".") for part in name.split("/"))]
    if not names:
        raise InputError(f"`against` takes a folder only if it holds a model or .npy files, and {folder} has none.")
    return {name: read_array(files[name]) for name in sorted(names, key=naturally)}


def _from_path(path: Path) -> Dump | None:
    if path.suffix.lower() == ".npz":
        return Dump(_read_archive(path), path=path.resolve())
    if path.suffix.lower() == ".npy":
        return Dump({path.stem: read_array(path)}, True, path.resolve())
    is_model = any((path / name).exists() for name in SAVED_MODEL_FILES) or all(
        (path / name).exists() for name in KERAS_FOLDER_FILES
    )
    return Dump(_read_folder(path), path=path.resolve()) if path.is_dir() and not is_model else None


def _as_given(source: Any) -> Dump | None:
    if isinstance(source, Mapping):
        return Dump({str(name): tensor for name, tensor in source.items()})
    tensors = [source] if hasattr(source, "__array__") else source
    if isinstance(tensors, list | tuple):
        return Dump({f"output {index}": tensor for index, tensor in enumerate(tensors)}, only_outputs=True)
    return _from_path(Path(os.path.expanduser(source))) if is_path(source) else None


def _numbers(name: str, tensor: Any) -> Array:
    try:
        array = on_host(tensor)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"The dumped tensor {name!r} is not an array: {error}") from error
    if array.dtype.kind == "c" or not dtypes.is_numeric(dtypes.from_name(array.dtype.name)):
        raise InputError(f"The dumped tensor {name!r} must hold real numbers, not {array.dtype}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_dump(source: Any) -> Dump | None:
    """The tensors in a dump, checked to be real numbers. None if the source is not a dump."""
    found = _as_given(source)
    if found is None:
        return None
    if not found.arrays:
        raise InputError("There is no tensor in what `against` gives.")
    return found._replace(arrays={name: _numbers(name, each) for name, each in found.arrays.items()})
