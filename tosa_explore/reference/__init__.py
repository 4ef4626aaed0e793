"""TensorFlow and LiteRT, as the authorities on what a source op gives. Nothing here re-implements an op."""

from .calls import Rejected, infer
from .evaluation import evaluate, route
from .library import op_def, plain_message, tensorflow, tf_dtype

__all__ = ["Rejected", "evaluate", "infer", "op_def", "plain_message", "route", "tensorflow", "tf_dtype"]
