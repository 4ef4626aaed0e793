"""Runs a .tflite file as it stands. If we had misread it, both sides of the comparison would share that fault."""

from collections.abc import Sequence

from ..frontends import Model
from ..ir import Array, Diagnostic
from ..reference import Rejected, litert
from .lockstep import Lockstep
from .outputs import far_elements, tolerance


def _why_not_whole(model: Model, findings: Sequence[Diagnostic]) -> str:
    if model.chosen.keys() & {"inputs", "outputs"}:
        return "only a part of it was converted"
    if any(op.dialect != "tfl" for op in model.graph.ops):
        return "it cannot run Flex ops"
    if any(each.code == "reference-route" for each in findings):
        return "some ops could not be run with its reference kernels as they stand"
    return ""


def whole_file_findings(model: Model, inputs: Sequence[Array], run: Lockstep) -> list[Diagnostic]:
    """In `run` the interpreter has run our reading of the file, one op at a time."""
    graph, by_op, why_not = model.graph, run.references, _why_not_whole(model, run.findings)
    named = {value.name: array for value, array in zip(graph.inputs, inputs)}
    try:
        whole = {} if why_not else litert.run_file(model.flatbuffer, model.function, named)
    except Rejected as error:
        why_not = f"it refuses the file at these shapes. {str(error).rstrip('.')}"
    if why_not:
        text = f"The interpreter ran each op alone, and not the whole file, because {why_not}."
        return [Diagnostic("reference-route", text, severity="note")]
    differing = [
        name
        for name, value in zip(graph.output_names, graph.outputs)
        if value in by_op and name in whole
        if whole[name].shape != value.shape or far_elements(value, whole[name], by_op[value], tolerance(graph))
    ]
    text = "The file gives other values for {!r} when it is run whole than its ops give one by one, so it was misread."
    return [Diagnostic("misread", text.format(name)) for name in differing]
