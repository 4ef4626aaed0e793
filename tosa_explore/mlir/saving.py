"""MLIR text as a file to write."""

from collections.abc import Iterable
from dataclasses import replace

from .. import files
from .scanner import SyntaxFault
from .syntax import UNREADABLE, Parser, all_ops


def _is_all_mlir(content: bytes) -> bool:
    """Whether a file holds only whole modules and functions, with no line that the parser had to pass over."""
    try:
        ops = Parser(content.decode()).top_level()
    except (SyntaxFault, UnicodeDecodeError):
        return False
    return bool(ops) and all(op.regions for op in ops) and all(op.name != UNREADABLE for op in all_ops(ops))


def mlir_output(path: files.StrPath, lines: Iterable[str]) -> files.Output:
    return replace(files.text_output(path, lines), is_same_kind=_is_all_mlir)
