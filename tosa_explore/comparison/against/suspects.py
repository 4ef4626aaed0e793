"""Tries the usual faults on our own conversion of a layer. One that gives their very tensor is the cause."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...dialects import Operand, Trait, constant_operands, has, term_count, window_kind
from ...errors import ConversionError
from ...ir import Array, Graph, Op, Type, Value, constant
from .structure import is_heavy, variables

_WORK = 3e10  # multiply-adds, over all the trials for one layer
_OVERHEAD = 3e5  # the multiply-adds that take as long as running any op at all
_LEAST_TRIALS, _MOST_TRIALS = 40, 400
_ROUNDINGS = {"DOUBLE_ROUND": "rounds twice", "SINGLE_ROUND": "rounds once"}
_RESCALE_OPERANDS = {1: "multiplier", 2: "shift", 3: "input zero point", 4: "output zero point"}
_CAUSES = {"pad": "padding", "out_pad": "padding", "min_val": "clamp limit", "max_val": "clamp limit"}
_ACTIVATIONS = ("clamp", "sigmoid", "tanh", "table")


class Suspect(NamedTuple):
    cause: str
    sentence: str
    op: Op
    instead: tuple[Op, ...]


def _with_attrs(op: Op, **attrs: object) -> tuple[Op]:
    return (replace(op, attrs={**op.attrs, **attrs}),)


def _with_operand(op: Op, index: int, data: Array) -> Op:
    return replace(op, inputs=(*op.inputs[:index], constant(data, op.inputs[index].dtype), *op.inputs[index + 1 :]))


def _left_out(op: Op) -> tuple[Op]:
    return (op.derived("tosa.identity", op.inputs[:1], op.outputs),)


def _other_pads(pads: Sequence[int]) -> list[list[int]]:
    pairs = list(zip(pads[::2], pads[1::2]))
    moves: list[Callable[[int, int], tuple[int, int]]] = [
        lambda before, after: (after, before),
        lambda before, after: (before + after, 0),
        lambda before, after: (0, before + after),
    ]
    found = dict.fromkeys(tuple(pad for pair in pairs for pad in move(*pair)) for move in moves)
    return [list(each) for each in found if list(each) != list(pads)]


def _wrong_side(op: Op, pads: Sequence[int], right: Sequence[int], instead: tuple[Op]) -> Suspect:
    return Suspect(
        "padding", f"The padding is on the wrong side: it is {list(pads)} and not {list(right)}.", op, instead
    )


def _padding(op: Op) -> Iterator[Suspect]:
    for key in op.attrs.keys() & {"pad", "out_pad"}:
        for pads in _other_pads(op.attrs[key]):
            yield _wrong_side(op, pads, op.attrs[key], _with_attrs(op, **{key: tuple(pads)}))
    if op.kind == "pad" and (right := op.inputs[1].data) is not None:
        for pads in _other_pads(right.tolist()):
            yield _wrong_side(op, pads, right.tolist(), (_with_operand(op, 1, np.array(pads)),))
    if window_kind(op) == "avg" and any(op.attrs["pad"]):
        (x, zero_point, _), widths = op.inputs, [0, 0, *op.attrs["pad"], 0, 0]
        padded = Value(Type(tuple(map(sum, zip(x.shape, widths[::2], widths[1::2]))), x.dtype))
        pad = op.derived("tosa.pad", [x, constant(widths, "index"), zero_point], [padded])
        pool = replace(*_with_attrs(op, pad=(0, 0, 0, 0)), inputs=(padded, *op.inputs[1:]))
        text = "The padding is counted in the average. The source divides by the real cells alone."
        yield Suspect("padding counted", text, op, (pad, pool))


def _weights(op: Op) -> Iterator[Suspect]:
    if not is_heavy(op) or len(op.inputs) < 4 or (weight := op.inputs[1].data) is None:
        return
    last = weight.ndim - 1
    if window_kind(op):
        spatial = (0, 1) if window_kind(op) == "depthwise" else tuple(range(1, last))
        wrong = {
            "its height and width are swapped": weight.swapaxes(*spatial[-2:]),
            "its inputs and outputs are swapped": weight.swapaxes(0, last),
            "it is turned by half a turn": np.flip(weight, spatial),
            "it is still in TensorFlow's layout": np.moveaxis(weight, 0, last).reshape(weight.shape),
            "it is in PyTorch's layout": np.moveaxis(weight, last, 1).reshape(weight.shape),
        }
    else:
        wrong = {"its inputs and outputs are swapped": weight.swapaxes(1, 2).reshape(weight.shape)}
    for how, data in wrong.items():
        if data.shape == weight.shape and not np.array_equal(data, weight):
            yield Suspect("transposed weight", f"The weight is transposed: {how}.", op, (_with_operand(op, 1, data),))


def _missing_bias(op: Op) -> Iterator[Suspect]:
    text = "The bias is missing."
    if window_kind(op) and len(op.inputs) > 3 and (bias := op.inputs[2].data) is not None and bias.any():
        yield Suspect("missing bias", text, op, (_with_operand(op, 2, np.zeros_like(bias)),))
    if op.kind == "add" and op.inputs[1].data is not None and op.inputs[0].type == op.output.type:
        yield Suspect("missing bias", text, op, _left_out(op))


def _operand_name(op: Op, index: int) -> str:
    if op.kind == "rescale":
        return _RESCALE_OPERANDS[index]
    zero_points = [at for at, role in constant_operands(op).items() if role is Operand.ZERO_POINT]
    if index in zero_points:
        second = "weight" if term_count(op) and window_kind(op) != "avg" else "output"
        return f"{'input' if index == zero_points[0] else second} zero point"
    if is_heavy(op):
        return "bias" if index == 2 else "weight"
    return "table" if op.kind == "table" else "constant"


def _other_constant(op: Op, index: int, data: Array) -> Suspect:
    name, right = _operand_name(op, index), np.asarray(op.inputs[index].data)
    if right.size == 1:
        text = f"The {name} is {data.item():.9g} and not {right.item():.9g}."
    else:
        text = f"The {name} differs in {np.count_nonzero(data != right):,} of its {right.size:,} numbers."
    return Suspect("zero point" if "zero point" in name else name, text, op, (_with_operand(op, index, data),))


def _zero_points(op: Op) -> Iterator[Suspect]:
    for index, value in enumerate(op.inputs):
        if value.data is not None and value.dtype == "i8" and "zero point" in _operand_name(op, index):
            right = int(value.data.item())
            for number in dict.fromkeys((0, -right, right ^ -128, right + 1, right - 1)):
                if number != right and -128 <= number < 128:
                    yield _other_constant(op, index, np.array([number]))


def _other_rounding(op: Op, is_ours: bool = True) -> Iterator[Suspect]:
    if (mode := op.attrs.get("rounding_mode")) in _ROUNDINGS and op.attrs["scale32"]:
        [other] = _ROUNDINGS.keys() - {mode}
        wrong, right = (other, mode) if is_ours else (mode, other)
        text = f"It is the rounding: the rescale {_ROUNDINGS[wrong]}, with {wrong}, and the source {_ROUNDINGS[right]}."
        yield Suspect("rounding", text, op, _with_attrs(op, rounding_mode=other))


def _missing_activation(op: Op) -> Iterator[Suspect]:
    if op.kind in _ACTIVATIONS and op.output.type == op.inputs[0].type:
        text = f"The activation is missing. It would be a {op.name}."
        yield Suspect("missing activation", text, op, _left_out(op))


def mendings(op: Op) -> Iterator[Suspect]:
    """Changes to an op of theirs. One that makes their layer agree is the cause too."""
    yield from _other_rounding(op, is_ours=False)
    if op.kind == "clamp":
        text = "It clamps from {min_val:.9g} to {max_val:.9g}, and the source does not.".format_map(op.attrs)
        yield Suspect("extra clamp", text, op, _left_out(op))


def _taken_from(twin: Op, op: Op) -> Iterator[Suspect]:
    """Each attribute and each constant in which an op of theirs differs from ours."""
    for key in op.attrs.keys() & twin.attrs.keys():
        if (wrong := twin.attrs[key]) != (right := op.attrs[key]):
            wrong, right = (list(each) if isinstance(each, tuple) else each for each in (wrong, right))
            cause = _CAUSES.get(key, key)
            yield Suspect(
                cause, f"Its `{key}` is {wrong} and not {right}.", op, _with_attrs(op, **{key: twin.attrs[key]})
            )
    for index, (ours, theirs) in enumerate(zip(op.inputs, twin.inputs)):
        if ours.data is None or theirs.data is None or ours.type != theirs.type:
            continue
        if not np.array_equal(ours.data, theirs.data):
            yield _other_constant(op, index, theirs.data)


def usual_suspects(ours: Sequence[Op], theirs: Sequence[Op]) -> list[Suspect]:
    kinds = (_other_rounding, _padding, _missing_activation, _weights, _missing_bias, _zero_points)
    found = [suspect for kind in kinds for op in ours for suspect in kind(op)]
    twins = ((twin, op) for op in ours for twin in theirs if twin.name == op.name and not has(op, Trait.KEEPS_LAYOUT))
    if len(ours) * len(theirs) <= _MOST_TRIALS**2:
        found += (
            suspect
            for twin, op in twins
            if len(variables(twin)) == len(variables(op))
            for suspect in _taken_from(twin, op)
        )
    return found


def with_faults(graph: Graph, suspects: Sequence[Suspect]) -> Graph:
    changes = {each.op: each.instead for each in suspects}
    return replace(graph, ops=tuple(new for op in graph.ops for new in changes.get(op, [op])))


def culprits(graph: Graph, suspects: Sequence[Suspect], explains: Callable[[Graph], bool]) -> list[Suspect]:
    """The first suspect that `explains` accepts, or the same fault in every op that could have it."""
    everywhere: Mapping[tuple[str, str], dict[Op, Suspect]] = defaultdict(dict)
    for suspect in suspects:
        everywhere[suspect.cause, suspect.op.name].setdefault(suspect.op, suspect)
    trials = [[each] for each in suspects]
    work = sum((term_count(op) or 8) * op.output.size + _OVERHEAD for op in graph.ops)
    most = int(min(max(_WORK / (work + 1), _LEAST_TRIALS), _MOST_TRIALS))
    for trial in trials[:most] + [[*each.values()] for each in everywhere.values() if len(each) > 1]:
        with suppress(ConversionError):  # the change made an op illegal
            if explains(with_faults(graph, trial)):
                return trial
    return []
