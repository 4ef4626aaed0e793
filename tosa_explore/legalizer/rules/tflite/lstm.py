"""TFLite's fused LSTM, unrolled over time."""

from typing import NamedTuple

from ....dialects.tfl.row import is_absent
from ....ir import Op, Value
from ....limits import MAX_UNROLLED_OPS
from ...builder import Builder
from ...formulas import Term
from ...rule import Decline
from .declaring import float_rule
from .floats import dense

_OPS_PER_STEP = 25
_ACTIVATIONS = {"TANH": "Tanh", "RELU": "Relu", "RELU6": "Relu6", "NONE": "Identity"}


class _Gate(NamedTuple):
    weight: Value
    recurrent_weight: Value
    peephole: Value | None
    bias: Value


def _gates(op: Op) -> dict[str, _Gate]:
    """An LSTM with no input gate uses 1 less the forget gate in its place."""
    places = {"input": (1, 5, 9, 12), "forget": (2, 6, 10, 13), "cell": (3, 7, None, 14), "output": (4, 8, 11, 15)}
    return {
        name: _Gate(op.inputs[weight], op.inputs[recurrent], _optional(op, peephole), op.inputs[bias])
        for name, (weight, recurrent, peephole, bias) in places.items()
        if _optional(op, weight)
    }


def _optional(op: Op, index: int | None) -> Value | None:
    return None if index is None or index >= len(op.inputs) or is_absent(op.inputs[index]) else op.inputs[index]


def _clipped(x: Term, limit: float) -> Term:
    return x.apply("minimum", limit).apply("maximum", -limit) if limit > 0 else x


def _step(op: Op, gates: dict[str, _Gate], sums: Value, cell: Term) -> tuple[Value, Term]:
    """The next output and cell state. `sums` has what each gate gets from the input and from the last output."""
    b, units = cell.b, cell.value.shape[-1]

    def activated(x: Term) -> Term:
        return Term(b, b.tf(_ACTIVATIONS[op.attrs["fused_activation_function"]], x.value))

    def summed(name: str) -> Term:
        return Term(b, b.slice_axis(sums, 1, list(gates).index(name) * units, units))

    def opening(name: str, state: Term) -> Term:
        peephole = gates[name].peephole
        return (summed(name) + state * peephole if peephole else summed(name)).apply("sigmoid")

    kept = opening("forget", cell)
    taken = opening("input", cell) if "input" in gates else 1 - kept
    cell = _clipped(kept * cell + taken * activated(summed("cell")), op.attrs.get("cell_clip", 0))
    output = opening("output", cell) * activated(cell)
    if projection := _optional(op, 16):
        output = Term(b, dense(b, output.value, projection))
        output = _clipped(output + bias if (bias := _optional(op, 17)) else output, op.attrs.get("proj_clip", 0))
    return output.value, cell


@float_rule("unidirectional_sequence_lstm", "repair")
def unroll_lstm(op: Op, b: Builder) -> Value:
    """TOSA has no recurrent layer, so each step in time gets ops of its own. The gates' weights are stacked, so one
    product serves all gates, and the input's share of them is worked out for the whole sequence at once."""
    if any(_optional(op, index) for index in range(20, 24)) or op.attrs.get("diagonal_recurrent_tensors"):
        raise Decline("An LSTM with layer normalization or with diagonal recurrent weights is not supported.")
    x, gates, time = op.inputs[0], _gates(op), 0 if op.attrs.get("time_major") else 1
    steps, batch = x.shape[time], x.shape[1 - time]
    if steps * _OPS_PER_STEP > MAX_UNROLLED_OPS:
        raise Decline(f"Its {steps:,} steps would take more than the limit of {MAX_UNROLLED_OPS:,} ops for one layer.")
    weight, recurrent, bias = (
        b.concat([getattr(gate, part) for gate in gates.values()], 0) for part in ("weight", "recurrent_weight", "bias")
    )
    from_input = b.reshape(b.apply("add", dense(b, x, weight), bias), (*x.shape[:2], -1))
    output, cell = b.reshape(op.inputs[18], (batch, -1)), Term(b, b.reshape(op.inputs[19], (batch, -1)))
    outputs = []
    for step in range(steps):
        now = b.reshape(b.slice_axis(from_input, time, step, 1), (batch, -1))
        output, cell = _step(op, gates, b.apply("add", now, dense(b, output, recurrent)), cell)
        outputs.append(b.reshape(output, (1, batch, -1) if time == 0 else (batch, 1, -1)))
    b.say(f"{steps} steps each update {cell.value.shape[-1]} cells through {len(gates)} gates.")
    return b.concat(outputs, time)
