"""Runs a source as it stands, which shows any fault in how it was read or unrolled."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..dialects import is_tensor_list
from ..frontends import Model
from ..ir import Array, Diagnostic, Graph, Value
from ..reference import Rejected
from .control_flow import run_with_control_flow
from .lockstep import Lockstep
from .outputs import far_elements, tolerance


class WholeRun(NamedTuple):
    findings: Sequence[Diagnostic] = ()
    outputs: Mapping[Value, Array] | None = None
    """Of the source as it stands, where they are the ones to measure the TOSA against."""
    departures: tuple[str, ...] = ()
    """Why those are far from the TOSA's, although neither is at fault."""


def not_run_whole(reason: object) -> Diagnostic:
    text = f"Each op of the source was run alone, but the whole of it was not run as it stands. {reason}"
    return Diagnostic("not-run-whole", text, severity="note")


def misreadings(source: Graph, whole: Mapping[Value, Array], op_by_op: Mapping[Value, Array]) -> list[Diagnostic]:
    text = "The source gives other values for {!r} when it is run whole than its ops give one by one. It was misread."
    share = tolerance(source)
    return [
        Diagnostic("misread", text.format(name))
        for name, value in zip(source.output_names, source.outputs)
        if value in whole and value in op_by_op
        if whole[value].shape != value.shape or far_elements(value, whole[value], op_by_op[value], share)
    ]


def with_real_control_flow(model: Model, inputs: Sequence[Array], run: Lockstep) -> WholeRun:
    """In `run` the reference has run the unrolled ops, one at a time."""
    graph = model.graph
    if not model.unrollings:
        return WholeRun()
    if model.text and any(op.dialect != "tf" or any(map(is_tensor_list, op.outputs)) for op in graph.ops):
        return WholeRun([not_run_whole("Lists of tensors, and loops beside TOSA ops, are not run from text.")])
    try:
        outputs = run_with_control_flow(graph, inputs)
    except Rejected as error:
        return WholeRun([not_run_whole(error)])
    return WholeRun(misreadings(run.source, dict(zip(run.source.outputs, outputs)), run.references))
