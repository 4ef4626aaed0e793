"""Immutable graphs in which `tf` and `tosa` ops can stand side by side, and findings about them."""

from .diagnostics import Diagnostic
from .graph import Array, Graph, Op, Shape, Type, TypeName, Value, constant, in_order, op_names
from .windows import Window, window_of

__all__ = [
    "Array",
    "Diagnostic",
    "Graph",
    "Op",
    "Shape",
    "Type",
    "TypeName",
    "Value",
    "Window",
    "constant",
    "in_order",
    "op_names",
    "window_of",
]
