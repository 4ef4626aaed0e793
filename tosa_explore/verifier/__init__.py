"""The rules of TOSA 1.0 and of SPIR-V TOSA, each stated once."""

from .checks import Constraint
from .target import DEFAULT, Target
from .verdict import check_graph, constraints, foreign_ops, needed_extensions, result_type

__all__ = [
    "DEFAULT",
    "Constraint",
    "Target",
    "check_graph",
    "constraints",
    "foreign_ops",
    "needed_extensions",
    "result_type",
]
