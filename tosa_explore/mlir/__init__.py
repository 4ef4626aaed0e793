"""Graphs as MLIR text."""

from .brief import Names, brief
from .writer import functions_lines, module_lines

__all__ = ["Names", "brief", "functions_lines", "module_lines"]
