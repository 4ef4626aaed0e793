"""Writing the user's output files."""

import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError

StrPath = str | os.PathLike[str]
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


def whole_model(path: Path) -> Path:
    """A SavedModel can be named by its graph, but it is the whole folder."""
    return path.parent if path.name in SAVED_MODEL_FILES else path


def _is_part_of(target: Path, model: Path) -> bool:
    in_folder = target.parent == model and target.name in (*SAVED_MODEL_FILES, "fingerprint.pb")
    return target == model or in_folder or target.parent == model / "variables"


@contextmanager
def replacing(path: StrPath, source: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block succeeds, so a failure leaves the old file whole."""
    target = Path(path).expanduser().resolve()
    if source is not None and _is_part_of(target, whole_model(source.resolve())):
        raise InputError(f"{path} is the model that was read. Choose another name for the output.")
    in_place = target.exists() and not target.is_file()  # a pipe or /dev/stdout cannot be replaced
    scratch = target if in_place else target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        if not in_place:
            if target.exists():
                shutil.copymode(target, scratch)  # a private file stays private
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if not in_place and scratch.exists():
            scratch.unlink()


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """As .npz, whose format has no bf16 or fp8. f32 holds those exactly."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():  # np.savez would take an input named "file" for its own argument
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array.astype(np.float32) if array.dtype.kind == "V" else array, allow_pickle=False)
