"""TOSA 1.0's rules, each stated once."""

from .checks import Constraint
from .verdict import check_graph, constraints, foreign_ops, needed_extensions, result_type

__all__ = ["Constraint", "check_graph", "constraints", "foreign_ops", "needed_extensions", "result_type"]
