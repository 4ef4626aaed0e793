"""Graphs as MLIR text."""

from .brief import Names, brief
from .writer import module_lines

__all__ = ["Names", "brief", "module_lines"]
