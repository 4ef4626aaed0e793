"""MLIR text as a file to write."""

import re
from collections.abc import Iterable
from dataclasses import replace

from .. import files
from .scanner import SyntaxFault
from .syntax import UNREADABLE, Parser, all_ops

_STRAY_WORD = re.compile(r"module\s+(?!attributes\b)\w")


def _is_all_mlir(content: bytes) -> bool:
    """The parser is lenient. It passes over lines that it cannot read, and takes `module load cuda` for a module."""
    try:
        text = content.decode()
        ops = Parser(text).top_level()
    except (SyntaxFault, UnicodeDecodeError):
        return False
    has_bodies = all(op.regions and not _STRAY_WORD.match(text, op.at) for op in ops)
    return bool(ops) and has_bodies and all(op.name != UNREADABLE for op in all_ops(ops))


def mlir_output(path: files.StrPath, lines: Iterable[str]) -> files.Output:
    return replace(files.text_output(path, lines), is_same_kind=_is_all_mlir)
