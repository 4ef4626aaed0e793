"""Asks the verifier whether one axis is legal TOSA, and the legalizer how it would repair it."""

from dataclasses import dataclass, replace
from functools import lru_cache

from .. import verifier
from ..frontends import Model
from ..geometry import Axis
from ..ir import Graph, Op, Type, Value, Window, window_of
from ..ir.windows import KINDS, POOLS, Kind
from ..legalizer import legalize
from ..legalizer.builder import zero
from ..verifier import Constraint

_NAMES = {kind: name for name, kind in KINDS.items() if name.startswith("tosa.") and name != "tosa.conv3d"}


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
    return Op(_NAMES[kind], tuple(operands), (result,), attrs)


@dataclass(frozen=True)
class Legality:
    broken: tuple[Constraint, ...]
    repaired: Axis | None
    """The axis of the legal op that replaces it. None if it is legal, or cannot be repaired."""
    explanation: str
    """The repair's steps, or why there is none."""
    repairs: tuple[str, ...]
    """Which of "pad op", "shorter pad" and "slice" it takes."""


@lru_cache(4096)
def legality(kind: Kind, axis: Axis, name: str) -> Legality:
    if axis.dilation > 1 and kind in (*POOLS, "transposed"):  # TOSA has no dilation here, so it sees the whole span
        axis = replace(axis, kernel=axis.span, dilation=1)
    x = Value(Type((1, 1, axis.out if kind == "transposed" else axis.size, 1), "f32"))
    op = window_op(kind, x, Axis(1, 1), axis)
    broken = [each for each in verifier.constraints(op) if not each.holds]
    if not broken:
        return Legality((), None, "", ())
    broken = [replace(each, text=each.text.replace("width", name)) for each in broken]
    trace = legalize(Model("", Graph(tuple(value for value in op.inputs if value.data is None), (op,), op.outputs)))
    if not trace.ok:
        return Legality(tuple(broken), None, trace.blockers[0].repair or "No rewrite can make this legal.", ())
    [repaired] = (window_of(each).axes[1] for each in trace.graph.ops if each.name == op.name)
    kinds = {each.kind for each in trace.graph.ops}
    done = {"pad op": "pad" in kinds, "slice": "slice" in kinds}
    done["shorter pad"] = kind != "transposed" and not done["pad op"] and repaired.after < axis.after
    explanation = " ".join(step.explanation for step in trace.steps).replace("width", name)
    return Legality(tuple(broken), repaired, explanation, tuple(sorted(label for label in done if done[label])))
