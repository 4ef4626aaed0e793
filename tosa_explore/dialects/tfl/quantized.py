"""Which ops work on quantized integers, and for which of those TOSA cannot give TFLite's very bits."""

from ...ir import Op

APPROXIMATED = {
    "div": ("i8", "ui8", "i16"),
    "l2_normalization": ("i8", "ui8"),
    "log_softmax": ("i8", "ui8"),
    "resize_bilinear": ("ui8", "i16"),
}


def is_quantized(op: Op) -> bool:
    return any(value.type.quantization for value in (*op.inputs, *op.outputs))


def is_approximated(op: Op) -> bool:
    """Whether its TOSA rounds in another way, and so can be one code away from TFLite's."""
    return op.dialect == "tfl" and is_quantized(op) and op.output.dtype in APPROXIMATED.get(op.kind, ())
