"""Holds a legalized graph against TensorFlow, layer by layer."""

from .checks import Comparison, LayerCheck, OutputCheck
from .judging import compare, compare_step

__all__ = ["Comparison", "LayerCheck", "OutputCheck", "compare", "compare_step"]
