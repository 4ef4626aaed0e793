"""Holds the TOSA of a .tflite file against the TFLite interpreter's reference kernels."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import oracle
from ..ir import Array, Diagnostic, dtypes
from ..legalizer import Trace
from ..runtime import Device, execute
from .checks import Comparison, OutputCheck
from .measure import measure, scale

_FLOAT_SHARE = 2.0**-10
"""Of an output's largest value. The interpreter's layers do not line up with TOSA's, so no bound can be derived."""


def _interpreted(trace: Trace, inputs: Sequence[Array]) -> list[Array]:
    lite = oracle.tensorflow().lite
    with warnings.catch_warnings(action="ignore"):  # that it moves to another package
        reference = lite.experimental.OpResolverType.BUILTIN_REF
        interpreter = lite.Interpreter(str(trace.model.path), experimental_op_resolver_type=reference)
    for detail, array in zip(interpreter.get_input_details(), inputs):
        interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(detail["index"], array.astype(detail["dtype"]))
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def against_interpreter(found: Comparison, trace: Trace, inputs: Sequence[Array], device: Device) -> Comparison:
    """Add the end-to-end check to a comparison of the steps."""
    try:
        expected = _interpreted(trace, inputs)
    except (RuntimeError, ValueError) as error:
        text = (
            "The TFLite interpreter cannot run this model, so only the ops that were finished here were checked, "
            f"against TensorFlow. {oracle.plain_message(error)}"
        )
        return replace(found, diagnostics=(*found.diagnostics, Diagnostic("reference-route", text, severity="note")))
    outputs, findings = [], []
    results = execute(trace.graph, trace.carried(inputs), device)
    for name, value, wanted, got in zip(trace.graph.output_names, trace.model.graph.outputs, expected, results):
        bound = np.asarray(_FLOAT_SHARE * scale(wanted)) if dtypes.is_float(value.dtype) else None
        difference = measure(wanted, got.astype(wanted.dtype), bound)
        outputs.append(OutputCheck(name, value.type, difference.error, scale(wanted)))
        if difference.mismatches:
            text = (
                f"{difference.mismatches:,} of {wanted.size:,} elements of {name!r} differ from the interpreter's. "
                f"At {list(difference.index)} it has {difference.expected:.9g} and TOSA has {difference.got:.9g}."
            )
            findings.append(Diagnostic("mismatch", text))
    kept = (each for each in found.diagnostics if each.code != "own-reference")
    return replace(found, diagnostics=(*kept, *findings), outputs=tuple(outputs), reference="the TFLite interpreter")
