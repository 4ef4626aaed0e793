"""MLIR text as a file to write."""

from collections.abc import Iterable
from dataclasses import replace

from .. import files
from . import reader
from .scanner import SyntaxFault


def _is_all_mlir(content: bytes) -> bool:
    """The reader passes over a line that it cannot read, and such a line may be the user's own."""
    try:
        functions = reader.read(content.decode())
    except (SyntaxFault, UnicodeDecodeError):
        return False
    return bool(functions) and not any(each.code == "unreadable" for one in functions for each in one.diagnostics)


def mlir_output(path: files.StrPath, lines: Iterable[str]) -> files.Output:
    return replace(files.text_output(path, lines), is_same_kind=_is_all_mlir)
