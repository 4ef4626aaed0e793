"""One row for each op, with all that is a fact about it. Other layers ask the rows, and keep no lists of ops."""

from .lookup import (
    ROWS,
    UNSIGNED,
    WIDEN,
    constant_operands,
    data_operands,
    has,
    has_reference,
    is_control_flow,
    is_pure_tf,
    is_tensor_list,
    is_window,
    last_bit,
    lite_row,
    names_with,
    row_of,
    term_count,
    tosa_row,
    window_kind,
    window_names,
    window_of,
)
from .rows import Error, LastBit, Trait
from .spellings import as_current
from .tosa.row import Operand
from .windows import MalformedWindow, Window

__all__ = [
    "ROWS",
    "UNSIGNED",
    "WIDEN",
    "Error",
    "LastBit",
    "MalformedWindow",
    "Operand",
    "Trait",
    "Window",
    "as_current",
    "constant_operands",
    "data_operands",
    "has",
    "has_reference",
    "is_control_flow",
    "is_pure_tf",
    "is_tensor_list",
    "is_window",
    "last_bit",
    "lite_row",
    "names_with",
    "row_of",
    "term_count",
    "tosa_row",
    "window_kind",
    "window_names",
    "window_of",
]
