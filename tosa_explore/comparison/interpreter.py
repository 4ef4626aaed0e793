"""The TFLite interpreter's reference kernels, as the authority on each tensor of a .tflite file."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import reference
from ..frontends import Model
from ..frontends.tflite_casts import quantizers
from ..ir import Array, Diagnostic, Graph, Value, dtypes
from ..reference import internals
from .bounds import Bound, unit
from .measure import scale
from .reruns import all_nudges

_FLOAT_SHARE = 2.0**-10
"""Of a tensor's largest value. A TFLite layer is several TOSA ops, so no bound can be derived."""


@dataclass(frozen=True)
class Recording:
    tensors: dict[Value, tuple[Array, Bound]] = field(default_factory=dict)
    """What the interpreter made of each value that it has too, and how far TOSA may differ."""
    findings: tuple[Diagnostic, ...] = ()


def _dequantize_weights(model: Any) -> bool:
    """Make floats of the int8 weights of float ops, as Arm's converter does. Returns whether there were any."""
    types, found = internals.tflite_tensor_types(), False
    for graph in model.subgraphs:
        for op in graph.operators or ():
            operands = [graph.tensors[index] for index in op.inputs if index >= 0]
            for weight in operands if any(each.type == types.FLOAT32 for each in operands) else ():
                stored, grid = model.buffers[weight.buffer], weight.quantization
                if weight.type == types.INT8 and stored.data is not None and grid and grid.scale is not None:
                    along = [-1 if axis == grid.quantizedDimension else 1 for axis in range(len(weight.shape))]
                    steps = np.frombuffer(stored.data, np.int8).reshape(weight.shape) - grid.zeroPoint.reshape(along)
                    model.buffers.append(type(stored)())
                    model.buffers[-1].data = (
                        (steps.astype(np.float32) * grid.scale.reshape(along)).ravel().view(np.uint8)
                    )
                    weight.type, weight.buffer, weight.quantization = types.FLOAT32, len(model.buffers) - 1, None
                    model.operatorCodes[op.opcodeIndex].version, found = 1, True
    return found


def _keep_only(model: Any, function: str) -> None:
    """Each signature has a graph of its own, and the interpreter runs the first."""
    for signature in model.signatureDefs or ():
        if signature.subgraphIndex and signature.signatureKey.decode(errors="replace") == function:
            model.subgraphs, model.signatureDefs = [model.subgraphs[signature.subgraphIndex]], None


def _run(content: bytes, inputs: Sequence[Array], kernels: str) -> Any:
    lite = reference.tensorflow().lite
    with warnings.catch_warnings(action="ignore"):  # that it moves to another package
        interpreter = lite.Interpreter(
            model_content=content,
            experimental_op_resolver_type=lite.experimental.OpResolverType[kernels],
            experimental_preserve_all_tensors=True,
        )
    for detail, array in zip(interpreter.get_input_details(), inputs):
        interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(detail["index"], array.astype(detail["dtype"]))
    interpreter.invoke()
    return interpreter


def _matched(graph: Graph, interpreter: Any, whole: bool) -> dict[Value, Array]:
    """Arm's converter names each op after the tensor that it helps to make. The one that other layers read is it."""
    details = interpreter.get_tensor_details()
    read = {(value, op.layer) for op in graph.ops for value in op.inputs} | {(value, None) for value in graph.outputs}
    layers = {value: op.layer for op in graph.ops for value in op.outputs}
    ends = {value: layers[value] for value, reader in read if layers.get(value, reader) != reader}
    repeats = Counter([*ends.values(), *(each["name"] for each in details)])
    named = {each["name"]: each for each in details if repeats[each["name"]] == 2}
    found = {value: named[layer] for value, layer in ends.items() if layer in named}
    found = {value: each for value, each in found.items() if dtypes.to_numpy(value.dtype) == each["dtype"]}
    found |= zip(graph.outputs, interpreter.get_output_details() if whole else ())
    arrays = {value: interpreter.get_tensor(detail["index"]) for value, detail in found.items()}
    return {
        value: array.astype(dtypes.to_numpy(value.dtype), copy=False)
        for value, array in arrays.items()
        if value.type.dims == array.shape
    }


def _bounds(graph: Graph, arrays: dict[Value, Array]) -> dict[Value, Bound]:
    """TFLite divides by a scale and rounds halves away from zero. TOSA multiplies, and rounds them to even."""
    bounds: dict[Value, Bound] = {
        value: np.asarray(np.float32(_FLOAT_SHARE * scale(array))) if dtypes.is_float(value.dtype) else None
        for value, array in arrays.items()
    }
    for product, *_, last in quantizers(graph):
        x, factor = (arrays.get(value, value.data) for value in product.inputs[:2])
        if x is not None and factor is not None:
            steps = np.abs(x * factor)
            bounds[last.output] = np.asarray(np.abs(steps % 1 - 0.5) <= 4 * unit("f32") * steps, np.float32)
    return bounds


def record(model: Model, inputs: Sequence[Array]) -> Recording:
    def note(text: str) -> tuple[Diagnostic, ...]:
        return (Diagnostic("reference-route", text, severity="note"),)

    if "inputs" in model.chosen:
        return Recording(findings=note("The TFLite interpreter cannot start at an inner tensor, so it was not run."))
    editable = internals.unpacked_tflite(model.flatbuffer)
    _keep_only(editable, model.function)
    findings: tuple[Diagnostic, ...] = ()
    if _dequantize_weights(editable):
        findings = note(
            "This model has dynamic-range quantization. TFLite would round the activations to 8 bits too, and the TOSA "
            "does not, so the interpreter ran the same weights as floats."
        )
    content = internals.packed_tflite(editable)
    try:
        try:
            interpreter = _run(content, inputs, "BUILTIN_REF")
        except (RuntimeError, ValueError):
            interpreter = _run(content, inputs, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
            findings += note("An op has no reference kernel, so the TFLite interpreter ran its ordinary ones.")
    except (RuntimeError, ValueError) as error:
        text = f"The TFLite interpreter cannot run this model. {reference.plain_message(error)}"
        if any(op.dialect == "tf" for op in model.graph.ops):
            return Recording(findings=note(f"{text} The ops that were finished here are checked against TensorFlow."))
        return Recording(findings=(Diagnostic("not-compared", text),))
    arrays = _matched(model.graph, interpreter, whole="outputs" not in model.chosen)
    for name, value in zip(model.graph.output_names, model.graph.outputs):
        if value not in arrays:
            findings += (Diagnostic("not-compared", f"The interpreter has no {value.type} tensor for {name!r}."),)
    bounds = _bounds(model.graph, arrays | dict(zip(model.graph.inputs, inputs)))
    return Recording({value: (array, bounds[value]) for value, array in arrays.items()}, findings)


def recorded_reruns(model: Model, inputs: Sequence[Array]) -> Iterator[dict[Value, Array]]:
    """The interpreter's tensors in one run after another. It runs only whole files, so only the inputs are nudged."""
    floats = [dtypes.is_float(value.dtype) for value in model.graph.inputs]
    for nudges in all_nudges() if any(floats) else ():
        nudged = [
            nudges(array, np.abs(array) * 4 * unit("f32")) if floating else array
            for array, floating in zip(inputs, floats)
        ]
        yield {value: array for value, (array, _) in record(model, nudged).tensors.items()}
