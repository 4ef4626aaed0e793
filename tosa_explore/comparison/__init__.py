"""Holds a legalized graph against TensorFlow, layer by layer."""

from .check import Check, Reference
from .judging import compare
from .layers import LayerCheck
from .probing import Probe

__all__ = ["Check", "LayerCheck", "Probe", "Reference", "compare"]
