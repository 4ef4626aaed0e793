"""Writing the user's output files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath, source: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block succeeds, so a failure leaves the old file whole."""
    target = Path(path).expanduser().resolve()
    if source is not None and source.resolve() in (target, target.parent if target.name == "saved_model.pb" else None):
        raise InputError(f"{path} is the model that was read. Choose another name for the output.")
    in_place = target.exists() and not target.is_file()  # a pipe or /dev/stdout cannot be replaced
    scratch = target if in_place else target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        if not in_place:
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if not in_place and scratch.exists():
            scratch.unlink()
