"""The element types that each op takes, and the profile or extension that provides each combination."""

from collections.abc import Iterator
from functools import cache

from ..ir import Op

Needs = tuple[str, ...]
"""Profiles and extensions, all of which are needed. "any" is met by either profile."""

_USUAL = {
    "i1": "any",
    "i4": "int4",
    "i8": "pro_int",
    "i16": "pro_int",
    "i32": "pro_int",
    "i48": "int16",
    "f16": "pro_fp",
    "f32": "pro_fp",
    "bf16": "bf16",
    "f8E4M3FN": "fp8e4m3",
    "f8E5M2": "fp8e5m2",
}
_GROUPS = {"FLOAT": "f16 f32 bf16", "FP8": "f8E4M3FN f8E5M2", "INT": "i8 i16 i32"}

# A row reads "operands -> result [accumulator] : the types that T stands for". `@` overrides a type's usual profile.
# S is a shape operand. For `concat`, one T stands for the whole list.
_CONVOLUTION = [
    "T T i32 T T -> i32 i32 : i8",
    "i8 T i32 i8 T -> i32 i32 : i4",
    "i16 i8 T i16 i8 -> T T : i48",
    "T T T T T -> T T : f16",
    "T T T T T -> T f32 : FLOAT",
    "T T f16 T T -> f16 f16 : FP8",
]
_SPIRV_CONVOLUTION = [_CONVOLUTION[0], "T i8 i64 T i8 -> i64 i48 : i16", *_CONVOLUTION[3:]]
_MOVED = "i1 INT FLOAT FP8"
_ROWS = {
    "conv2d conv3d depthwise_conv2d transpose_conv2d": _CONVOLUTION,
    "avg_pool2d": ["T T T -> T i32 : i8 i16@int16", "T T T -> T f16 : f16 FP8", "T T T -> T f32 : FLOAT"],
    "max_pool2d": ["T -> T : i8 i16@int16 FLOAT FP8"],
    "argmax": ["T -> i32 : i8 i16@int16 FLOAT FP8"],
    "matmul": [
        "T T T T -> i32 : i8",
        "T T T T -> i48 : i16@int16",
        "T T T T -> f32 : FLOAT",
        "T T T T -> f16 : f16 FP8",
    ],
    "clamp": ["T -> T : i8 i16@int16 FLOAT"],
    "ceil cos erf exp floor log reciprocal rsqrt sigmoid sin tanh": ["T -> T : FLOAT"],
    "abs": ["T -> T : i32 FLOAT"],
    "negate": ["T T T -> T : INT FLOAT"],
    "clz": ["T -> T : i32"],
    "bitwise_not": ["T -> T : INT"],
    "logical_not reduce_all reduce_any": ["T -> T : i1"],
    "add sub": ["T T -> T : i32@any FLOAT"],
    "maximum minimum": ["T T -> T : i32 FLOAT"],
    "mul": ["T T i8 -> i32 : i8 i16 i32@any", "T T i8 -> T : FLOAT"],
    "pow": ["T T -> T : FLOAT"],
    "intdiv": ["T T -> T : i32@any"],
    "arithmetic_right_shift bitwise_and bitwise_or bitwise_xor": ["T T -> T : INT"],
    "logical_left_shift logical_right_shift": ["T T -> T : i8@any i16@any i32@any"],
    "logical_and logical_or logical_xor": ["T T -> T : i1"],
    "equal greater greater_equal": ["T T -> i1 : i32 FLOAT"],
    "select": ["i1 T T -> T : i1 INT FLOAT"],
    "table": ["T T -> T : i8", "T T -> i32 : i16@int16"],
    "reduce_max reduce_min": ["T -> T : INT FLOAT"],
    "reduce_product": ["T -> T : FLOAT"],
    "reduce_sum": ["T -> T : i32 FLOAT"],
    "concat": ["T -> T : i1 i8 i32 FLOAT FP8"],  # tosa-opt takes i16 only from version 1.1
    "reverse transpose": [f"T -> T : {_MOVED}"],
    "reshape tile": [f"T S -> T : {_MOVED}"],
    "slice": [f"T S S -> T : {_MOVED}"],
    "pad": [f"T S T -> T : {_MOVED}"],
    "identity": ["T -> T : i1 i8@any i16@any i32@any FLOAT FP8 i4 i48"],
    "const": ["-> T : i1 i8@any i16@any i32@any FLOAT FP8 i4 i48"],
    "gather": ["T i32 -> T : INT FLOAT FP8"],
    "scatter": ["T i32 T -> T : INT FLOAT FP8"],
    "resize": ["T S S S -> T : i8 i16@int16 FLOAT", "T S S S -> i32 : i8", "T S S S -> i48 : i16@int16"],
    "cast": [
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
    ],
    "rescale": [f"T {scale} i8 T {out} -> {out} : INT i48" for scale in ("i16", "i32") for out in ("i8", "i16", "i32")],
}
_TABLE = {kind: rows for kinds, rows in _ROWS.items() for kind in kinds.split()}

Signature = tuple[tuple[str, ...], str, str | None]
"""Operand types, result type and accumulator type."""


def _expand(row: str) -> Iterator[tuple[Signature, Needs]]:
    pattern, choices = row.split(" : ")
    for choice in " ".join(_GROUPS.get(word, word) for word in choices.split()).split():
        dtype, _, needs = choice.partition("@")
        operands, results = (
            [{"T": dtype, "S": "index"}.get(w, w) for w in side.split()] for side in pattern.split("->")
        )
        signature = (tuple(operands), results[0], results[1] if results[1:] else None)
        yield signature, tuple((needs or _USUAL[dtype]).split("+"))


@cache
def signatures(kind: str, spirv: bool = False) -> dict[Signature, Needs]:
    """Empty for an op that TOSA 1.0 does not have, or that is not checked."""
    rows = _SPIRV_CONVOLUTION if spirv and _TABLE.get(kind) is _CONVOLUTION else _TABLE.get(kind, ())
    return {signature: needs for row in rows for signature, needs in _expand(row)}


def signature_of(op: Op) -> Signature:
    """MLIR marks a rescale's unsigned side in its type as well. TOSA itself has only signless integers."""
    *operands, result = (
        v.dtype.removeprefix("u") if op.kind == "rescale" else v.dtype for v in (*op.inputs, op.output)
    )
    accumulator = op.attrs.get("acc_type") if op.kind.endswith(("2d", "3d")) and op.kind != "max_pool2d" else None
    return tuple(dict.fromkeys(operands) if op.kind == "concat" else operands), result, accumulator and str(accumulator)


def constant_operands(op: Op) -> range:
    """The operands that are parameters and not data: shapes, zero points, shifts, tables and the like."""
    if op.kind in ("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"):
        return range(3, 5)
    if op.kind in ("matmul", "mul"):
        return range(2, len(op.inputs))
    with_one = ("avg_pool2d", "negate", "table", "pad", "reshape", "slice", "tile", "resize", "rescale")
    return range(1, len(op.inputs) if op.kind in with_one else 1)
