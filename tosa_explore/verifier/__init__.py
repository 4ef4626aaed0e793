"""Applies the rows of TOSA 1.0, or SPIR-V TOSA's reading of them, to an op or a graph."""

from ..dialects.tosa.checks import Constraint
from ..dialects.tosa.target import DEFAULT, Target
from .graphs import check_graph, foreign_ops, needed_extensions
from .ops import constraints, ignored_attributes, own_constraints, result_types

__all__ = [
    "DEFAULT",
    "Constraint",
    "Target",
    "check_graph",
    "constraints",
    "foreign_ops",
    "ignored_attributes",
    "needed_extensions",
    "own_constraints",
    "result_types",
]
