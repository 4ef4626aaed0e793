"""Holds a legalized graph against TensorFlow, layer by layer."""

from .check import Check, Reference
from .judging import compare, compare_step
from .layers import LayerCheck

__all__ = ["Check", "LayerCheck", "Reference", "compare", "compare_step"]
