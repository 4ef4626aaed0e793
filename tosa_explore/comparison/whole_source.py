"""Runs a .tflite file, or a graph with loops, as it stands. That would show a fault in reading or unrolling it."""

from collections.abc import Sequence

from ..dialects import is_tensor_list
from ..frontends import Model
from ..ir import Array, Diagnostic
from ..reference import Rejected, litert
from .control_flow import run_with_control_flow
from .lockstep import Lockstep
from .outputs import far_elements


def _outputs(model: Model, inputs: Sequence[Array], run: Lockstep) -> Sequence[Array | None]:
    """Raises Rejected, with the reason, if the source cannot be run whole."""
    graph = model.graph
    if not model.from_tflite:
        if model.text and any(op.dialect != "tf" or any(map(is_tensor_list, op.outputs)) for op in graph.ops):
            raise Rejected("TFLite's control flow and lists of tensors are not run from text.")
        return run_with_control_flow(graph, inputs)
    if model.chosen.keys() & {"inputs", "outputs"}:
        raise Rejected("Only a part of it was converted.")
    if any(op.dialect != "tfl" for op in run.ops):
        raise Rejected("The interpreter cannot run Flex ops.")
    if any(each.code == "reference-route" for each in run.findings):
        raise Rejected("Some of its ops cannot be run with the reference kernels as they stand.")
    return litert.run_file(model.flatbuffer, model.function, graph, inputs)


def whole_source_findings(model: Model, inputs: Sequence[Array], run: Lockstep) -> list[Diagnostic]:
    """In `run` the reference has run our reading of the source, one op at a time."""
    if not (model.from_tflite or model.unrollings) or not run.references:
        return []
    try:
        outputs = _outputs(model, inputs, run)
    except Rejected as error:
        text = f"Each op of the source was run alone, but the whole of it was not run as it stands. {error}"
        return [Diagnostic("reference-route", text, severity="note")]
    differing = [
        name
        for name, value, whole in zip(run.source.output_names, run.source.outputs, outputs)
        if value in run.references and whole is not None
        if whole.shape != value.shape or far_elements(value, whole, run.references[value], run.tolerance)
    ]
    text = "The source gives other values for {!r} when it is run whole than its ops give one by one. It was misread."
    return [Diagnostic("misread", text.format(name)) for name in differing]
