"""A 3-D pool three ways: in TensorFlow, in one direct pass, and as TOSA's two 2-D pools."""

from dataclasses import dataclass
from typing import Any

from .. import oracle
from ..errors import InputError
from ..ir import Array, Op, window_of
from ..legalizer import Trace
from ..runtime import Device, feeds, run_op
from ..runtime.devices import CPU
from ..runtime.kernel_check import seconds
from ..runtime.ops import run_pool
from ..runtime.pools import Pool
from .alignment import align
from .measure import measure


@dataclass(frozen=True)
class Form:
    layer: str
    name: str
    device: str
    seconds: float
    error: float
    """The largest difference from TensorFlow."""


@dataclass(frozen=True, repr=False)
class Forms:
    rows: tuple[Form, ...]


def _forms(op: Op, two_pools: tuple[Op, ...], data: Array, device: Device) -> list[Form]:
    window, dtype = window_of(op), op.output.dtype
    [expected], tensor = oracle.evaluate(op, [data]), device.upload(data, dtype)

    def direct() -> Any:
        return run_pool(device.xp, Pool(window.kind, window.axes, dtype, ignore_nan=True), tensor)

    def as_tosa() -> Any:
        held = tensor
        for each in two_pools:  # a chain, in which each op reads the one before
            [held] = run_op(each, {each.inputs[0]: held}.__getitem__, device)
        return held

    rows = [Form(op.layer, "TensorFlow", "cpu", seconds(lambda: oracle.evaluate(op, [data]), CPU), 0)]
    for name, work in (("direct 3-D", direct), ("two 2-D pools", as_tosa)):
        error = measure(expected, device.download(work(), dtype)).error
        rows.append(Form(op.layer, name, device.name, seconds(work, device), error))
    return rows


def pool_forms(trace: Trace, device: Device, seed: int) -> Forms:
    """For each channels-last 3-D pool in a model, on seeded random data of its own shape."""
    points, rows = align(trace.model.graph, trace.graph, trace.steps), []
    for op in trace.model.graph.ops:
        if op.kind in ("MaxPool3D", "AvgPool3D") and op.output in points and not window_of(op).channels_first:
            rows += _forms(op, points[op.output].isolated, feeds(op.inputs, [None], seed)[0], device)
    if not rows:
        raise InputError(f"{trace.model.name} has no channels-last 3-D pool.")
    return Forms(tuple(rows))
