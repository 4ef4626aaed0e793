"""Compares a whole legalization, or one step of it, and says what the outcome means."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..ir import Array, Diagnostic, Op, Value, dtypes
from ..legalizer import Result, Step
from ..runtime import Device, execute_op
from ..runtime.feeds import sample_inputs
from .check import Check, OutputCheck, Reference
from .layers import by_layer
from .lite_reference import LiteReference
from .lockstep import Lockstep
from .outputs import seek_evidence
from .progress import Progress, ignored
from .reruns import reruns
from .whole_source import WholeRun, with_real_control_flow


def _where_it_starts(run: Lockstep, value: Value) -> Op:
    """Of the ops behind an output, the first whose result is far off end to end, or else the last that was checked."""
    behind = run.source.needed_for([value])
    among = set(behind)
    checks = [check for check in run.checks if check.ops[-1] in among]
    far = [check for check in checks if check.accumulated > run.tolerance * check.scale] or checks[-1:]
    return far[0].ops[-1] if far else behind[-1]


def _far_finding(run: Lockstep, value: Value, name: str) -> Diagnostic:
    op, far, reference = _where_it_starts(run, value), run.far[value], run.reference
    unexplained = far.unexplained
    places = unexplained if unexplained.size else np.arange(far.places.size)
    first = places[0]
    index = [int(each) for each in np.unravel_index(far.places[first], value.shape)]
    text = (
        f"End to end, {places.size:,} of the {value.size:,} elements of {repr(name) if name else 'the result'} differ. "
        f"At {index} {reference} has {far.expected[first].item():.9g} and TOSA has {far.got[first].item():.9g}."
    )
    if unexplained.size:
        return Diagnostic.at(op, "output-differs", f"{text} Other rounding does not move the source that far.")
    why = "The source moves as much when it is run again with other rounding, so the model magnifies rounding there."
    return Diagnostic.at(op, "drift", f"{text} {why}", severity="note")


def _judged(run: Lockstep, other_roundings: Iterator[dict[Value, Array]], whole: WholeRun) -> Check:
    """A far output needs evidence that the source moves as much, unless a layer is to blame for it."""
    source, findings = run.source, [*whole.findings, *run.findings]
    names = dict(zip(source.outputs, source.output_names or [""] * len(source.outputs)))
    if run.far and not any(each.blocks for each in findings):
        seek_evidence(run.far, other_roundings)
        findings += [_far_finding(run, value, names[value]) for value in run.far]
    expected = {**run.references, **(whole.outputs or {})}
    outputs = tuple(
        OutputCheck.of(name, value, expected[value], run.outputs[value], run.tolerance)
        for name, value in zip(source.output_names or names.values(), source.outputs)
        if value in run.outputs
    )
    layers, device = by_layer(run.checks), run.device
    found = Check(device.name, tuple(findings), layers, outputs, run.seconds, device.model, run.reference)
    return replace(found, departures=whole.departures)


def _nothing_to_compare() -> Diagnostic:
    text = "Both sides would run the very same ops, and their agreement would show nothing."
    repair = "Compare the model that this was made from, or check it with tx.verify."
    return Diagnostic("nothing-to-compare", text, repair=repair)


def _compared(result: Result, inputs: Sequence[Array], device: Device, progress: Progress) -> Check:
    source = result.source
    own = sum(1 for op in source.ops if op.dialect not in ("tf", "tfl"))
    all_tosa = result.ok and own == len(source.ops)
    nothing = Check(device.name, (_nothing_to_compare(),), device_model=device.model)
    if all_tosa and all(step.changes_signature for step in result.steps):
        return nothing
    lite = LiteReference(result) if any(op.dialect == "tfl" for op in source.ops) else None
    reference_results = lite.results if lite else execute_op
    run = Lockstep(
        source, result.graph, result.steps, inputs, device, result.precision, reference_results, result.choices
    )
    run.to_the_end(progress)
    whole = WholeRun()
    if run.references and not run.stopped:
        whole = lite.run_whole(inputs, run.references) if lite else with_real_control_flow(result.model, inputs, run)
    found = _judged(run, reruns(source, inputs, result.precision), whole)
    if all_tosa and found.ok and not found.layers:  # the steps only dropped ops that did nothing
        return nothing
    notes = []
    if found.reference is Reference.SOURCE:
        text = f"{own} of the source's ops are TOSA already. Both sides run them here, which checks only their repairs."
        notes.append(Diagnostic("own-reference", text, severity="note"))
    return replace(found, diagnostics=(*notes, *found.diagnostics))


def compare(result: Result, given: Sequence[Any], device: Device, seed: int = 0, progress: Progress = ignored) -> Check:
    """Compare a legalization with its source, on the given arrays and on seeded random ones where none is given."""
    source = result.source
    found = Check(device.name, (), device_model=device.model)
    if all(value.type.static and dtypes.is_numeric(value.dtype) for value in source.inputs):
        inputs = sample_inputs(source, given, seed)
        result.carried(inputs)  # refuses what the TOSA function cannot be given
        found = _compared(result, inputs, device, progress)
    diagnostics = result.diagnostics + result.model.claiming(found.diagnostics)
    return replace(found, diagnostics=diagnostics, result=result, given=tuple(given), seed=seed)


def compare_step(result: Result, step: Step, inputs: Sequence[Array], device: Device) -> Check:
    """Run a step's two sides on the same inputs."""
    before, after = step.sides()
    run = Lockstep(before, after, [step], inputs, device, result.precision)
    run.to_the_end()
    return _judged(run, reruns(before, inputs, result.precision), WholeRun())
