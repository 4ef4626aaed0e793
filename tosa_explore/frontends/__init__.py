"""Everything that a user brings, as a graph."""

from .model import Model, Shapes, by_input
from .sources import load, read

__all__ = ["Model", "Shapes", "by_input", "load", "read"]
