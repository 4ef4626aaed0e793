"""Runs a graph. It is checked, grouped and given its kernels and weights once, and that plan serves every later run."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..ir import Array, Graph, Op, Value
from .convolutions import Dense, Sums
from .cuda import Pending
from .devices import Device
from .elements import storage, widen
from .executor import failing_as, is_ready, last_uses, run_op
from .fused import Fused
from .kernels import KERNELS
from .kernels.registry import ignores_nan
from .kernels.windows import makes_sums, run_pool, sums_for, with_bias
from .pools import Pool
from .stages import Stage, WindowOp, stages_of
from .threads import serial_blas

Live = dict[Value, Any]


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


def _only_clamps(stage: Stage) -> bool:
    """Whether all that follows the stage's one convolution is a bias for each channel and a clamp, in f32."""
    if len(stage.windows) != 1 or [op.kind for op in stage.ops] != ["clamp"] or ignores_nan(stage.last):
        return False
    bias, result = _bias(stage.windows[0].op), stage.last.output
    return bias is not None and bias.shape == result.shape[-1:] and result.dtype == "f32"


class _Planner:
    def __init__(self, graph: Graph, device: Device) -> None:
        self.device, self.stages = device, stages_of(graph)
        self.sums: dict[Op, Sums] = {}
        self.constants: Live = {}
        for stage in self.stages:
            with failing_as(stage.last, device):
                self._load(stage)
        self.pending = {} if device.xp is np else self._left_to_readers(graph)

    def _load(self, stage: Stage) -> None:
        device, heads = self.device, [each for each in stage.windows if makes_sums(each.op)]
        for window in heads:
            self.sums[window.op] = sums_for(device.xp, window.op, device.constant(window.op.inputs[1]), window.axes)
        if is_ready(stage.last):
            reads = (*stage.inputs, *(_bias(each.op) for each in heads))
            self.constants |= {value: device.constant(value) for value in reads if value and value.data is not None}

    def _left_to_readers(self, graph: Graph) -> dict[Value, Pending]:
        """The results whose bias and clamp are done by the one kernel that reads them, which saves a launch."""
        reads = Counter([*graph.outputs, *(value for stage in self.stages for value in stage.inputs)])
        copied = {
            window.data
            for stage in self.stages
            for window in stage.windows
            if (sums := self.sums.get(window.op)) and (not isinstance(sums, Dense) or sums.gathers)
        }
        return {
            stage.last.output: Pending(
                self.constants[stage.windows[0].op.inputs[2]], stage.last.attrs["min_val"], stage.last.attrs["max_val"]
            )
            for stage in self.stages
            if _only_clamps(stage) and stage.last.output in copied and reads[stage.last.output] == 1
        }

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
        xp, result, pending = self.device.xp, stage.last.output, self.pending
        heads, biases = [self.sums[each.op] for each in stage.windows], [_bias(each.op) for each in stage.windows]
        operands = list(dict.fromkeys([*filter(None, biases), *stage.operands]))
        finish = _finish(stage, biases, operands)
        fused = Fused(xp, heads, finish, result.shape, storage(result.dtype), len(stage.ops))

        def data(window: WindowOp, live: Live) -> Any:
            return widen(xp, live[window.data], window.data.dtype)

        def on_cpu(live: Live) -> list[Any]:
            return [fused.on_cpu([data(each, live) for each in stage.windows], [live[value] for value in operands])]

        def on_gpu(live: Live) -> list[Any]:
            sums = [
                head.on_gpu(xp, data(each, live), pending.get(each.data)) for head, each in zip(heads, stage.windows)
            ]
            return sums if result in pending else [fused.finish_on_gpu(*sums, *(live[value] for value in operands))]

        return on_cpu if xp is np else on_gpu


class Plan:
    def __init__(self, graph: Graph, device: Device) -> None:
        planner = _Planner(graph, device)
        dying = last_uses(planner.stages, graph.outputs)
        self.steps = [_Step(planner.runner(stage), stage.outputs, dying[stage]) for stage in planner.stages]
        self._constants = planner.constants

    def run(self, inputs: Live) -> Live:
        """Takes tensors on the device. The graph's outputs are among those that it gives, unless they are constants."""
        live = self._constants | inputs
        with serial_blas, np.errstate(all="ignore"):  # infinities and NaN are results like any other
            for step in self.steps:
                live.update(zip(step.outputs, step.run(live)))
                for value in step.dying:
                    del live[value]
        return live


def plan_for(graph: Graph, device: Device) -> Plan:
    if graph not in device.plans:
        device.plans[graph] = Plan(graph, device)
    plan: Plan = device.plans[graph]
    return plan


def execute(graph: Graph, inputs: Sequence[Array], device: Device) -> list[Array]:
    """The graph's outputs, as arrays that share no memory with the inputs, the weights or each other."""
    live = plan_for(graph, device).run(
        {value: device.upload(array, value.dtype) for value, array in zip(graph.inputs, inputs)}
    )
    results: list[Array] = []
    for value in graph.outputs:
        array = device.download(live[value], value.dtype) if value.data is None else value.data
        shared = any(np.may_share_memory(array, other) for other in (*inputs, *results))
        results.append(array.copy() if shared or not (array.flags.writeable and array.flags.c_contiguous) else array)
    return results
