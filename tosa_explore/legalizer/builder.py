"""What a rule uses to look at the graph and to make new ops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .. import verifier
from ..dialects import ROWS, Operand, Trait
from ..dialects.tosa.checks import MAX_LIST
from ..dialects.tosa.row import TosaRow
from ..errors import ConversionError
from ..ir import Diagnostic, Op, Shape, Type, Value, constant, dtypes, stand_in
from ..runtime import execute_op
from .narrowing import Narrowings
from .precision import Precision

_REPAIRED_LATER = ("remainder", "crop-too-deep", "unsigned-type")
FOLDED_FREELY = 1 << 18
"""A constant of up to this many elements is made without asking whether its op would be smaller."""


class Decline(Exception):
    """The op is this rule's business, but it cannot be rewritten. The message says why."""


def broken_codes(op: Op) -> set[str]:
    """What is wrong with a TOSA op that was read from text, limits apart. Rules take their operands' form on trust."""
    if op.dialect != "tosa" or not op.from_text:
        return set()
    codes = {each.code for each in verifier.own_constraints(op) if not each.holds} - {"level"}
    return {"outdated"} if "outdated" in codes else codes


class Surroundings(Protocol):
    precision: Precision
    narrowings: Narrowings

    def producer(self, value: Value) -> Op | None: ...

    def use_count(self, value: Value) -> int: ...
    def users(self, value: Value) -> list[Op]: ...


def ints(value: Value, label: str) -> list[int]:
    """The contents of an operand that TOSA needs to know at compile time."""
    if value.data is None:
        raise Decline(f"Its {label} is computed at run time, and TOSA needs a constant.")
    return [int(item) for item in value.data.ravel()]


def _row(kind: str) -> TosaRow:
    row = ROWS.get(f"tosa.{kind}")
    if not isinstance(row, TosaRow):
        raise Decline(f"TOSA 1.0 has no op named {kind} that a rule can build.")
    return row


def shape_operand(numbers: Sequence[int]) -> Value:
    return constant(list(numbers), "index")


def zero(dtype: str) -> Value:
    return constant([0], dtype)


def _folded(op: Op) -> tuple[Value, ...]:
    """An op's results, or what takes their place if that is known now. The op is then unread, and so is dropped."""
    is_small = op.output.size <= max(FOLDED_FREELY, *(value.size for value in op.inputs))
    if is_small and all(value.data is not None for value in op.inputs):
        try:
            arrays = execute_op(op, [value.data for value in op.inputs])
        except ConversionError as error:
            raise Decline(str(error)) from error
        return tuple(constant(array, value.dtype) for array, value in zip(arrays, op.outputs))
    if op.kind == "select" and (condition := op.inputs[0].data) is not None and condition.size == 1:
        chosen = op.inputs[1] if condition.item() else op.inputs[2]
        if chosen.type == op.output.type:
            return (chosen,)
    return op.outputs


class Builder:
    """Collects the ops of one step. Helpers skip what does nothing, and rearrange constants at once."""

    def __init__(self, root: Op, graph: Surroundings) -> None:
        self.root, self.graph = root, graph
        self.ops: list[Op] = []
        self.looked_at: list[Op] = []
        self.sentences: list[str] = []
        self.notes: list[Diagnostic] = []

    @property
    def must_be_exact(self) -> bool:
        """Whether a floor, a cast or a comparison would notice an error in the last bit of the op's result."""
        return self.root.output in self.graph.precision.exact

    @property
    def may_be_rough(self) -> bool:
        return self.root.output in self.graph.precision.rough

    def say(self, sentence: str) -> None:
        """Explain the step with this op's own numbers."""
        self.sentences.append(sentence)

    def source(self, value: Value, *names: str, sole_user: bool = False) -> Op | None:
        """The op that makes `value`, if it has one of these names."""
        op = self.graph.producer(value)
        if op is None or op.name not in names or (sole_user and self.graph.use_count(value) > 1) or broken_codes(op):
            return None
        self.looked_at.append(op)
        return op

    def is_read(self, value: Value) -> bool:
        return self.graph.use_count(value) > 0

    def like(self, op: Op, inputs: Sequence[Value], shape: Shape, name: str = "", /, **attrs: Any) -> Value:
        """An unchecked variant of an op, on other inputs or with some attributes changed. Later rules check it."""
        result = Value(Type(shape, op.output.dtype))
        self.ops.append(op.derived(name or op.name, inputs, [result], {**op.attrs, **attrs}))
        return result

    def add(self, name: str, inputs: Sequence[Value], result: Type, /, **attrs: Any) -> Value:
        """An unchecked op of any dialect, for later rules to convert."""
        self.ops.append(self.root.derived(name, inputs, [Value(result)], attrs))
        return self.ops[-1].output

    def tf(self, kind: str, *inputs: Value | float, shape: Shape | None = None, dtype: str = "", **attrs: Any) -> Value:
        """A TensorFlow op, for later rules to convert. By default its result is like that of an elementwise op."""
        own = next(each.dtype for each in inputs if isinstance(each, Value))
        operands = [each if isinstance(each, Value) else constant(each, own) for each in inputs]
        if shape is None:
            shape = np.broadcast_shapes(*(each.shape for each in operands))
        return self.add(f"tf.{kind}", operands, Type(shape, dtype or own), **attrs)

    def note(self, code: str, text: str) -> None:
        """Say something that the user must know even if they never look at this step."""
        self.say(text)
        self.notes.append(Diagnostic.at(self.root, code, text, severity="note"))

    def tosa(self, kind: str, *inputs: Value, dtype: str = "", **attrs: Any) -> Value:
        """A TOSA op, whose shape the verifier works out. One that cannot be legal makes the rule decline."""
        [result] = self.tosa_results(kind, *inputs, dtype=dtype, **attrs)
        return result

    def tosa_results(self, kind: str, *inputs: Value, dtype: str = "", **attrs: Any) -> tuple[Value, ...]:
        """The same for an op with any number of results. Their type is `dtype`, or else that of the op's data."""
        row = _row(kind)
        drafts = [Value(Type(None, dtype or inputs[row.main_operand].dtype)) for _ in range(row.result_count)]
        op = self.root.derived(f"tosa.{kind}", inputs, drafts, attrs)
        types, broken = verifier.result_types(op)
        for constraint in broken:
            if constraint.code not in _REPAIRED_LATER:
                raise Decline(constraint.text)
        self.ops.append(replace(op, outputs=tuple(map(Value, types))))
        return self.ops[-1].outputs if broken else _folded(self.ops[-1])

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        shape = tuple(x.size // -math.prod(shape) if size == -1 else size for size in shape)
        if shape == x.shape:
            return x
        if x.data is not None:
            return constant(x.data.reshape(shape), x.dtype)
        return self.tosa("reshape", x, shape_operand(shape))

    def transpose(self, x: Value, perms: Sequence[int]) -> Value:
        if x.data is not None:
            return constant(x.data.transpose(perms), x.dtype)
        return x if list(perms) == sorted(perms) else self.tosa("transpose", x, perms=tuple(perms))

    def slice(self, x: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
        if tuple(sizes) == x.shape:
            return x
        if x.data is not None:
            return constant(x.data[tuple(slice(start, start + size) for start, size in zip(starts, sizes))], x.dtype)
        return self.tosa("slice", x, shape_operand(starts), shape_operand(sizes))

    def slice_axis(self, x: Value, axis: int, start: int, size: int) -> Value:
        starts, sizes = [0] * x.rank, list(x.shape)
        starts[axis], sizes[axis] = start, size
        return self.slice(x, starts, sizes)

    def pad(self, x: Value, pads: Sequence[int], fill: Value | None = None) -> Value:
        """`pads` holds a leading and a trailing number for each axis."""
        fill = self.reshape(fill or zero(x.dtype), [1])
        if not any(pads):
            return x
        if x.data is not None and fill.data is not None:
            return constant(np.pad(x.data, np.reshape(pads, (-1, 2)), constant_values=fill.data[0]), x.dtype)
        return self.tosa("pad", x, shape_operand(pads), fill)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if part.size]
        if len(parts) > 1 and len(arrays := [part.data for part in parts if part.data is not None]) == len(parts):
            return constant(np.concatenate(arrays, axis), parts[0].dtype)
        if len(parts) > 1 and parts[0].dtype == "i16":  # which TOSA 1.0's concat does not take
            return self.cast(self.concat([self.cast(part, "i32") for part in parts], axis), "i16")
        if len(parts) > MAX_LIST:
            parts = [self.concat(parts[start : start + MAX_LIST], axis) for start in range(0, len(parts), MAX_LIST)]
            return self.concat(parts, axis)
        return parts[0] if len(parts) == 1 else self.tosa("concat", *parts, axis=axis)

    def tile(self, x: Value, multiples: Sequence[int]) -> Value:
        return self.tosa("tile", x, shape_operand(multiples)) if set(multiples) - {1} else x

    def cast(self, x: Value, dtype: str) -> Value:
        """TOSA's cast, which rounds floats to the nearest integer."""
        if x.dtype == dtype:
            return x
        if x.data is not None and dtypes.is_float(dtype):
            return constant(x.data, dtype)
        return self.tosa("cast", x, dtype=dtype)

    def widened(self, x: Value) -> Value:
        """A half type as f32, so that a chain of arithmetic on it is rounded only once, by a cast at its end."""
        return self.cast(x, "f32") if x.dtype in dtypes.HALVES else x

    def in_f32(self, compute: Callable[..., Value], *operands: Value) -> Value:
        return self.cast(compute(*map(self.widened, operands)), operands[0].dtype)

    def constant(self, data: ArrayLike, dtype: str) -> Value:
        return constant(data, dtype)

    def zeros(self, shape: Shape, dtype: str) -> Value:
        return constant(stand_in(Value(Type(shape, dtype))), dtype)

    def reverse(self, x: Value, axis: int) -> Value:
        if x.data is not None:
            return constant(np.flip(x.data, axis), x.dtype)
        return self.tosa("reverse", x, axis=axis) if x.shape[axis] > 1 else x

    def interleaved(self, x: Value, axis: int, step: int) -> Value:
        """With `step - 1` zeros between neighbours along an axis."""
        shape, length = x.shape, (x.shape[axis] - 1) * step + 1
        if length == shape[axis]:
            return x
        rows = self.pad(self.reshape(x, (math.prod(shape[: axis + 1]), 1, -1)), (0, 0, 0, step - 1, 0, 0))
        return self.slice_axis(self.reshape(rows, (*shape[:axis], -1, *shape[axis + 1 :])), axis, 0, length)

    def where(self, condition: Value, x: Value | ArrayLike, y: Value | ArrayLike) -> Value:
        return self.apply("select", condition, x, y)

    def apply(self, kind: str, *operands: Value | ArrayLike, **attrs: Any) -> Value:
        """An elementwise op with NumPy's broadcasting. Plain numbers take the type of the other data."""
        values = [each for each in operands if isinstance(each, Value)]
        dtype = values[-1].dtype
        tensors = [each if isinstance(each, Value) else constant(each, dtype) for each in operands]
        rank = max(each.rank for each in tensors)
        tensors = [self.reshape(each, (1,) * (rank - each.rank) + each.shape) for each in tensors]
        row = _row(kind)
        tensors += [zero("i8" if each is Operand.SHIFT else dtype) for each in row.operands[len(tensors) :]]
        if "nan_mode" in row.attributes:
            attrs.setdefault("nan_mode", "PROPAGATE")
        return self.tosa(kind, *tensors, dtype="i1" if Trait.COMPARES in row.traits else "", **attrs)
