"""Works out the types of an op's results from those of its operands."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import reference, verifier
from ..dialects import Trait, Window, has, has_reference, is_pure_tf, is_tosa_control_flow, window_kind, window_of
from ..dialects.windows import POOLS, MalformedWindow, misfit
from ..ir import Array, Diagnostic, Graph, Op, Type, Value, dtypes, stand_in
from ..reference import litert

_SMALL = 32  # elements; shapes, axes and pads are computed from tensors no larger


def _sliding_window(op: Op) -> Window | None:
    if window_kind(op) in (None, "transposed") or not all(value.type.static for value in op.inputs):
        return None
    try:
        return window_of(op)
    except MalformedWindow:
        return None  # TensorFlow or the rule will say why


def _window_type(op: Op, window: Window) -> Type:
    """From the geometry, since TensorFlow's shape function misplaces the dilations of a channels-first Conv3D."""
    data = op.inputs[0].shape
    channels = data[1 if window.channels_first else -1]
    if window.kind not in POOLS and op.dialect == "tfl":
        channels = op.inputs[1].shape[0 if op.kind == "conv_2d" else -1]
    elif window.kind not in POOLS:
        channels = op.inputs[1].shape[-1] * (channels if window.kind == "depthwise" else 1)
    dims = (channels, *window.out) if window.channels_first else (*window.out, channels)
    return Type((data[0], *dims), op.output.dtype)


class Inference:
    def __init__(self, ask_tensorflow: bool) -> None:
        self._ask_tensorflow = ask_tensorflow
        self.known: dict[Value, Array] = {}
        self.faults: list[Diagnostic] = []
        self._answers: dict[Any, list[Type]] = {}

    def data(self, value: Value) -> Array | None:
        """The contents of a constant, or of a small value that follows from constants and shapes."""
        return self.known.get(value, value.data)

    def _types(self, op: Op) -> list[Type]:
        if all(value.type.dims == () for value in op.inputs):  # a loop's counter need not be a new question each time
            whatever_they_hold = self._answer(op, [None] * len(op.inputs))
            if all(type_.static for type_ in whatever_they_hold):
                return whatever_they_hold
        known = map(self.data, op.inputs)
        return self._answer(op, [data if data is not None and data.size <= _SMALL else None for data in known])

    def _answer(self, op: Op, small: Sequence[Array | None]) -> list[Type]:
        question = (
            op.name,
            tuple(op.attrs.items()),
            tuple(value.type for value in op.inputs),
            tuple(value.dtype for value in op.outputs),
            tuple(None if data is None else data.tobytes() for data in small),
        )
        if question not in self._answers:
            self._answers[question] = (litert.infer if op.dialect == "tfl" else reference.infer)(op, small)
        return self._answers[question]

    def _evaluate(self, op: Op) -> None:
        reads_shape = has(op, Trait.READS_SHAPE)
        if not all(value.type.static and value.size <= _SMALL for value in op.outputs):
            return
        if not reads_shape and any(value.too_large for value in op.inputs):
            return
        if reads_shape and all(v.type.static and dtypes.is_numeric(v.dtype) for v in op.inputs):
            self.known.update(zip(op.outputs, reference.evaluate(op, [stand_in(value) for value in op.inputs])))
        elif len(arrays := [data for data in map(self.data, op.inputs) if data is not None]) == len(op.inputs):
            self.known.update(zip(op.outputs, reference.evaluate(op, arrays)))

    def typed(self, op: Op) -> Op:
        """The op with its results' types worked out. An invalid op gets a fault, and results of unknown shape."""
        if is_tosa_control_flow(op):
            operands = op.inputs if has(op, Trait.LOOP) else op.inputs[1:]
            op = replace(op, regions=tuple(self._typed_region(region, operands) for region in op.regions))
        try:
            if op.dialect == "tfl":
                types = self._tfl_types(op)
            else:
                types = self._tf_types(op) if op.dialect == "tf" else _tosa_types(op)
            results = (Value(old.type.with_dims(type_.dims), old.name) for old, type_ in zip(op.outputs, types))
            typed = replace(op, outputs=tuple(results))
            if self._ask_tensorflow and has_reference(op) and _may_set_a_shape(op):
                self._evaluate(typed)
            return typed
        except _Invalid as error:
            fault = error.args[0]
        except reference.Rejected as error:
            if not has_reference(op):
                return op
            fault = Diagnostic.at(
                op, "invalid-op", f"{'TFLite' if op.dialect == 'tfl' else 'TensorFlow'} rejects this op. {error}"
            )
        self.faults.append(fault)
        return replace(op, outputs=tuple(Value(old.type.with_dims(None), old.name) for old in op.outputs))

    def _typed_region(self, region: Graph, operands: Sequence[Value]) -> Graph:
        """Its arguments take the sizes that they leave unknown from the operands."""
        new = {
            argument: Value(argument.type.with_dims(operand.type.dims), argument.name)
            for argument, operand in zip(region.inputs, operands)
            if operand.type.static and argument.type.admits(operand.type.dims)
        }
        ops = []
        for op in region.ops:
            ops.append(self.typed(op.reading(lambda value: new.get(value, value))))
            new.update(zip(op.outputs, ops[-1].outputs))
        inputs, outputs = (tuple(new.get(value, value) for value in side) for side in (region.inputs, region.outputs))
        return Graph(inputs, tuple(ops), outputs)

    def _tfl_types(self, op: Op) -> list[Type]:
        """The interpreter is asked only about shapes that are open. The rules check those that are declared."""
        declared = [value.type for value in op.outputs]
        if window := _sliding_window(op):
            _check_fit(op, window)
        if all(type_.static for type_ in declared) or not (self._ask_tensorflow and has_reference(op)):
            return declared
        inferred = [_window_type(op, window)] if window else self._types(op)
        return [new if new.static else old for old, new in zip(declared, inferred)]

    def _tf_types(self, op: Op) -> list[Type]:
        declared = [value.type for value in op.outputs]
        if window := _sliding_window(op):
            _check_fit(op, window)
            inferred = [_window_type(op, window)]
        elif self._ask_tensorflow and (is_pure_tf(op) or not all(type_.static for type_ in declared)):
            inferred = self._types(op)
            if op.kind == "FusedBatchNormV3" and len(inferred) == 6:  # the last is scratch memory of no set shape
                inferred = [*inferred[:5], declared[5] if declared[5].static else Type((), "f32")]
        else:
            return declared
        for old, new in zip(declared, inferred):
            if op.from_text and not old.admits(new.dims):  # a GraphDef's shapes are only hints, but MLIR's are claims
                fault = Diagnostic.at(op, "result-shape", f"Its operands give {new}, but it is declared as {old}.")
                if not (old.static and new.static and _without_ones(old) == _without_ones(new)):
                    raise _Invalid(fault)
                same = "Only axes of size 1 differ, so TensorFlow's shape is used."
                self.faults.append(replace(fault, op=None, repair=same, severity="note"))
        return [new if new.static or not old.static else old for old, new in zip(declared, inferred)]


def _may_set_a_shape(op: Op) -> bool:
    """Starting the interpreter for every small weight would be slow, and weights are floats or are quantized."""
    reads_weights = any(value.type.quantization or value.dtype == "f16" for value in op.inputs)
    return op.dialect != "tfl" or has(op, Trait.READS_SHAPE) or not reads_weights


def _check_fit(op: Op, window: Window) -> None:
    if problem := misfit(window):
        repair = 'Use padding="SAME", a smaller window or a larger input.'
        raise _Invalid(Diagnostic.at(op, "window-too-large", problem, repair=repair))


def _without_ones(type_: Type) -> list[int]:
    return [size for size in type_.shape if size != 1]


class _Invalid(Exception):
    """Carries the diagnostic of an op that cannot take its operands."""


def _tosa_types(op: Op) -> list[Type]:
    """Declared dimensions stay, right or wrong, for the verifier to judge. Unknown ones are filled in."""
    declared = [value.type for value in op.outputs]
    if all(type_.static for type_ in declared) or op.dialect not in ("tosa", "spirv"):
        return declared
    return [
        new if new.static and old.admits(new.dims) and min(new.shape, default=1) >= 1 else old
        for old, new in zip(declared, verifier.result_types(op)[0])
    ]
