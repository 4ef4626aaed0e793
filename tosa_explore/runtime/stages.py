"""Groups the ops of a graph into stages, so that most tensors between them are never held whole."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from ..dialects import window_kind, window_of
from ..geometry import Axis
from ..ir import Graph, Op, Value, dtypes
from .conditions import can_break, with_conditions_settled
from .elements import AS_BITS, numbers
from .executor import is_ready
from .kernels.registry import is_fusable
from .kernels.windows import axes_of, makes_sums

_MOST_OPS = 24  # a CUDA kernel's arguments may take 4 kB
_MOST_HELD = 8  # tensors as large as its result that a stage reads. All are alive at once, as in a running sum


@dataclass(frozen=True)
class WindowOp:
    """A pool or a convolution that reads `data` directly, in place of a slice of it or a padded copy."""

    op: Op
    data: Value
    axes: tuple[Axis, ...]
    fill: float | None = None
    """For a pool, the number that its padding holds, if the padding counts."""


@dataclass(eq=False)
class Stage:
    """Convolutions and the elementwise ops after them, or a pool, or else any one op."""

    ops: list[Op]
    """In order, without the window ops."""
    is_fused: bool = False
    windows: list[WindowOp] = field(default_factory=list)

    @property
    def last(self) -> Op:
        return self.ops[-1] if self.ops else self.windows[0].op

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self.last.outputs

    @property
    def operands(self) -> list[Value]:
        """What its `ops` read from outside the stage."""
        made = {each.op.output for each in self.windows} | {value for op in self.ops for value in op.outputs}
        return list(dict.fromkeys(value for op in self.ops for value in op.inputs if value not in made))

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (*(each.data for each in self.windows), *self.operands)


def _through_slice(window: WindowOp, cut: Op) -> WindowOp | None:
    """The cells that are cut off become negative padding. That works only on a side that has none of its own."""
    whole, starts = cut.inputs[0], numbers(cut, 1)
    axes = []
    for axis, size, start in zip(window.axes, whole.shape[1:], starts[1:]):
        rest = size - start - axis.size
        if (start and axis.before) or (rest and axis.after):
            return None
        axes.append(axis.absorbed(start, rest))
    keeps_others = (whole.shape[0], whole.shape[-1]) == (cut.output.shape[0], cut.output.shape[-1])
    return replace(window, data=whole, axes=tuple(axes)) if keeps_others else None


def _is_finite(weight: Value) -> bool:
    assert weight.data is not None
    return bool(np.isfinite(weight.data).all())


def _through_pad(window: WindowOp, pad: Op) -> WindowOp | None:
    amounts, [fill] = numbers(pad, 1), numbers(pad, 2)
    if any(amounts[:2] + amounts[-2:]) or pad.output.dtype in AS_BITS:
        return None
    pairs = zip(window.axes, amounts[2::2], amounts[3::2])
    axes = tuple(axis.absorbed(-before, -after) for axis, before, after in pairs)
    if any(axis.size < 1 for axis in axes):
        return None
    if makes_sums(window.op):
        zero = 0 if dtypes.is_float(pad.output.dtype) else numbers(window.op, -2)[0]
        adds_nothing = fill == zero and _is_finite(window.op.inputs[1])  # zero times infinity is NaN
        return replace(window, data=pad.inputs[0], axes=axes) if adds_nothing else None
    has_padding = any(axis.before > 0 or axis.after > 0 for axis in window.axes)
    return None if has_padding else replace(window, data=pad.inputs[0], axes=axes, fill=fill)


def _window_op(op: Op, producers: dict[Value, Op]) -> WindowOp:
    window = WindowOp(op, op.inputs[0], axes_of(op))
    for kind, through in (("slice", _through_slice), ("pad", _through_pad)):
        before = producers.get(window.data)
        if op.kind != "matmul" and before and before.kind == kind and is_ready(before):
            window = through(window, before) or window
    return window


def _is_pointwise(op: Op) -> bool:
    return op.kind == "matmul" or (window_kind(op) == "conv" and max(window_of(op).each("kernel")) == 1)


def _can_join(op: Op, stage: Stage) -> bool:
    """`stage` alone reads the op's result. Several convolutions share a stage only if any blocks suit them all."""
    if not stage.is_fused or op.output.shape != stage.last.output.shape or not is_ready(op):
        return False
    if any(each.data is op.output for each in stage.windows) or len(stage.ops) + len(stage.windows) >= _MOST_OPS:
        return False
    if len({value for value in stage.inputs if value.data is None and value.size >= op.output.size}) >= _MOST_HELD:
        return False
    if makes_sums(op):
        return not stage.windows or all(map(_is_pointwise, (op, stage.windows[0].op)))
    return is_fusable(op)


def stages_of(graph: Graph) -> list[Stage]:
    """In an order in which they can run. An op that only a window read, which now reads past it, is left out."""
    producers, stages = graph.producers(), list[Stage]()
    readers: dict[Value, set[Stage | None]] = defaultdict(set, {value: {None} for value in graph.outputs})
    bypassed = set[Value]()
    for op in reversed(with_conditions_settled(graph.ops, is_ready)):
        reading = {stage for value in op.outputs for stage in readers[value]}
        if not reading and not bypassed.isdisjoint(op.outputs):
            if op.kind == "slice":
                bypassed.add(op.inputs[0])
            continue
        stage = next(iter(reading)) if len(reading) == 1 else None
        if not (stage and _can_join(op, stage)):
            stage = Stage([], is_ready(op) and (makes_sums(op) or is_fusable(op)))
            stages.append(stage)
        reads = op.inputs
        if is_ready(op) and (makes_sums(op) or window_kind(op) in ("max", "avg")) and not can_break(op):
            stage.windows.append(_window_op(op, producers))
            bypassed.add(op.inputs[0])
            reads = (stage.windows[-1].data,)
        else:
            stage.ops.insert(0, op)
        for value in reads:
            readers[value].add(stage)
    return stages[::-1]
