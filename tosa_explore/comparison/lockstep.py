"""Runs TensorFlow, the isolated layers and the whole TOSA graph side by side, so that few tensors are alive at once."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .. import reference
from ..dialects import UNSIGNED, WIDEN, has_reference, is_channels_first
from ..errors import ConversionError
from ..frontends.model import Choices
from ..ir import Array, Diagnostic, Graph, Op, Value, dtypes, last_uses
from ..legalizer import Step
from ..legalizer.precision import Precision
from ..runtime import Device, execute_op, run_op
from ..runtime.threads import serial_blas
from .alignment import Checkpoint, align
from .blind_spots import Branches, OwnRules, where_not_finite, without_numbers
from .bounds import Bound, bounds, undefined_maxima
from .check import Reference
from .detail import Detail, detail
from .layers import LayerCheck, name_of_layers
from .measure import Difference, largest_gap, measure, scale
from .outputs import FarElements, far_elements, tolerance
from .progress import Progress, ignored
from .reruns import allowing_for_subnormals

Group = dict[Op, Sequence[Array]]
"""Source ops that are checked as one, each with the arrays that it read."""


class _Run:
    """Device tensors, each dropped after the last of a known list of reads."""

    def __init__(self, device: Device, reads: Iterable[Value]) -> None:
        self.device = device
        self._reads = Counter(reads)
        self._tensors: dict[Value, Any] = {}

    def put(self, value: Value, tensor: Any) -> None:
        if self._reads[value]:
            self._tensors[value] = tensor

    def take(self, value: Value) -> Any:
        if value.data is not None:
            return self.device.constant(value)
        self._reads[value] -= 1
        return self._tensors[value] if self._reads[value] else self._tensors.pop(value)

    def held(self, values: Iterable[Value]) -> dict[Value, Any]:
        """Those of these tensors that are still to be read."""
        return {value: self._tensors[value] for value in values if value in self._tensors}

    def reach(self, ops: Sequence[Op], target: Value) -> Any:
        for op in ops:
            for value, tensor in zip(op.outputs, run_op(op, self.take, self.device)):
                if value not in self._tensors:  # an op that runs again for its other result must not undo a restart
                    self.put(value, tensor)
        return self.take(target)


def _reads(stages: Iterable[tuple[Sequence[Op], Value]]) -> Iterator[Value]:
    for ops, target in stages:
        yield from (value for op in ops for value in op.inputs)
        yield target


def _ops_to_run(source: Graph, first: Iterable[Value]) -> list[Op]:
    """Those that the outputs or the assertions need. An assertion reads only its condition here."""
    assertions = [replace(op, inputs=op.inputs[:1]) for op in source.ops if op.name == "tf.Assert"]
    conditions = [value for op in assertions for value in op.inputs]
    return [*source.needed_for([*first, *source.outputs, *conditions]), *assertions]


def stopped_at(op: Op, error: ConversionError) -> Diagnostic:
    repair = "If the inputs are the cause, give ones that suit the model."
    return Diagnostic.at(op, "not-compared", f"The comparison stops here. {error}", repair=repair)


class Lockstep:
    def __init__(
        self,
        source: Graph,
        final: Graph,
        steps: Sequence[Step],
        inputs: Sequence[Array],
        device: Device,
        precision: Precision,
        reference_results: Callable[[Op, Sequence[Array]], list[Array]] = execute_op,
        choices: Mapping[object, Choices] | None = None,
    ) -> None:
        self._branches, self._own_rules = Branches(source, choices or {}), OwnRules()
        self._reference_results = reference_results
        self.source, self.device, self.precision = source, device, precision
        self.ops = _ops_to_run(source, self._branches.conditions)
        self.reference = Reference.of(self.ops)
        self.expected = dict(zip(source.inputs, inputs))
        self._branches.observe(source.inputs, inputs)
        if any(op.dialect == "tf" for op in self.ops):
            reference.tensorflow()  # so that importing it is not timed
        needed = replace(source, ops=source.needed_for([*self._branches.conditions, *source.outputs]))
        self.checkpoints = align(needed, final, steps, skipped=precision.narrowed)
        self._unchanged = {op.identity for op in source.ops} & {op.identity for op in final.ops}
        self.isolated = _Run(device, _reads((each.isolated, each.target) for each in self.checkpoints.values()))
        self.whole = _Run(device, _reads((each.accumulated, each.target) for each in self.checkpoints.values()))
        self.errors: dict[Value, Bound] = {}
        self.fused: dict[Value, Group] = {}
        """For a value with no checkpoint, the source ops since the last ones."""
        self.within_layer: dict[str, dict[Value, Any]] = {}
        """What the TOSA has made since the start of a layer, where that is not what the reference made."""
        self._last_in_layer = {name_of_layers([op]): op for op in self.ops}
        self.checks: list[LayerCheck] = []
        self.outputs: dict[Value, Array] = {}
        """The TOSA's array for each output, end to end."""
        self.references: dict[Value, Array] = {}
        """The reference's array for each output."""
        self.far: dict[Value, FarElements] = {}
        self.tolerance = tolerance(source)
        self.findings: list[Diagnostic] = []
        self.stopped = False
        self.seconds = {"tensorflow": 0.0, device.name: 0.0}
        for value, array in zip(final.inputs, inputs):
            tensor = self._uploaded(array, value)
            self.isolated.put(value, tensor)
            self.whole.put(value, tensor)

    def _uploaded(self, array: Array, value: Value) -> Any:
        return self.device.upload(array.astype(dtypes.to_numpy(value.dtype), copy=False), value.dtype)

    def to_the_end(self, progress: Progress = ignored) -> None:
        work = {op: sum(value.size for value in op.outputs if value.type.static) for op in self.ops}
        done, total = 0, max(sum(work.values()), 1)
        try:
            with serial_blas:
                for op, dying in last_uses(self.ops).items():
                    self._advance(op, dying)
                    done += work[op]
                    progress(done / total)
        except ConversionError as error:
            self.findings.append(stopped_at(op, error))
            self.stopped = True
        if not any(each.blocks for each in self.findings):
            self.findings += self._own_rules.findings()
        self.findings += self._branches.notes()

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        self.device.wait()
        start = time.perf_counter()
        yield
        self.device.wait()
        self.seconds[name] += time.perf_counter() - start

    def _advance(self, op: Op, dying: Sequence[Value]) -> None:
        arrays = op.operands(self.expected)
        if op.name == "tf.Assert":
            if not all(condition.all() for condition in arrays):
                raise ConversionError("This assertion fails, so TensorFlow raises an error and the TOSA does not.")
            return
        with self._timed("tensorflow"):
            results = self._reference_results(op, arrays)
        if has_reference(op) and (route := reference.route(op, arrays)):
            text = f"{'The interpreter' if op.dialect == 'tfl' else 'TensorFlow'} ran this op {route}."
            self.findings.append(Diagnostic.at(op, "reference-route", text, severity="note"))
        points = [self.checkpoints.get(value) for value in op.outputs]
        by_user = not self.precision.allowances.keys().isdisjoint(op.outputs)
        folded = not by_user and all(point and point.target.data is not None for point in points)
        limits: Sequence[Bound] = [None] * len(results)
        if not folded:
            limits = bounds(op, arrays, [self.errors.get(value) for value in op.inputs], results, self.precision)
        self.expected.update(zip(op.outputs, results))
        self._branches.observe(op.outputs, results)
        excuse = undefined_maxima(op, arrays)
        if by_user:
            self._own_rules.observe(op, results[0])
        group = {each: read for value in op.inputs for each, read in self.fused.get(value, {}).items()} | {op: arrays}
        for value in dying:
            self.expected.pop(value)
            self.errors.pop(value, None)
            self.fused.pop(value, None)
        for value, point, result, limit in zip(op.outputs, points, results, limits):
            if not point:
                self.errors[value], self.fused[value] = limit, group
            elif point.target.data is None or by_user or value in self.source.outputs:
                self._check(value, point, group, result, limit, excuse)

    def _check(
        self,
        value: Value,
        point: Checkpoint,
        group: Group,
        expected: Array,
        limit: Bound,
        excuse: Array | None,
    ) -> None:
        device, dtype = self.device, point.target.dtype  # an output's may be a carrier of the source's type
        layer = name_of_layers(group)

        def downloaded(tensor: Any) -> Array:
            return device.download(tensor, dtype).astype(expected.dtype, copy=False)

        restart = self._uploaded(expected, point.target)
        is_held_as_it_is = restart.dtype == expected.dtype

        def error_of(tensor: Any) -> float:
            return largest_gap(restart, tensor) if is_held_as_it_is else largest_gap(expected, downloaded(tensor))

        unbroken = self._without_restarts(layer, point)
        tensor = self.isolated.reach(point.isolated, point.target)
        difference, spread = Difference(index=(0,) * expected.ndim), None
        last = [*group][-1]
        is_passed_over = self._branches.is_passed_over(last)
        if is_passed_over and error_of(tensor):
            operands = (array for arrays in group.values() for array in arrays)
            limit = where_not_finite(limit, expected, downloaded(tensor), operands)
        if limit is not None or error_of(tensor):
            difference, spread = _measured(group, value, expected, downloaded(tensor), limit, excuse)
        del tensor
        layer_error = error_of(unbroken[point.target]) if unbroken else difference.error
        goes_on = self._last_in_layer[name_of_layers([last])] is not last or value is not last.outputs[-1]
        self._keep_within_layer(layer, point, unbroken, layer_error > 0 and goes_on)
        del unbroken
        self._restart(point, restart)
        with self._timed(device.name):
            tensor = self.whole.reach(point.accumulated, point.target)
        drift, size = error_of(tensor), scale(expected)
        self.findings += _findings(layer, last, difference, expected.size, self.reference)
        if value in self.source.outputs:
            self.outputs[value], self.references[value] = downloaded(tensor), expected
            if drift and (far := far_elements(value, expected, self.outputs[value], self.tolerance)):
                self.far[value] = far
        if not is_passed_over and not any(each.blocks for each in self.findings):
            self.findings += without_numbers(last, expected, size, value in self.source.outputs)
        against_itself = all(op.identity in self._unchanged for op in group)
        if (point.isolated and not against_itself) or difference.mismatches:
            first = difference.mismatches and all(each.ok for each in self.checks)
            failing = group if first else {}
            is_exact = limit is None and not difference.bound
            self.checks.append(
                LayerCheck(layer, tuple(group), layer_error, difference, is_exact, drift, size, spread, failing)
            )

    def _without_restarts(self, layer: str, point: Checkpoint) -> dict[Value, Any]:
        """The checkpoint's ops, run on the layer's own earlier results. Nothing, if the reference's are the same."""
        reads, own = [value for op in point.isolated for value in op.inputs], self.within_layer.get(layer, {})
        if own.keys().isdisjoint(reads):
            return {}
        tensors = self.isolated.held(reads) | own
        for op in point.isolated:
            tensors.update(zip(op.outputs, run_op(op, tensors.__getitem__, self.device)))
        return tensors

    def _keep_within_layer(self, layer: str, point: Checkpoint, unbroken: dict[Value, Any], is_needed: bool) -> None:
        """Keeps the checkpoint's results for the layer's later ops, and drops all that no op will read."""
        made = self.isolated.held(value for op in point.isolated for value in op.outputs) if is_needed else {}
        kept = self.within_layer.get(layer, {}) | {value: unbroken.get(value, made[value]) for value in made}
        others = {name: tensors for name, tensors in self.within_layer.items() if name != layer}
        still_read = (
            (name, {value: tensors[value] for value in self.isolated.held(tensors)})
            for name, tensors in (others | {layer: kept}).items()
        )
        self.within_layer = {name: tensors for name, tensors in still_read if tensors}

    def _restart(self, point: Checkpoint, tensor: Any) -> None:
        """Later layers start from TensorFlow's value, not from ours."""
        self.isolated.put(point.target, tensor)
        for op in point.undone:
            perms = op.attrs.get("perms")
            tensor = (
                tensor.transpose(tuple(np.argsort(perms).tolist())) if perms else tensor.reshape(op.inputs[0].shape)
            )
            if op.name == WIDEN:
                tensor = tensor.astype(dtypes.to_numpy(op.inputs[0].dtype))
            if op.name == UNSIGNED:
                tensor = (tensor ^ np.uint8(128)).view(np.int8)
            self.isolated.put(op.inputs[0], tensor)


def _measured(
    group: Group, value: Value, expected: Array, got: Array, limit: Bound, excuse: Array | None
) -> tuple[Difference, Detail | None]:
    found = measure(expected, got, limit, excuse)
    if found.mismatches:
        found = measure(expected, got, allowing_for_subnormals(limit, group, value, expected, got), excuse)
    return found, detail(expected, got, found.index, is_channels_first(group)) if found.error else None


def _findings(layer: str, op: Op, found: Difference, size: int, against: Reference) -> Iterator[Diagnostic]:
    if found.mismatches:
        yield Diagnostic("mismatch", found.in_words(size, against, "TOSA"), op, layer, op.line)
    if found.excused:
        text = (
            f"Windows that hold NaN, or only -inf, differ: {found.excused:,} of {size:,}. TOSA's closest mode, IGNORE, "
            "skips NaN and gives NaN or -inf for a window with nothing else. TensorFlow gives the lowest finite number "
            "there, and in 3-D its answer depends on where the NaN stands."
        )
        yield Diagnostic("nan-differs", text, op, layer, op.line, severity="note")
