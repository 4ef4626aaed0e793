"""Writes the user's output files. Nothing else decides whether a file may be replaced."""

import hashlib
import io
import json
import os
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from .errors import InputError

StrPath = str | os.PathLike[str]
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_FOLDER_FILES = ("config.json", "model.weights.h5")
MLIR_SUFFIXES = (".mlir", ".txt", "")
FLATBUFFER_SUFFIX = ".tosa"
REPORT_SUFFIXES = (".html", ".ipynb", ".json")
_MODEL_PARTS = (*SAVED_MODEL_FILES, *KERAS_FOLDER_FILES, "fingerprint.pb", "metadata.json", "variables", "assets")


@dataclass(frozen=True)
class Output:
    path: Path
    write: Callable[[IO[bytes]], object]
    is_same_kind: Callable[[bytes], bool] | None = None
    """Whether what a file holds is of this output's kind. It is asked when the file's suffix does not say."""


def whole_model(path: Path) -> Path:
    """A SavedModel can be named by its graph, but it is the whole folder."""
    return path.parent if path.name in SAVED_MODEL_FILES else path


def is_tosa_flatbuffer(head: bytes) -> bool:
    """It starts with a small offset and then "TOSA". Text or a GraphDef may have that word there, but no zeros."""
    return head.startswith(b"\0\0TOSA", 2)


def _holds_a_flatbuffer(path: Path) -> bool:
    with path.open("rb") as file:
        return is_tosa_flatbuffer(file.read(8))


def text_output(path: StrPath, pieces: Iterable[str]) -> Output:
    return Output(Path(path), lambda file: file.writelines(piece.encode(errors="replace") for piece in pieces))


def arrays_output(path: Path, arrays: Mapping[str, Any]) -> Output:
    """A .npz file. That format has no bf16 or fp8, so they are written as f32, which holds them exactly."""

    def write(file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():  # np.savez would take an input named "file" for its own argument
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array.astype(np.float32) if array.dtype.kind == "V" else array, allow_pickle=False)

    return Output(path, write)


def _cell_texts(cells: Iterable[Mapping[str, Any]]) -> list[str]:
    return [text for cell in cells if (text := "".join(cell["source"]).strip())]


def cells_digest(cells: Iterable[Mapping[str, Any]]) -> str:
    """A hash of a notebook's cells. Editing the notebook changes it, and running the notebook does not."""
    return hashlib.sha256(json.dumps(_cell_texts(cells)).encode()).hexdigest()


def _is_report(path: Path) -> bool:
    """Whether a file is one of our reports, with nothing of the user's own in it."""
    content = path.read_bytes()
    if path.suffix.lower() == ".html":
        return b": TOSA conversion</title><style>" in content
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # it is not JSON, or has another structure
        data = json.loads(content)
        if path.suffix.lower() == ".json":
            return {"format", "steps", "setting"} <= set(data.keys())
        if "tosa_explore" in data["metadata"]:
            return bool(data["metadata"]["tosa_explore"]["cells"] == cells_digest(data["cells"]))
        texts = _cell_texts(data["cells"])  # the first release wrote no digest
        return texts[0].startswith("# TOSA conversion: ") and texts[-1].startswith("## How this was made")
    return False


def _seal(content: bytes | memoryview) -> bytes:
    """The end of a companion file, which shows that we wrote it and that nobody has changed it since."""
    return f"// Written by tosa_explore, sha256 {hashlib.sha256(content).hexdigest()}\n".encode()


_SEAL_BYTES = len(_seal(b""))


def _sealed(path: Path, content: bytes) -> bytes:
    if path.suffix == ".npz":  # an archive ends with the length of its comment
        content = content[:-2] + _SEAL_BYTES.to_bytes(2, "little")
    return content + _seal(content)


def _is_companion(path: Path, new_content: bytes, main: Path) -> bool:
    """Whether a file has our seal, is what would be written, or is named by a notebook from before there were seals."""
    content = path.read_bytes()
    if content.endswith(_seal(memoryview(content)[:-_SEAL_BYTES])) or content == new_content:
        return True
    notebook = main.read_bytes() if main.suffix.lower() == ".ipynb" and main.is_file() else b""
    return b'"tosa_explore": {' not in notebook and ascii(path.name).encode() in notebook


def _is_part_of(target: Path, model: Path) -> bool:
    if model.is_dir():
        return any(target.is_relative_to(model / part) for part in _MODEL_PARTS)
    return target == model or (model.exists() and target.exists() and target.samefile(model))


def _holds_something(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


@contextmanager
def _as_input_error(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _is_stream(path: Path) -> bool:
    """A pipe or /dev/stdout is written to, and not replaced, even if the shell has sent it to a file."""
    return (path.exists() and not path.is_file()) or path.parent in (Path("/dev"), Path("/dev/fd"))


def _is_standard_input(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(0), path.stat())
    return False


def _target(path: StrPath, source: Path | None) -> Path:
    """Where a path leads. It raises if that is the model that was read, or is read-only."""
    target = Path(os.path.expanduser(path))
    if _is_stream(target):
        return target
    target = target.resolve()
    if _is_standard_input(target) or (source is not None and _is_part_of(target, whole_model(source))):
        raise InputError(f"{path} is the model that was read. Choose another name for the output.")
    if target.exists() and not target.stat().st_mode & 0o222:
        raise InputError(f"Cannot write {path}: it is read-only.")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is missing or read-only.")
    return target


def _reason_to_keep(target: Path, suffix: str, is_same_kind: Callable[[bytes], bool] | None) -> str | None:
    """Why a file that the user named, with this suffix, may be something other than an earlier output."""
    if target.suffix.lower() != suffix:
        return f"leads to {target.name}, which is of another format"
    if suffix in REPORT_SUFFIXES and not _is_report(target):
        return "is not one of tosa_explore's reports" + (", or has been edited" if suffix == ".ipynb" else "")
    if suffix in (".txt", "") and not (is_same_kind and is_same_kind(target.read_bytes())):
        return "holds something other than MLIR"
    if suffix == FLATBUFFER_SUFFIX and not _holds_a_flatbuffer(target):
        return "holds something other than a TOSA flatbuffer"
    return None


def destination(
    path: StrPath,
    what: str,
    suffixes: Sequence[str],
    source: Path | None = None,
    is_same_kind: Callable[[bytes], bool] | None = None,
) -> Path:
    """Where a file that the user named would go. It raises if the file must not be written."""
    with _as_input_error(path):
        target, suffix = _target(path, source), Path(path).suffix.lower()
        if suffix not in suffixes:
            listed = ", ".join(filter(None, suffixes))
            raise InputError(f"{what} is written as one of {listed}, and {path} is none of them.")
        is_taken = not _is_stream(target) and _holds_something(target)
        if is_taken and (reason := _reason_to_keep(target, suffix, is_same_kind)):
            raise InputError(f"{path} {reason}. Delete it, or choose another name.")
    return target


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    """A scratch file that becomes `target` once the block succeeds, so that a failure leaves the old file whole."""
    if _is_stream(target):
        with target.open("ab") as file:
            yield file
        return
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        with scratch.open("wb") as file:
            if target.exists():
                shutil.copymode(target, scratch)  # a private file stays private
            yield file
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def save(
    main: Output, what: str, suffixes: Sequence[str], source: Path | None = None, companions: Iterable[Output] = ()
) -> Path:
    """Write a file that the user named, and its companions, which the user did not. If one is refused, none is written.

    `source` is the model that was read, and is never replaced.
    """
    target = destination(main.path, what, suffixes, source, main.is_same_kind)
    with _as_input_error(main.path), ExitStack() as pending:
        main.write(pending.enter_context(_replacing(target)))
        for companion in companions:
            place, buffer = _target(companion.path, source), io.BytesIO()
            companion.write(buffer)
            if _holds_something(place) and not _is_companion(place, buffer.getvalue(), target):
                raise InputError(
                    f"{main.path} needs {companion.path.name} beside it, but a file of that name is there, which "
                    "tosa_explore did not write or which has been changed. Move it, or choose another name."
                )
            pending.enter_context(_replacing(place)).write(_sealed(companion.path, buffer.getvalue()))
    return main.path
