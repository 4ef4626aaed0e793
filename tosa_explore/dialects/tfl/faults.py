"""The ops that LiteRT's reference kernels get wrong. Their TOSA gives the right answer, and their steps say so."""

from enum import Enum
from typing import NamedTuple

from ...ir import Op
from ..rows import Trait
from .quantized import is_quantized, weighted_layer
from .table import ROWS
from .weights import stored_weights


class Remedy(Enum):
    """How LiteRT can still be the reference."""

    OPTIMIZED = "with its optimized kernel"
    FLOATS = "in floats"
    FLOATS_WHERE_WRONG = "in floats too, which are the reference where that matters"
    SMALL_TANH = "with tanh, on numbers so small that tanh changes nothing"


class KernelFault(NamedTuple):
    sentence: str
    remedy: Remedy


def _in_comparison(op: Op) -> str | None:
    grids = {value.type.quantization for value in op.inputs}
    if op.inputs[0].dtype == "i16" and op.kind not in ("equal", "not_equal"):
        return "compares int16 codes as they are, although their scales differ" if len(grids) > 1 else None
    has_large_scale = any(grid and grid.scales[0] >= 1 for grid in grids)
    return "gives wrong answers for a scale of 1 or more" if has_large_scale else None


def _in_every_element(op: Op) -> str | None:
    if Trait.COMPARES in ROWS[op.kind].traits:
        return _in_comparison(op)
    data = op.inputs if op.kind == "concatenation" else op.inputs[:1]
    if all(value.type.quantization == op.output.type.quantization for value in data):
        return None
    return {
        ("concatenation", "i8"): "refuses int8 codes whose scales differ",
        ("concatenation", "i16"): "joins int16 codes as they are, although their scales differ",
        ("resize_bilinear", "ui8"): "ignores that the result has another scale",
    }.get((op.kind, op.output.dtype))


def _in_some_elements(op: Op) -> str | None:
    if op.kind == "div" and op.output.dtype != "i16":
        return "gives any code at all for a quotient that is far below half a code"
    if (layer := weighted_layer(op)) and (layer.largest_sums >= layer.wraps_from).any():
        return "wraps a sum that passes 32 bits, as this layer's can"
    return None


def gives_garbage(op: Op) -> bool:
    """Whether LiteRT's kernel reads past the end of a list, so that no two runs of it agree."""
    if op.kind != "depthwise_conv_2d" or not stored_weights(op):
        return False
    grid = op.inputs[1].type.quantization
    return grid is not None and len(grid.scales) < op.inputs[1].shape[-1]


def kernel_fault(op: Op) -> KernelFault | None:
    """For a `tfl` op that has a row."""

    def fault(what: str, remedy: Remedy) -> KernelFault:
        return KernelFault(f"LiteRT's reference kernel for {op.kind} {what}", remedy)

    if op.kind == "local_response_normalization":
        return fault("leaves the last channel out of each window", Remedy.OPTIMIZED)
    if op.kind == "unidirectional_sequence_lstm" and op.attrs.get("fused_activation_function") == "NONE":
        return fault("leaves the cell out of the output when there is no activation", Remedy.SMALL_TANH)
    if gives_garbage(op):
        return fault("reads a scale for each channel, although this weight has only one", Remedy.FLOATS)
    if not is_quantized(op) or stored_weights(op):
        return None
    if what := _in_every_element(op):
        return fault(what, Remedy.FLOATS)
    what = _in_some_elements(op)
    return fault(what, Remedy.FLOATS_WHERE_WRONG) if what else None
