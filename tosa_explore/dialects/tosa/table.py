"""One row for each op of TOSA 1.0, in alphabetical order."""

from functools import partial
from typing import Any

from .. import ranges, sums
from ..rows import Error, LastBit, Reads, Trait, magnified_unless_float
from ..windows import WindowForm
from . import control_flow, shapes, upgrades
from .row import ControlRow, Operand, ShapeRule, TosaRow, UncheckedRow
from .upgrades import Upgrade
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
_control = partial(ControlRow, False, Error.UNKNOWN, LastBit.MAGNIFIED, ranges.anything)


def _unary(error: Error, last_bit: LastBit, types: str) -> TosaRow:
    return _row(
        error,
        last_bit,
        ranges.anything,
        Trait.ELEMENTWISE,
        reads=Reads.SAME_PLACE,
        operands=(DATA,),
        types=[types],
        shapes=shapes.same,
    )


def _binary(
    error: Error,
    last_bit: LastBit,
    types: str,
    traits: Trait = Trait.NONE,
    shape_rule: ShapeRule = shapes.broadcast,
    **more: Any,
) -> TosaRow:
    facts = (error, last_bit, ranges.anything, traits | Trait.ELEMENTWISE)
    return _row(*facts, reads=Reads.SAME_PLACE, operands=(DATA, DATA), types=[types], shapes=shape_rule, **more)


def _shift(types: str, **more: Any) -> TosaRow:
    return _binary(Error.EXACT, LastBit.PASSED_ON, types, shape_rule=shapes.shift, **more)


def _on_a_variable(operands: tuple[Operand, ...], pattern: str, pure: bool = False) -> TosaRow:
    facts = (pure, Error.UNKNOWN, LastBit.MAGNIFIED, ranges.anything, Trait.STATE)
    types = [f"{pattern} : i8 f16 f32"]
    return TosaRow(
        *facts, operands=operands, types=types, shapes=shapes.declared, attributes=("name",), extension="variable"
    )


def _reduction(error: Error, types: str, attributes: tuple[str, ...] = ("axis",), **more: Any) -> TosaRow:
    facts = (error, LastBit.PASSED_ON, ranges.anything, Trait.ALONG_AN_AXIS)
    more |= {"reads": Reads.REDUCED_AXES}
    return _row(*facts, operands=(DATA,), types=[types], shapes=shapes.reduce, attributes=attributes, **more)


def _moving(
    operands: tuple[Operand, ...], types: str, shape_rule: ShapeRule, traits: Trait = Trait.NONE, **more: Any
) -> TosaRow:
    traits |= Trait.MOVES | Trait.SATURATES | Trait.WRAPS
    facts = (Error.SELECTED, LastBit.PASSED_ON, ranges.among_operands, traits)
    return _row(*facts, operands=operands, types=[types], shapes=shape_rule, **more)


def _window(form: WindowForm, error: Error, last_bit: LastBit, **more: Any) -> TosaRow:
    terms = partial(sums.of_window, form) if error is Error.SUM else None
    return _row(error, last_bit, ranges.anything, window=form, terms=terms, shapes=partial(window_shapes, form), **more)


def _convolution(
    form: WindowForm,
    placement: tuple[str, ...] = ("pad", "dilation"),
    upgrade: Upgrade = upgrades.convolution,
    **more: Any,
) -> TosaRow:
    return _window(
        form,
        Error.SUM,
        LastBit.BLURRED,
        operands=(DATA, DATA, DATA, ZERO_POINT, ZERO_POINT),
        types=_CONVOLUTIONS,
        newer_types=[] if form.kind == "depthwise" else ["T T f16 T T -> f16 in f32 : FP8"],
        spirv_types=_SPIRV_CONVOLUTIONS,
        attributes=("acc_type", "stride", *placement, "local_bound"),
        upgrade=upgrade,
        bias_operand=2,
        **more,
    )


ROWS: dict[str, TosaRow | ControlRow | UncheckedRow] = {
    "abs": _unary(Error.EXACT, LastBit.PASSED_ON, "T -> T : i32 FLOAT"),
    "add": _binary(Error.ONE_ROUNDING, LastBit.PASSED_ON, "T T -> T : i32@any FLOAT"),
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
    "bitwise_and": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : INT"),
    "bitwise_not": _unary(Error.EXACT, LastBit.PASSED_ON, "T -> T : INT"),
    "bitwise_or": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : INT"),
    "bitwise_xor": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : INT"),
    "cast": _row(
        Error.EXACT,
        magnified_unless_float,
        ranges.rounded,
        Trait.ELEMENTWISE | Trait.CASTS,
        operands=(DATA,),
        types=_CASTS,
        newer_types=["i1 -> T : f32", "T -> i1 : f32"],
        shapes=shapes.same,
        reads=Reads.SAME_PLACE,
    ),
    "ceil": _unary(Error.EXACT, LastBit.MAGNIFIED, "T -> T : FLOAT"),
    "clamp": _row(
        Error.EXACT,
        LastBit.PASSED_ON,
        ranges.anything,
        Trait.ELEMENTWISE,
        operands=(DATA,),
        types=["T -> T : i8 i16@int16 FLOAT"],
        shapes=shapes.clamp,
        attributes=("nan_mode", "min_val", "max_val"),
        typed_like_data=("min_val", "max_val"),
        upgrade=upgrades.clamp,
        formerly={"reluN": upgrades.relu_n},
        reads=Reads.SAME_PLACE,
    ),
    "clz": _unary(Error.EXACT, LastBit.PASSED_ON, "T -> T : i32"),
    "concat": _moving(
        (LIST,),
        "T -> T : i1 i8 i32 FLOAT FP8",
        shapes.concat,
        Trait.ALONG_AN_AXIS,
        attributes=("axis",),
        disputed_types=["T -> T : i16@int16"],
    ),
    "cond_if": _control(Trait.BRANCH, shapes=control_flow.cond_if),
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
    "conv2d": _convolution(WindowForm("conv", 2), formerly={"fully_connected": upgrades.fully_connected}),
    "conv3d": _convolution(WindowForm("conv", 3)),
    "cos": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "custom": UncheckedRow(
        False,
        Error.UNKNOWN,
        LastBit.PASSED_ON,
        ranges.anything,
        attributes=("operator_name", "domain_name", "implementation_attrs"),
        upgrade=upgrades.custom,
    ),
    "depthwise_conv2d": _convolution(WindowForm("depthwise", 2)),
    "equal": _binary(Error.EXACT, LastBit.MAGNIFIED, "T T -> i1 : i32 FLOAT", traits=Trait.COMPARES),
    "erf": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "exp": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "fft2d": _row(
        Error.FOURIER,
        LastBit.BLURRED,
        ranges.anything,
        operands=(DATA, DATA),
        types=["T T -> T T : f32@fft"],
        shapes=shapes.fft2d,
        attributes=("inverse", "local_bound"),
    ),
    "floor": _unary(Error.EXACT, LastBit.MAGNIFIED, "T -> T : FLOAT"),
    "gather": _moving((DATA, DATA), "T i32 -> T : INT FLOAT FP8", shapes.gather, newer_types=["T i32 -> T : i1"]),
    "greater": _binary(Error.EXACT, LastBit.MAGNIFIED, "T T -> i1 : i32 FLOAT", traits=Trait.COMPARES),
    "greater_equal": _binary(Error.EXACT, LastBit.MAGNIFIED, "T T -> i1 : i32 FLOAT", traits=Trait.COMPARES),
    "identity": _moving(
        (DATA,), "T -> T : i1 i8@any i16@any i32@any FLOAT FP8 i4 i48", shapes.same, Trait.ELEMENTWISE | Trait.IDENTITY
    ),
    "intdiv": _binary(
        Error.EXACT,
        LastBit.PASSED_ON,
        "T T -> T : i32@any",
        shape_rule=shapes.intdiv,
        formerly={"div": upgrades.renamed, "int_div": upgrades.renamed},
    ),
    "log": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "logical_and": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : i1"),
    "logical_left_shift": _shift("T T -> T : i8@any i16@any i32@any"),
    "logical_not": _unary(Error.EXACT, LastBit.PASSED_ON, "T -> T : i1"),
    "logical_or": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : i1"),
    "logical_right_shift": _shift("T T -> T : i8@any i16@any i32@any"),
    "logical_xor": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : i1"),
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
    "maximum": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : i32 FLOAT", attributes=("nan_mode",)),
    "minimum": _binary(Error.EXACT, LastBit.PASSED_ON, "T T -> T : i32 FLOAT", attributes=("nan_mode",)),
    "mul": _row(
        Error.ONE_ROUNDING,
        LastBit.PASSED_ON,
        ranges.anything,
        Trait.ELEMENTWISE,
        operands=(DATA, DATA, SHIFT),
        types=["T T i8 -> i32 : i8 i16 i32@any", "T T i8 -> T : FLOAT"],
        shapes=shapes.mul,
        upgrade=upgrades.mul,
    ),
    "negate": _row(
        Error.EXACT,
        LastBit.PASSED_ON,
        ranges.anything,
        Trait.ELEMENTWISE,
        operands=(DATA, ZERO_POINT, ZERO_POINT),
        types=["T T T -> T : INT FLOAT"],
        shapes=shapes.negate,
        upgrade=upgrades.unary,
        reads=Reads.SAME_PLACE_OF_FIRST,
    ),
    "pad": _moving((DATA, SHAPE, PARAMETER), "T S T -> T : i1 INT FLOAT FP8", shapes.pad, upgrade=upgrades.pad),
    "pow": _binary(Error.FUNCTION, LastBit.PASSED_ON, "T T -> T : FLOAT"),
    "reciprocal": _unary(Error.QUOTIENT, LastBit.BLURRED, "T -> T : FLOAT"),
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
    "rsqrt": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "scatter": _row(
        Error.SELECTED,
        LastBit.PASSED_ON,
        ranges.anything,
        operands=(DATA, DATA, DATA),
        types=["T i32 T -> T : INT FLOAT FP8"],
        newer_types=["T i32 T -> T : i1"],
        shapes=shapes.scatter,
    ),
    "select": _row(
        Error.SELECTED,
        LastBit.PASSED_ON,
        ranges.anything,
        Trait.ELEMENTWISE,
        operands=(DATA, DATA, DATA),
        types=["i1 T T -> T : i1 INT FLOAT"],
        shapes=shapes.broadcast,
        main_operand=1,
        reads=Reads.SAME_PLACE,
    ),
    "sigmoid": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "sin": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "slice": _moving(
        (DATA, SHAPE, RESULT_SHAPE), "T S S -> T : i1 INT FLOAT FP8", shapes.slice_, upgrade=upgrades.slice_
    ),
    "sub": _binary(Error.ONE_ROUNDING, LastBit.PASSED_ON, "T T -> T : i32@any FLOAT"),
    "table": _row(
        Error.EXACT,
        LastBit.PASSED_ON,
        ranges.anything,
        Trait.ELEMENTWISE,
        operands=(DATA, PARAMETER),
        types=["T T -> T : i8", "T T -> i32 : i16@int16"],
        shapes=shapes.table,
        reads=Reads.SAME_PLACE_OF_FIRST,
    ),
    "tanh": _unary(Error.FUNCTION, LastBit.BLURRED, "T -> T : FLOAT"),
    "tile": _moving((DATA, SHAPE), "T S -> T : i1 INT FLOAT FP8", shapes.tile, upgrade=upgrades.tile),
    "transpose": _moving(
        (DATA,),
        "T -> T : i1 INT FLOAT FP8",
        shapes.transpose,
        Trait.INVERTIBLE,
        attributes=("perms",),
        upgrade=upgrades.transpose,
    ),
    "transpose_conv2d": _convolution(WindowForm("transposed", 2), ("out_pad",), upgrades.transposed_convolution),
    # A declaration's one result stands for the variable. Nothing reads it, so a conversion drops the declaration.
    "variable": _on_a_variable((), "-> T", pure=True),
    "variable_read": _on_a_variable((), "-> T"),
    "variable_write": _on_a_variable((DATA,), "T ->"),
    "while_loop": _control(Trait.LOOP, shapes=control_flow.while_loop),
}
