"""Everything that a user brings, as a graph."""

from .model import Model, Shapes, by_input, with_shapes
from .sources import load, read

__all__ = ["Model", "Shapes", "by_input", "load", "read", "with_shapes"]
