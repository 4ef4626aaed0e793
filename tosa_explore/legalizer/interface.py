"""The steps that change a graph's inputs and outputs: an unknown batch, and integer types that TOSA does not have."""

from collections.abc import Iterator
from dataclasses import replace

from ..dialects import WIDEN
from ..ir import Diagnostic, Graph, Op, Type, Value
from ..ir.dtypes import CARRIERS
from .rules.carriers import carried_constant, widen
from .trace import End, Step

_LESSON = "TOSA 1.0 has no 64-bit or unsigned integers, so the function's own signature changes."
_SIGNATURE = "It changes only the signature."


def boundary(name: str, value: Value) -> Op:
    return Op(f"func.{name}", (), (value,), location=value.name)


def fixed_batch(graph: Graph, declared: Value, fixed: Value) -> tuple[Step, Diagnostic]:
    before, after = boundary("input", declared), boundary("input", fixed)
    text = f"Input {fixed.name!r} is {declared.type}. Its unknown batch becomes 1, giving {fixed.type}."
    lesson = "TOSA 1.0 at level 8K needs static shapes. Pass `shapes` to choose another batch."
    why_not = "A graph with an unknown batch cannot be run."
    step = Step("fix_batch", "repair", before, text, lesson, (before,), (after,), unrunnable=why_not)
    return replace(step, end=("input", graph.inputs.index(fixed))), Diagnostic("batch-fixed", text, severity="note")


def _retyped(side: str, name: str, wide: Value) -> tuple[str, Diagnostic]:
    how = "so its values must fit 32 bits" if wide.dtype == "i64" else "with the same bits"
    text = f"{side} {name!r} is {wide.dtype}. In TOSA it is {CARRIERS[wide.dtype]}, {how}."
    return text, Diagnostic("retyped", text, severity="note")


def carried_inputs(graph: Graph) -> Iterator[tuple[Step, Diagnostic]]:
    for index, wide in enumerate(graph.inputs):
        if wide.dtype in CARRIERS and wide.type.static:
            carrier = Value(Type(wide.shape, CARRIERS[wide.dtype]), wide.name)
            text, note = _retyped("Input", wide.name, wide)
            added = (boundary("input", carrier), widen(carrier, wide))
            before = boundary("input", wide)
            step = Step("carry_input", "repair", before, text, _LESSON, (before,), added, unrunnable=_SIGNATURE)
            yield replace(step, inputs={wide: carrier}, end=("input", index)), note


def carried_outputs(graph: Graph) -> Iterator[tuple[Step, Diagnostic]]:
    for wide, name in dict(zip(graph.outputs, graph.output_names)).items():
        if wide.dtype in CARRIERS and (carrier := carried_constant(wide)):
            text, note = _retyped("Output", name, wide)
            step = Step("carry_output", "repair", boundary("output", wide), text, _LESSON, unrunnable=_SIGNATURE)
            yield replace(step, replaced={wide: carrier}, end=("output", graph.outputs.index(wide))), note
    read = {value for op in graph.ops for value in op.inputs}
    for op in graph.ops:
        if op.name == WIDEN and op.output not in read:
            names = [name for name, value in zip(graph.output_names, graph.outputs) if value is op.output]
            text, note = _retyped(
                "Output" if names else "The unused input", names[0] if names else op.output.name, op.output
            )
            step = Step("carry_output", "repair", op, text, _LESSON, (op,), unrunnable=_SIGNATURE)
            end: End = (
                ("output", graph.outputs.index(op.output)) if names else ("input", graph.inputs.index(op.inputs[0]))
            )
            yield replace(step, replaced={op.output: op.inputs[0]}, end=end), note
