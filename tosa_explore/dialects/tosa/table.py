"""One row for each op of TOSA 1.0, in alphabetical order."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...ir import Op
from .. import ranges, sums
from ..rows import Error, LastBit, Reads, Trait, magnified_unless_float
from ..windows import Kind, WindowForm
from . import shapes, upgrades
from .row import ControlRow, Operand, ShapeRule, TosaRow, UncheckedRow
from .window_shapes import window_shapes

DATA, LIST, SHAPE, RESULT_SHAPE = Operand.DATA, Operand.LIST, Operand.SHAPE, Operand.RESULT_SHAPE
ZERO_POINT, SHIFT, PARAMETER = Operand.ZERO_POINT, Operand.SHIFT, Operand.PARAMETER

_FLOAT_CONVOLUTIONS = ["T T T T T -> T in T : f16", "T T T T T -> T in f32 : FLOAT", "T T f16 T T -> f16 in f16 : FP8"]
_CONVOLUTIONS = [
    "T T i32 T T -> i32 in i32 : i8",
    "i8 T i32 i8 T -> i32 in i32 : i4",
    "i16 i8 T i16 i8 -> T in T : i48",
    *_FLOAT_CONVOLUTIONS,
]
_SPIRV_CONVOLUTIONS = ["T T i32 T T -> i32 in i32 : i8", "T i8 i64 T i8 -> i64 in i48 : i16", *_FLOAT_CONVOLUTIONS]
_CASTS = [
    "i1 -> T : INT",
    "T -> i1 : INT",
    "i8 -> T : i16 i32 FLOAT",
    "i16 -> T : i8 i32 FLOAT",
    "i32 -> T : i8 i16 FLOAT",
    "T -> i8 : FLOAT",
    "T -> i16 : FLOAT",
    "T -> i32 : FLOAT",
    "T -> f32 : f16 bf16 FP8",
    "f32 -> T : f16 bf16 FP8",
    "T -> f16 : FP8",
    "f16 -> T : FP8",
    "T -> bf16 : f8E4M3FN@fp8e4m3+bf16 f8E5M2@fp8e5m2+bf16",
    "bf16 -> T : f8E4M3FN@fp8e4m3+bf16 f8E5M2@fp8e5m2+bf16",
]
_RESCALES = [f"T {scale} i8 T {out} -> {out} : INT i48" for scale in ("i16", "i32") for out in ("i8", "i16", "i32")]

_row = partial(TosaRow, True)
_control = partial(ControlRow, False, Error.UNKNOWN, LastBit.MAGNIFIED, ranges.anything, extension="controlflow")


def _elementwise(
    error: Error,
    last_bit: LastBit | Callable[[Op], LastBit],
    arity: int,
    *types: str,
    parameters: tuple[Operand, ...] = (),
    traits: Trait = Trait.NONE,
    **more: Any,
) -> TosaRow:
    """For an op with `arity` data operands that are broadcast, and then these parameters."""
    shape_rule = shapes.same if arity == 1 else shapes.broadcast
    usual: dict[str, Any] = {"values": ranges.anything, "shapes": shape_rule, "reads": Reads.SAME_PLACE}
    operands = (DATA,) * arity + parameters
    return _row(error, last_bit, traits=traits | Trait.ELEMENTWISE, operands=operands, types=types, **usual | more)


_exact = partial(_elementwise, Error.EXACT, LastBit.PASSED_ON)
_shift = partial(_exact, 2, shapes=shapes.shift)


def _on_a_variable(operands: tuple[Operand, ...], pattern: str, pure: bool = False) -> TosaRow:
    facts = (pure, Error.UNKNOWN, LastBit.MAGNIFIED, ranges.anything, Trait.STATE)
    types = [f"{pattern} : i8 f16 f32"]
    return TosaRow(
        *facts, operands=operands, types=types, shapes=shapes.declared, attributes=("name",), extension="variable"
    )


def _reduction(error: Error, types: str, attributes: tuple[str, ...] = ("axis",), **more: Any) -> TosaRow:
    return _row(
        error,
        LastBit.PASSED_ON,
        ranges.anything,
        Trait.ALONG_AN_AXIS,
        reads=Reads.REDUCED_AXES,
        operands=(DATA,),
        types=[types],
        shapes=shapes.reduce,
        attributes=attributes,
        **more,
    )


def _moving(
    operands: tuple[Operand, ...], types: str, shape_rule: ShapeRule, traits: Trait = Trait.NONE, **more: Any
) -> TosaRow:
    traits |= Trait.MOVES | Trait.SATURATES | Trait.WRAPS
    return _row(
        Error.SELECTED,
        LastBit.PASSED_ON,
        ranges.among_operands,
        traits,
        operands=operands,
        types=[types],
        shapes=shape_rule,
        **more,
    )


def _window(form: WindowForm, error: Error, last_bit: LastBit, **more: Any) -> TosaRow:
    terms = partial(sums.of_window, form) if error is Error.SUM else None
    return _row(error, last_bit, ranges.anything, window=form, terms=terms, shapes=partial(window_shapes, form), **more)


def _convolution(kind: Kind, rank: int, **more: Any) -> TosaRow:
    placement = ("out_pad",) if kind == "transposed" else ("pad", "dilation")
    return _window(
        WindowForm(kind, rank),
        Error.SUM,
        LastBit.BLURRED,
        operands=(DATA, DATA, DATA, ZERO_POINT, ZERO_POINT),
        bias_operand=2,
        types=_CONVOLUTIONS,
        newer_types=[] if kind == "depthwise" else ["T T f16 T T -> f16 in f32 : FP8"],
        spirv_types=_SPIRV_CONVOLUTIONS,
        attributes=("acc_type", "stride", *placement, "local_bound"),
        upgrade=upgrades.transposed_convolution if kind == "transposed" else upgrades.convolution,
        **more,
    )


# Rows that several ops share.
_ADD_OR_SUB = _elementwise(Error.ONE_ROUNDING, LastBit.PASSED_ON, 2, "T T -> T : i32@any FLOAT")
_COMPARISON = _elementwise(Error.EXACT, LastBit.MAGNIFIED, 2, "T T -> i1 : i32 FLOAT", traits=Trait.COMPARES)
_FUNCTION = _elementwise(Error.FUNCTION, LastBit.BLURRED, 1, "T -> T : FLOAT")
_MAX_OR_MIN = _exact(2, "T T -> T : i32 FLOAT", attributes=("nan_mode",))
_ROUNDING = _elementwise(Error.EXACT, LastBit.MAGNIFIED, 1, "T -> T : FLOAT")

ROWS: dict[str, TosaRow | ControlRow | UncheckedRow] = {
    "abs": _exact(1, "T -> T : i32 FLOAT"),
    "add": _ADD_OR_SUB,
    "argmax": _row(
        Error.EXACT,
        LastBit.MAGNIFIED,
        ranges.position,
        operands=(DATA,),
        types=["T -> i32 : i8 i16@int16 FLOAT FP8"],
        shapes=shapes.argmax,
        attributes=("axis", "nan_mode"),
        reads=Reads.REDUCED_AXES,
    ),
    "arithmetic_right_shift": _shift("T T -> T : INT", attributes=("round",)),
    "avg_pool2d": _window(
        WindowForm("avg", 2),
        Error.SUM,
        LastBit.PASSED_ON,
        operands=(DATA, ZERO_POINT, ZERO_POINT),
        types=["T T T -> T in i32 : i8 i16@int16", "T T T -> T in f16 : f16 FP8", "T T T -> T in f32 : FLOAT"],
        attributes=("acc_type", "stride", "pad", "kernel"),
        upgrade=upgrades.average,
    ),
    "bitwise_and": _exact(2, "T T -> T : INT"),
    "bitwise_not": _exact(1, "T -> T : INT"),
    "bitwise_or": _exact(2, "T T -> T : INT"),
    "bitwise_xor": _exact(2, "T T -> T : INT"),
    "cast": _elementwise(
        Error.EXACT,
        magnified_unless_float,
        1,
        *_CASTS,
        traits=Trait.CASTS,
        values=ranges.rounded,
        newer_types=["i1 -> T : f32", "T -> i1 : f32"],
    ),
    "ceil": _ROUNDING,
    "clamp": _exact(
        1,
        "T -> T : i8 i16@int16 FLOAT",
        shapes=shapes.clamp,
        attributes=("nan_mode", "min_val", "max_val"),
        typed_like_data=("min_val", "max_val"),
        upgrade=upgrades.clamp,
        formerly={"reluN": upgrades.relu_n},
    ),
    "clz": _exact(1, "T -> T : i32"),
    "concat": _moving(
        (LIST,),
        "T -> T : i1 i8 i32 FLOAT FP8",
        shapes.concat,
        Trait.ALONG_AN_AXIS,
        attributes=("axis",),
        disputed_types=["T -> T : i16@int16"],
    ),
    "cond_if": _control(Trait.BRANCH, shapes=shapes.cond_if),
    # A constant is a value and no op, unless its contents are elided from the text.
    "const": _row(
        Error.EXACT,
        LastBit.PASSED_ON,
        ranges.anything,
        Trait.CONSTANT,
        operands=(),
        types=["-> T : i1 i8@any i16@any i32@any FLOAT FP8 i4 i48"],
        shapes=shapes.const,
    ),
    "conv2d": _convolution("conv", 2, formerly={"fully_connected": upgrades.fully_connected}),
    "conv3d": _convolution("conv", 3),
    "cos": _FUNCTION,
    "custom": UncheckedRow(
        False,
        Error.UNKNOWN,
        LastBit.PASSED_ON,
        ranges.anything,
        attributes=("operator_name", "domain_name", "implementation_attrs"),
        upgrade=upgrades.custom,
    ),
    "depthwise_conv2d": _convolution("depthwise", 2),
    "equal": _COMPARISON,
    "erf": _FUNCTION,
    "exp": _FUNCTION,
    "fft2d": _row(
        Error.FOURIER,
        LastBit.BLURRED,
        ranges.anything,
        operands=(DATA, DATA),
        types=["T T -> T T : f32@fft"],
        shapes=shapes.fft2d,
        attributes=("inverse", "local_bound"),
    ),
    "floor": _ROUNDING,
    "gather": _moving((DATA, DATA), "T i32 -> T : INT FLOAT FP8", shapes.gather, newer_types=["T i32 -> T : i1"]),
    "greater": _COMPARISON,
    "greater_equal": _COMPARISON,
    "identity": _moving(
        (DATA,), "T -> T : i1 i8@any i16@any i32@any FLOAT FP8 i4 i48", shapes.same, Trait.ELEMENTWISE | Trait.IDENTITY
    ),
    "intdiv": _exact(
        2, "T T -> T : i32@any", shapes=shapes.intdiv, formerly={"div": upgrades.renamed, "int_div": upgrades.renamed}
    ),
    "log": _FUNCTION,
    "logical_and": _exact(2, "T T -> T : i1"),
    "logical_left_shift": _shift("T T -> T : i8@any i16@any i32@any"),
    "logical_not": _exact(1, "T -> T : i1"),
    "logical_or": _exact(2, "T T -> T : i1"),
    "logical_right_shift": _shift("T T -> T : i8@any i16@any i32@any"),
    "logical_xor": _exact(2, "T T -> T : i1"),
    "matmul": _row(
        Error.SUM,
        LastBit.BLURRED,
        ranges.anything,
        Trait.MATRIX_PRODUCT,
        operands=(DATA, DATA, ZERO_POINT, ZERO_POINT),
        types=[
            "T T T T -> i32 : i8",
            "T T T T -> i48 : i16@int16",
            "T T T T -> f32 : FLOAT",
            "T T T T -> f16 : f16 FP8",
        ],
        newer_types=[
            "T T T T -> f32 : FP8",
            "f8E4M3FN f8E5M2 f8E4M3FN f8E5M2 -> T : f16 f32",
            "f8E5M2 f8E4M3FN f8E5M2 f8E4M3FN -> T : f16 f32",
        ],
        shapes=shapes.matmul,
        terms=sums.of_matmul,
        upgrade=upgrades.matmul,
        reads=Reads.LAST_AXIS,
    ),
    "max_pool2d": _window(
        WindowForm("max", 2),
        Error.SELECTED,
        LastBit.PASSED_ON,
        operands=(DATA,),
        types=["T -> T : i8 i16@int16 FLOAT FP8"],
        attributes=("nan_mode", "stride", "pad", "kernel"),
        traits=Trait.EITHER_ZERO,
    ),
    "maximum": _MAX_OR_MIN,
    "minimum": _MAX_OR_MIN,
    "mul": _elementwise(
        Error.ONE_ROUNDING,
        LastBit.PASSED_ON,
        2,
        "T T i8 -> i32 : i8 i16 i32@any",
        "T T i8 -> T : FLOAT",
        parameters=(SHIFT,),
        shapes=shapes.mul,
        upgrade=upgrades.mul,
    ),
    "negate": _exact(
        1,
        "T T T -> T : INT FLOAT",
        parameters=(ZERO_POINT, ZERO_POINT),
        shapes=shapes.negate,
        upgrade=upgrades.unary,
        reads=Reads.SAME_PLACE_OF_FIRST,
    ),
    "pad": _moving((DATA, SHAPE, PARAMETER), "T S T -> T : i1 INT FLOAT FP8", shapes.pad, upgrade=upgrades.pad),
    "pow": _elementwise(Error.FUNCTION, LastBit.PASSED_ON, 2, "T T -> T : FLOAT"),
    "reciprocal": _elementwise(Error.QUOTIENT, LastBit.BLURRED, 1, "T -> T : FLOAT"),
    "reduce_all": _reduction(Error.EXACT, "T -> T : i1"),
    "reduce_any": _reduction(Error.EXACT, "T -> T : i1"),
    "reduce_max": _reduction(Error.SELECTED, "T -> T : INT FLOAT", attributes=("axis", "nan_mode")),
    "reduce_min": _reduction(Error.SELECTED, "T -> T : INT FLOAT", attributes=("axis", "nan_mode")),
    "reduce_product": _reduction(Error.PRODUCT, "T -> T : FLOAT", formerly={"reduce_prod": upgrades.renamed}),
    "reduce_sum": _reduction(Error.SUM, "T -> T : i32 FLOAT", terms=sums.of_reduction),
    # An unsigned side's zero point need not be 0, so these are plain parameters.
    "rescale": _row(
        Error.EXACT,
        LastBit.PASSED_ON,
        ranges.anything,
        operands=(DATA, PARAMETER, PARAMETER, PARAMETER, PARAMETER),
        types=_RESCALES,
        shapes=shapes.rescale,
        attributes=("scale32", "rounding_mode", "per_channel", "input_unsigned", "output_unsigned"),
        upgrade=upgrades.rescale,
        reads=Reads.SAME_PLACE_OF_FIRST,
    ),
    "reshape": _moving(
        (DATA, RESULT_SHAPE),
        "T S -> T : i1 INT FLOAT FP8",
        shapes.reshape,
        Trait.INVERTIBLE | Trait.RESHAPES,
        upgrade=upgrades.reshape,
    ),
    "resize": _row(
        Error.FUNCTION,
        LastBit.PASSED_ON,
        ranges.anything,
        operands=(DATA, SHAPE, SHAPE, SHAPE),
        types=["T S S S -> T : i8 i16@int16 FLOAT", "T S S S -> i32 : i8", "T S S S -> i48 : i16@int16"],
        newer_types=["T S S S -> T : FP8"],
        shapes=shapes.resize,
        attributes=("mode",),
        upgrade=upgrades.resize,
        reads=Reads.NEARBY_CELLS,
    ),
    "reverse": _moving((DATA,), "T -> T : i1 INT FLOAT FP8", shapes.reverse, Trait.ALONG_AN_AXIS, attributes=("axis",)),
    "rfft2d": _row(
        Error.FOURIER,
        LastBit.BLURRED,
        ranges.anything,
        operands=(DATA,),
        types=["T -> T T : f32@fft"],
        shapes=shapes.rfft2d,
        attributes=("local_bound",),
    ),
    "rsqrt": _FUNCTION,
    "scatter": _row(
        Error.SELECTED,
        LastBit.PASSED_ON,
        ranges.anything,
        operands=(DATA, DATA, DATA),
        types=["T i32 T -> T : INT FLOAT FP8"],
        newer_types=["T i32 T -> T : i1"],
        shapes=shapes.scatter,
    ),
    "select": _elementwise(Error.SELECTED, LastBit.PASSED_ON, 3, "i1 T T -> T : i1 INT FLOAT", main_operand=1),
    "sigmoid": _FUNCTION,
    "sin": _FUNCTION,
    "slice": _moving(
        (DATA, SHAPE, RESULT_SHAPE), "T S S -> T : i1 INT FLOAT FP8", shapes.slice_, upgrade=upgrades.slice_
    ),
    "sub": _ADD_OR_SUB,
    "table": _exact(
        1,
        "T T -> T : i8",
        "T T -> i32 : i16@int16",
        parameters=(PARAMETER,),
        shapes=shapes.table,
        reads=Reads.SAME_PLACE_OF_FIRST,
    ),
    "tanh": _FUNCTION,
    "tile": _moving((DATA, SHAPE), "T S -> T : i1 INT FLOAT FP8", shapes.tile, upgrade=upgrades.tile),
    "transpose": _moving(
        (DATA,),
        "T -> T : i1 INT FLOAT FP8",
        shapes.transpose,
        Trait.INVERTIBLE,
        attributes=("perms",),
        upgrade=upgrades.transpose,
    ),
    "transpose_conv2d": _convolution("transposed", 2),
    # A declaration's one result stands for the variable. Nothing reads it, so a conversion drops the declaration.
    "variable": _on_a_variable((), "-> T", pure=True),
    "variable_read": _on_a_variable((), "-> T"),
    "variable_write": _on_a_variable((DATA,), "T ->"),
    "while_loop": _control(Trait.LOOP, shapes=shapes.while_loop),
}
