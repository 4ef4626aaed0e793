"""TensorFlow itself, as the authority on what a `tf` op gives. Nothing here re-implements an op."""

from .calls import Rejected, evaluate, infer, route
from .library import op_def, plain_message, tensorflow, tf_dtype
from .purity import is_pure

__all__ = ["Rejected", "evaluate", "infer", "is_pure", "op_def", "plain_message", "route", "tensorflow", "tf_dtype"]
