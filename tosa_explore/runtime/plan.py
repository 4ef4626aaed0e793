"""Runs a graph. It is checked, grouped and given its kernels and weights once, and that plan serves every later run."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..ir import Array, Graph, Op, Value, last_uses
from .convolutions import Sums
from .cuda.replay import Replay
from .devices import Device
from .elements import as_stored, storage, widen
from .executor import failing_as, is_ready, run_op
from .fused import Fused
from .kernels import KERNELS
from .kernels.registry import is_replayable
from .kernels.windows import makes_sums, run_pool, sums_for, with_bias
from .pools import Pool
from .stages import Stage, stages_of
from .threads import serial_blas

Live = dict[Value, Any]
_MOST_REPLAYED = 1 << 26
"""Elements in a plan's inputs and results. A replay keeps their memory, and with more it saves little time."""


class _Step(NamedTuple):
    run: Callable[[Live], Sequence[Any]]
    outputs: tuple[Value, ...]
    dying: list[Value]


def _finish(stage: Stage, biases: Sequence[Value | None], operands: Sequence[Value]) -> Callable[..., Any]:
    def finish(xp: Any, *tensors: Any) -> Any:
        live: dict[Value | None, Any] = dict(zip(operands, tensors[len(stage.windows) :]))
        for window, sums, bias in zip(stage.windows, tensors, biases):
            live[window.op.output] = with_bias(xp, window.op, sums, live.get(bias))
        for op in stage.ops:
            [live[op.output]] = KERNELS[op.kind](xp, op, *(live[value] for value in op.inputs))
        return live[stage.last.output]

    return finish


def _bias(op: Op) -> Value | None:
    return None if op.kind == "matmul" else op.inputs[2]


class _Planner:
    def __init__(self, graph: Graph, device: Device) -> None:
        self.device, self.stages = device, stages_of(graph)
        self.sums: dict[Op, Sums] = {}
        self.constants: Live = {}
        for stage in self.stages:
            with failing_as(stage.last, device):
                self._load(stage)

    def _load(self, stage: Stage) -> None:
        device, heads = self.device, [each for each in stage.windows if makes_sums(each.op)]
        for window in heads:
            self.sums[window.op] = sums_for(device.xp, window.op, device.constant(window.op.inputs[1]), window.axes)
        if is_ready(stage.last):
            reads = (*stage.inputs, *(_bias(each.op) for each in heads))
            self.constants |= {value: device.constant(value) for value in reads if value and value.data is not None}

    def runner(self, stage: Stage) -> Callable[[Live], Sequence[Any]]:
        op, device = stage.last, self.device
        if not is_ready(op):
            return lambda live: run_op(op, live.__getitem__, device)
        run = self._ready(stage)

        def named(live: Live) -> Sequence[Any]:
            with failing_as(op, device):
                return run(live)

        return named

    def _ready(self, stage: Stage) -> Callable[[Live], Sequence[Any]]:
        op, xp = stage.last, self.device.xp
        if stage.is_fused:
            return self._fused(stage)
        if stage.windows:
            [window] = stage.windows
            pool = replace(Pool.of(op), axes=window.axes, fill=window.fill)
            return lambda live: [run_pool(xp, pool, live[window.data])]
        return lambda live: KERNELS[op.kind](xp, op, *(live[value] for value in op.inputs))

    def _fused(self, stage: Stage) -> Callable[[Live], Sequence[Any]]:
        xp, result = self.device.xp, stage.last.output
        heads, biases = [self.sums[each.op] for each in stage.windows], [_bias(each.op) for each in stage.windows]
        operands = list(dict.fromkeys([*filter(None, biases), *stage.operands]))
        finish = _finish(stage, biases, operands)
        fused = Fused(xp, heads, finish, result.shape, storage(result.dtype), len(stage.ops))

        def run(live: Live) -> list[Any]:
            data = [widen(xp, live[each.data], each.data.dtype) for each in stage.windows]
            return [fused(data, [live[value] for value in operands])]

        return run


class Plan:
    def __init__(self, graph: Graph, device: Device) -> None:
        planner = _Planner(graph, device)
        dying = last_uses(planner.stages, graph.outputs)
        self.steps = [_Step(planner.runner(stage), stage.outputs, dying[stage]) for stage in planner.stages]
        self._constants, self._inputs, self._device = planner.constants, graph.inputs, device
        held = sum(value.size for value in (*graph.inputs, *(each for step in self.steps for each in step.outputs)))
        self.is_replayable = (
            device.xp is not np
            and held <= _MOST_REPLAYED
            and all(is_ready(op) and is_replayable(op) for op in graph.ops)
        )
        self.replay: Replay | None = None
        self._runs = itertools.count(1)

    def run(self, inputs: Live) -> Live:
        """Takes tensors on the device. The graph's outputs are among those that it gives, unless they are constants."""
        live = self._constants | inputs
        with serial_blas, np.errstate(all="ignore"):  # infinities and NaN are results like any other
            for step in self.steps:
                live.update(zip(step.outputs, step.run(live)))
                for value in step.dying:
                    del live[value]
        return live

    @contextmanager
    def results(self, arrays: Sequence[Array]) -> Iterator[Live]:
        """Takes arrays on the host. The first run compiles the kernels, and the second records them to be replayed."""
        cupy = self._device.xp
        stored = [as_stored(np.asarray(array), value.dtype) for value, array in zip(self._inputs, arrays)]
        if self.is_replayable and next(self._runs) == 2:
            with suppress(cupy.cuda.runtime.CUDARuntimeError, MemoryError):  # then it goes on step by step
                self.replay = Replay(cupy, lambda tensors: self.run(dict(zip(self._inputs, tensors))), stored)
        if self.replay:
            with self.replay.results(stored) as live:
                if live is not None:  # after a fault, the run below says which op met it
                    yield live
                    return
        yield self.run({value: self._device.upload(array, value.dtype) for value, array in zip(self._inputs, arrays)})


def plan_for(graph: Graph, device: Device) -> Plan:
    if graph not in device.plans:
        device.plans[graph] = Plan(graph, device)
    plan: Plan = device.plans[graph]
    return plan


def execute(graph: Graph, inputs: Sequence[Array], device: Device) -> list[Array]:
    """The graph's outputs, as arrays that share no memory with the inputs, the weights or each other."""
    with plan_for(graph, device).results(inputs) as live:
        outputs = [
            device.download(live[each], each.dtype) if each.data is None else each.data for each in graph.outputs
        ]
    results: list[Array] = []
    for array in outputs:
        shared = any(np.may_share_memory(array, other) for other in (*inputs, *results))
        results.append(array.copy() if shared or not (array.flags.writeable and array.flags.c_contiguous) else array)
    return results
