"""Runs TensorFlow, the isolated layers and the whole TOSA graph side by side, so that few tensors are alive at once."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .. import oracle
from ..errors import ConversionError
from ..ir import Array, Diagnostic, Graph, Op, Value, dtypes
from ..ir.windows import is_window
from ..legalizer import Step, Trace
from ..runtime import Device, execute, feeds, last_uses, run_op
from ..runtime.devices import CPU
from .alignment import Checkpoint, align
from .bounds import Bound, bounds, undefined_maxima
from .checks import Comparison, LayerCheck, OutputCheck, by_layer
from .detail import WorstWindow, detail, worst_window
from .interpreter import Recording, record
from .measure import Difference, measure, scale

Group = dict[Op, Sequence[Array]]
"""Source ops that are checked as one, each with the arrays that it read."""
_DRIFT = (0.01, 0.25)  # of the largest value, in full and in half precision: worth a note
_AROUND_A_WINDOW = ("BiasAdd", "ExpandDims", "Squeeze", "Identity")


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

    def reach(self, ops: Sequence[Op], target: Value) -> Any:
        for op in ops:
            for value, tensor in zip(op.outputs, run_op(op, self.take, self.device)):
                self.put(value, tensor)
        return self.take(target)


def _reads(stages: Iterable[tuple[Sequence[Op], Value]]) -> Iterator[Value]:
    for ops, target in stages:
        yield from (value for op in ops for value in op.inputs)
        yield target


def _own_ops(source: Graph) -> int:
    return sum(op.dialect != "tf" for op in source.ops)


class _Lockstep:
    def __init__(
        self,
        source: Graph,
        final: Graph,
        steps: Sequence[Step],
        inputs: Sequence[Array],
        device: Device,
        recording: Recording,
    ) -> None:
        self.source, self.device, self.recorded = source, device, recording.tensors
        self.reference = (
            "the TFLite interpreter" if self.recorded else "the source" if _own_ops(source) else "TensorFlow"
        )
        if any(op.dialect == "tf" for op in source.ops):
            oracle.tensorflow()  # so that importing it is not timed
        self.checkpoints = align(source, final, steps)
        self.isolated = _Run(device, _reads((each.isolated, each.target) for each in self.checkpoints.values()))
        self.whole = _Run(device, _reads((each.accumulated, each.target) for each in self.checkpoints.values()))
        self.expected = dict(zip(source.inputs, inputs))
        self.errors: dict[Value, Bound] = {}
        self.fused: dict[Value, Group] = {}
        """For a value with no checkpoint, the source ops since the last ones."""
        self.checks: list[LayerCheck] = []
        self.outputs: dict[Value, tuple[float, float]] = {}
        self.findings: list[Diagnostic] = []
        self._drifted = ""
        """The first layer whose accumulated error is large."""
        self.seconds = {"tensorflow": 0.0, device.name: 0.0}
        for value, array in zip(final.inputs, inputs):
            tensor = device.upload(array.astype(dtypes.to_numpy(value.dtype), copy=False), value.dtype)
            self.isolated.put(value, tensor)
            self.whole.put(value, tensor)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        self.device.wait()
        start = time.perf_counter()
        yield
        self.device.wait()
        self.seconds[name] += time.perf_counter() - start

    def advance(self, op: Op, dying: Sequence[Value]) -> None:
        arrays = [self.expected[value] if value.data is None else value.data for value in op.inputs]
        with self._timed("tensorflow"):
            tensors = run_op(op, lambda value: CPU.upload(self.expected[value], value.dtype), CPU)
        results = [CPU.download(tensor, value.dtype) for tensor, value in zip(tensors, op.outputs)]
        if op.dialect == "tf" and (route := oracle.route(op)):
            self.findings.append(
                Diagnostic.at(op, "reference-route", f"TensorFlow ran this op {route}.", severity="note")
            )
        points = [self.checkpoints.get(value) for value in op.outputs]
        folded = all(point and point.target.data is not None for point in points)
        limits: Sequence[Bound] = [None] * len(results)
        if not folded:
            limits = bounds(op, arrays, [self.errors.get(value) for value in op.inputs], results)
        if op.outputs and op.output in self.recorded:
            recorded, limit = self.recorded[op.output]
            results, limits = [recorded], [limit]
        self.expected.update(zip(op.outputs, results))
        excuse = undefined_maxima(op, arrays)
        group = {each: read for value in op.inputs for each, read in self.fused.get(value, {}).items()} | {op: arrays}
        for value in dying:
            self.expected.pop(value)
            self.errors.pop(value, None)
            self.fused.pop(value, None)
        for value, point, result, limit in zip(op.outputs, points, results, limits):
            if not point:
                self.errors[value], self.fused[value] = limit, group
            elif point.target.data is None or value in self.source.outputs:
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
        alone = device.download(self.isolated.reach(point.isolated, point.target), dtype).astype(
            expected.dtype, copy=False
        )
        difference = measure(expected, alone, limit, excuse)
        channels_first = any(str(op.attrs.get("data_format")).startswith("NC") for op in group)
        spread = detail(expected, alone, difference.index, channels_first) if difference.error else None
        del alone
        self._restart(point, device.upload(expected.astype(dtypes.to_numpy(dtype), copy=False), dtype))
        with self._timed(device.name):
            tensor = self.whole.reach(point.accumulated, point.target)
        drift, size = (
            measure(expected, device.download(tensor, dtype).astype(expected.dtype, copy=False)).error,
            scale(expected),
        )
        self.outputs[value] = (drift, size)
        layer = " + ".join(dict.fromkeys(op.layer or f"line {op.line}" for op in group if op.layer or op.line))
        self.findings += _findings(layer, [*group][-1], difference, expected.size, self.reference)
        if value in self.source.outputs:
            self.findings += self._remarks([*group][-1], expected, drift, size)
        elif drift > _DRIFT[value.dtype in dtypes.HALVES] * size:
            self._drifted = self._drifted or layer
        if point.isolated or difference.mismatches:
            window = _window(group, int(np.ravel_multi_index(difference.index, expected.shape)) if expected.ndim else 0)
            first = difference.mismatches and value not in self.recorded and all(each.ok for each in self.checks)
            failing = group if first else {}
            self.checks.append(
                LayerCheck(layer, tuple(group), difference, limit is None, drift, size, spread, window, failing)
            )

    def _remarks(self, op: Op, expected: Array, drift: float, size: float) -> Iterator[Diagnostic]:
        """What the verdict on the layers does not tell about an output."""
        explained = any(each.blocks or each.code == "nan-differs" for each in self.findings)
        if drift > _DRIFT[op.output.dtype in dtypes.HALVES] * size and not explained:
            text = (
                f"End to end, this output is off by up to {drift:.3g}, on values up to {size:.3g}. Each layer is right "
                f"on its own, but from {self._drifted or op.layer} on, the model magnifies differences in rounding, as "
                "a floor, a comparison or an argmax does near a tie."
            )
            yield Diagnostic.at(op, "drift", text, severity="note")
        if not size and expected.size and not np.isfinite(expected.astype(np.float32)).any():
            text = "On these inputs this output is all NaN or infinite, so the agreement says little."
            yield Diagnostic.at(op, "not-finite", text, repair="Give inputs that suit the model.", severity="note")

    def _restart(self, point: Checkpoint, tensor: Any) -> None:
        """Later layers start from TensorFlow's value, not from ours."""
        self.isolated.put(point.target, tensor)
        for op in point.undone:
            perms = op.attrs.get("perms")
            tensor = (
                tensor.transpose(tuple(np.argsort(perms).tolist())) if perms else tensor.reshape(op.inputs[0].shape)
            )
            if op.name == "tx.widen":
                tensor = tensor.astype(dtypes.to_numpy(op.inputs[0].dtype))
            self.isolated.put(op.inputs[0], tensor)


def _window(group: Group, flat_index: int) -> WorstWindow | None:
    """The window behind an element, if the group is one window op, with at most reshapes and a bias around it."""
    windows = [op for op in group if is_window(op) and op.dialect == "tf"]
    if len(windows) != 1 or any(op.kind not in _AROUND_A_WINDOW for op in group if op not in windows):
        return None
    bias = next((arrays[1] for op, arrays in group.items() if op.kind == "BiasAdd"), None)
    return worst_window(windows[0], group[windows[0]], flat_index, bias)


def _findings(layer: str, op: Op, found: Difference, size: int, reference: str) -> Iterator[Diagnostic]:
    if found.mismatches:
        allowed = f"may differ by {found.bound:.3g}" if found.bound else "must be equal"
        text = (
            f"{found.mismatches:,} of {size:,} elements differ. At {list(found.index)} {reference} has "
            f"{found.expected:.9g} and TOSA has {found.got:.9g}; they {allowed}."
        )
        yield Diagnostic("mismatch", text, op, layer, op.line)
    if found.excused:
        text = (
            f"{found.excused:,} windows that hold NaN, or only -inf, differ. TOSA's closest mode, IGNORE, skips NaN "
            "and gives NaN or -inf for a window with nothing else. TensorFlow gives the lowest finite number there, "
            "and in 3-D its answer depends on where the NaN stands."
        )
        yield Diagnostic("nan-differs", text, op, layer, op.line, severity="note")


def _compare(
    source: Graph,
    final: Graph,
    steps: Sequence[Step],
    inputs: Sequence[Array],
    device: Device,
    progress: bool,
    recording: Recording | None = None,
) -> Comparison:
    from tqdm.auto import tqdm

    source = replace(source, ops=source.needed_for(source.outputs))
    run = _Lockstep(source, final, steps, inputs, device, recording or Recording())
    work = {op: sum(value.size for value in op.outputs if value.type.static) for op in source.ops}
    style = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(
        total=sum(work.values()), desc="Comparing", bar_format=style, delay=1, leave=False, disable=not progress
    ) as bar:
        try:
            for op, dying in last_uses(source.ops).items():
                run.advance(op, dying)
                bar.update(work[op])
        except ConversionError as error:
            repair = "If the inputs are the cause, give ones that suit the model."
            run.findings.append(Diagnostic.at(op, "not-compared", f"The comparison stops here. {error}", repair=repair))
    names = source.output_names or ("",) * len(source.outputs)
    outputs = tuple(
        OutputCheck(name, value.type, *run.outputs[value])
        for name, value in zip(names, source.outputs)
        if value in run.outputs
    )
    layers = by_layer(run.checks)
    return Comparison(device.name, tuple(run.findings), layers, outputs, run.seconds, device.model, run.reference)


def _flushed(array: Array) -> Array:
    """TensorFlow's kernels read subnormal numbers as zero, and TOSA allows either, so both sides get zeros."""
    if array.dtype.name not in ("float32", "bfloat16"):
        return array
    return np.where(np.abs(array) < np.finfo(np.float32).tiny, np.zeros((), array.dtype), array)


def compare(trace: Trace, given: Sequence[Any], device: Device, seed: int = 0, progress: bool = True) -> Comparison:
    """Compare a legalization with its source, on the given arrays and on seeded random ones where none is given."""
    source = trace.model.graph
    if not all(value.type.static and dtypes.is_numeric(value.dtype) for value in source.inputs):
        return Comparison(device.name, trace.diagnostics, device_model=device.model, trace=trace)
    inputs = [_flushed(array) for array in feeds(source.inputs, given, seed)]
    trace.carried(inputs)  # refuses what the TOSA function cannot be given
    recording = record(trace.model, inputs) if trace.ok and trace.model.from_tflite else Recording()
    found = _compare(source, trace.graph, trace.steps, inputs, device, progress, recording)
    own = _own_ops(source)
    text = f"{own} of the source's ops are TOSA already. Both sides run them here, which checks only their repairs."
    notes = (Diagnostic("own-reference", text, severity="note"),) * (found.reference == "the source")
    diagnostics = trace.diagnostics + notes + recording.findings + found.diagnostics
    return replace(found, diagnostics=diagnostics, trace=trace, given=tuple(given), seed=seed)


def compare_step(trace: Trace, step: Step, device: Device, seed: int = 0) -> Comparison:
    """Run a step's two sides on the same inputs: random floats, or the model's own values if it reads indices."""
    if step.unrunnable:
        raise ConversionError(f"This step cannot be run. {step.unrunnable}")
    before, after = step.sides()
    given: Sequence[Array | None] = [None] * len(before.inputs)
    if not all(dtypes.is_float(value.dtype) for value in before.inputs):
        graph = trace.graph_at(trace.steps.index(step))
        inputs = feeds(graph.inputs, [None] * len(graph.inputs), seed)
        given = execute(Graph(graph.inputs, graph.needed_for(before.inputs), before.inputs), inputs, device)
    return _compare(before, after, [step], feeds(before.inputs, given, seed), device, progress=False)
