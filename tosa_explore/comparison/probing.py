"""Computes any value of a legalization on demand: of the source, of the TOSA, or of a graph between two steps."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import ConversionError
from ..ir import Array, Graph, Op, Value, dtypes, in_order, last_uses
from ..legalizer import Result, Step
from ..runtime import Device, can_run, execute, execute_op, feeds
from ..runtime.feeds import sample_inputs
from .alignment import Checkpoint, align
from .check import Check
from .judging import compare_step
from .progress import Progress, ignored

_KEPT_BYTES = 512 << 20


class Sides(NamedTuple):
    """One tensor, computed in two ways from the same inputs."""

    expected: Array
    got: Array


def is_runnable(step: Step) -> bool:
    """Whether running both sides of a step could show anything. It could not for one that only folds or renames."""
    if step.unrunnable:
        return False
    before, after = step.sides()
    computes = bool(after.ops) or len(before.ops) > 1
    return bool(before.inputs) and computes and all(map(can_run, (*before.ops, *after.ops)))


def ops_after(value: Value, ops: Iterable[Op]) -> list[Op]:
    """Those of these ops that depend on the value."""
    reached, found = {value}, []
    for op in ops:
        if not reached.isdisjoint(op.inputs):
            reached.update(op.outputs)
            found.append(op)
    return found


class Probe:
    """Each value is computed by the first op that ever defined it, so the source's come from the reference.

    The latest are kept, so that the next layer costs little. `progress` is told how each computation goes.
    """

    def __init__(self, result: Result, given: Sequence[Array | None], seed: int, device: Device) -> None:
        self.result, self.device = result, device
        self.progress: Progress = ignored
        self._given, self._seed = given or [None] * len(result.source.inputs), seed
        self._kept: OrderedDict[Value, Array] = OrderedDict()
        self._kept_bytes = 0
        self.made_up: set[Value] = set()
        """The values that rest on random numbers, which stood in for the result of an op that cannot be run."""

    @cached_property
    def _inputs(self) -> dict[Value, Array]:
        source = self.result.source
        if not all(value.type.static for value in source.inputs):
            raise ConversionError("The shapes of the model's inputs are not all known.")
        if not all(dtypes.is_numeric(value.dtype) for value in source.inputs):
            return {}  # so all that follows is made up
        return dict(zip(source.inputs, sample_inputs(source, self._given, self._seed)))

    def _tosa_input(self, value: Value) -> Array:
        arrays = self.result.carried([self._inputs[each] for each in self.result.source.inputs])
        return arrays[self.result.graph.inputs.index(value)]

    @cached_property
    def _makers(self) -> dict[Value, Op]:
        added = {value: op for step in reversed(self.result.steps) for op in step.added for value in op.outputs}
        return added | self.result.source.producers()

    @cached_property
    def checkpoints(self) -> dict[Value, Checkpoint]:
        result, source = self.result, self.result.source
        return align(source, result.graph, result.steps, skipped=result.precision.narrowed)

    def _keep(self, value: Value, array: Array) -> None:
        self._kept_bytes += array.nbytes - (self._kept.pop(value).nbytes if value in self._kept else 0)
        self._kept[value] = array
        while self._kept_bytes > _KEPT_BYTES and len(self._kept) > 1:
            self._kept_bytes -= self._kept.popitem(last=False)[1].nbytes

    def _stand_in(self, value: Value) -> Array:
        if not value.type.static:
            raise ConversionError("It reads a tensor whose shape is not known.")
        self.made_up.add(value)
        return feeds([value], [None], self._seed)[0]

    def values(self, wanted: Sequence[Value]) -> list[Array]:
        """Raises ConversionError or InputError if they cannot be had."""
        live = dict(self._inputs)

        def maker(value: Value) -> Op | None:
            if value.data is not None or value in live:
                return None
            op = self._makers.get(value)
            if value not in self._kept and op and can_run(op):
                return op
            if self._inputs and value in self.result.graph.inputs:
                live[value] = self._tosa_input(value)
            else:
                live[value] = self._kept[value] if value in self._kept else self._stand_in(value)
            return None

        ops = in_order([op for op in map(maker, wanted) if op], maker)
        for done, (op, dying) in enumerate(last_uses(ops, wanted).items()):
            self.progress(done / len(ops))
            for value, array in zip(op.outputs, execute_op(op, [live.get(each, each.data) for each in op.inputs])):
                live[value] = array
                self._keep(value, array)
            if not self.made_up.isdisjoint(op.inputs):
                self.made_up.update(op.outputs)
            for value in dying:
                del live[value]
        return [np.asarray(live.get(value, value.data)) for value in wanted]

    @cached_property
    def _first_steps(self) -> dict[Value, Step]:
        """For each value that the source lacks, the step that brought it in."""
        in_source = self.result.source.producers()
        made = ((value, step) for step in reversed(self.result.steps) for op in step.added for value in op.outputs)
        return {value: step for value, step in made if value not in in_source}

    def way_into_source(self, value: Value) -> tuple[list[Op], Value]:
        """The ops that lead from a value between two steps to one that the source has too, and that value."""
        way: list[Op] = []
        while step := self._first_steps.get(value):
            way += ops_after(value, step.added)
            if (later := next((each for op in reversed(way) for each in op.outputs), value)) is value:
                break
            value = later
        return way, value

    def layer(self, values: Sequence[Value]) -> Sides:
        """The last of a layer's checkpoints. The TOSA starts from the reference's inputs to the whole layer."""
        points = [self.checkpoints[value] for value in values]
        ops = tuple(dict.fromkeys(op for point in points for op in point.isolated))
        made = {value for op in ops for value in op.outputs}
        read = (*(value for op in ops for value in op.inputs), points[-1].target)
        inputs = tuple(dict.fromkeys(value for value in read if value.data is None and value not in made))
        *arrays, expected = self.values([*inputs, values[-1]])
        [got] = execute(Graph(inputs, ops, (points[-1].target,)), arrays, self.device)
        return Sides(expected, got.astype(expected.dtype, copy=False))

    def step(self, step: Step) -> tuple[Check, Sides | None]:
        """A step that `is_runnable`, on the model's own values. It has no sides if the run stopped."""
        before, after = step.sides()
        arrays = self.values(before.inputs)
        check = compare_step(self.result, step, arrays, self.device)
        if check.has("not-compared"):
            return check, None
        return check, Sides(execute(before, arrays, self.device)[0], execute(after, arrays, self.device)[0])
