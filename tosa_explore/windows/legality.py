"""Asks the verifier whether one axis is legal TOSA, and the legalizer how it would repair it."""

from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import lru_cache

from .. import verifier
from ..dialects import ROWS, Window, window_of
from ..dialects.windows import POOLS, Kind, WindowForm
from ..frontends import Model
from ..geometry import Axis
from ..ir import Graph, Op, Type, Value
from ..legalizer import legalize
from ..legalizer.builder import zero
from ..verifier import Constraint

_NAMES = {row.window: name for name, row in ROWS.items() if row.window and name.startswith("tosa.")}


def window_op(
    kind: Kind, x: Value, rows: Axis, columns: Axis, nan_mode: str = "IGNORE", zero_point: Value | None = None
) -> Op:
    """The TOSA op that states a 2-D window as it stands, legal or not. A convolution gets one filter."""
    window = Window(kind, (rows, columns))
    operands, attrs = [x], dict[str, object](window.tosa_attrs())
    if kind not in POOLS:
        shape = (rows.kernel, columns.kernel, 1, 1) if kind == "depthwise" else (1, rows.kernel, columns.kernel, 1)
        operands += [Value(Type(shape, x.dtype)), zero(x.dtype)]
    if kind == "max":
        attrs["nan_mode"] = nan_mode
    else:
        operands += [zero_point or zero(x.dtype)] * 2
        attrs["acc_type"] = "i32" if x.dtype == "i8" else "f32"
    result = Value(Type((x.shape[0], *(max(size, 1) for size in window.out), x.shape[-1]), x.dtype))
    return Op(_NAMES[WindowForm(kind, 2)], tuple(operands), (result,), attrs)


class Repair(Flag):
    NONE = 0
    PAD_OP = auto()
    SHORTER_PAD = auto()
    SLICE = auto()


@dataclass(frozen=True)
class Legality:
    broken: tuple[Constraint, ...]
    repaired: Axis | None
    """The axis of the legal op that replaces it. None if it is legal, or cannot be repaired."""
    explanation: str
    """The repair's steps, or why there is none."""
    repairs: Repair = Repair.NONE


@lru_cache(4096)
def legality(kind: Kind, axis: Axis, name: str) -> Legality:
    if axis.dilation > 1 and kind in (*POOLS, "transposed"):  # TOSA has no dilation here, so it sees the whole span
        axis = replace(axis, kernel=axis.span, dilation=1)
    x = Value(Type((1, 1, axis.out if kind == "transposed" else axis.size, 1), "f32"))
    op = window_op(kind, x, Axis(1, 1), axis)
    broken = [each for each in verifier.constraints(op) if not each.holds]
    if not broken:
        return Legality((), None, "")
    broken = [replace(each, text=each.text.replace("width", name)) for each in broken]
    result = legalize(Model("", Graph(tuple(value for value in op.inputs if value.data is None), (op,), op.outputs)))
    if not result.ok:
        return Legality(tuple(broken), None, result.blockers[0].repair or "No rewrite can make this legal.")
    [repaired] = (window_of(each).axes[1] for each in result.graph.ops if each.name == op.name)
    kinds = {each.kind for each in result.graph.ops}
    repairs = Repair.SLICE if "slice" in kinds else Repair.NONE
    if "pad" in kinds:
        repairs |= Repair.PAD_OP
    elif kind != "transposed" and repaired.after < axis.after:
        repairs |= Repair.SHORTER_PAD
    explanation = " ".join(step.explanation for step in result.steps).replace("width", name)
    return Legality(tuple(broken), repaired, explanation, repairs)
