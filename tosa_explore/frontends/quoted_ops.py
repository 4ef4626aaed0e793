"""What can be made of ops that are quoted without their operands, or beside an error that they do not show."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from .. import verifier
from ..dialects import Operand, constant_operands
from ..ir import Diagnostic, Graph, Op, Value, constant, dtypes
from .logs import Hint, accepts_old_forms
from .model import Model

_DISPUTED_BY = {"zero-point": Operand.ZERO_POINT, "shift": Operand.SHIFT, "result-shape": Operand.RESULT_SHAPE}
"""For the code of a log's error, the operand that may then hold an illegal value."""
_NAMES = {Operand.ZERO_POINT: "zero point", Operand.SHIFT: "shift", Operand.RESULT_SHAPE: "shape"}


class Complaints:
    """What a log's errors say of the ops that it quotes."""

    def __init__(self, hints: Sequence[Hint]) -> None:
        self.any = bool(hints)
        self.mended_by_writing = any(each.mended_by_writing for each in hints)
        self.accept_old_forms = accepts_old_forms(hints)
        disputes = (each for each in hints if each.code in _DISPUTED_BY)
        self._disputed = {(name, _DISPUTED_BY[each.code]) for each in disputes for name in each.op_names}

    def disputed(self, op: Op) -> set[Operand]:
        """An error that names no op may be about any."""
        return {role for role in _NAMES if not self._disputed.isdisjoint([(op.name, role), ("", role)])}


def _only_legal_value(op: Op, index: int) -> Value | None:
    value, role = op.inputs[index], constant_operands(op).get(index)
    if role is Operand.RESULT_SHAPE and op.output.type.static and value.dtype == "index":
        return constant(list(op.output.shape), "index")
    if value.type.dims != (1,) or not dtypes.is_numeric(value.dtype):
        return None
    no_shift = role is Operand.SHIFT and op.inputs[0].dtype != "i32"
    no_zero_point = role is Operand.ZERO_POINT and value.dtype not in ("i8", "ui8", "index")
    return constant([0], value.dtype) if no_shift or no_zero_point else None


def _leaves_out_a_zero_point(op: Op, disputed: Collection[Operand]) -> bool:
    """Before TOSA 1.0 a zero point that is not written is 0. The op's types or the log may say otherwise."""
    is_old = any(role is Operand.ZERO_POINT and at >= len(op.inputs) for at, role in constant_operands(op).items())
    if not is_old or any(key == "quantization_info" or key.endswith("_zp") for key in op.attrs):
        return False
    grids = (value.type.quantization for value in op.inputs)
    return Operand.ZERO_POINT in disputed or any(grid and any(grid.zero_points) for grid in grids)


def _not_shown(op: Op, role: Operand) -> Diagnostic:
    text = f"The {_NAMES[role]} of {op.name} is not shown and cannot be assumed, so the op cannot be repaired."
    return Diagnostic("not-shown", text, line=op.line, repair="Paste the whole function, with its constants.")


def filled_in(graph: Graph, complaints: Complaints) -> tuple[Graph, list[Diagnostic]]:
    """An operand that is not shown gets the one value that is legal, unless the log says that it may have another."""
    free, known, doubts = set(graph.inputs), {}, []
    for op in (op for op in graph.ops if op.outputs):
        disputed, roles = complaints.disputed(op), constant_operands(op)
        if _leaves_out_a_zero_point(op, disputed):
            doubts.append(_not_shown(op, Operand.ZERO_POINT))
        for index, value in enumerate(op.inputs):
            if value in free and roles.get(index) in disputed:
                doubts.append(_not_shown(op, roles[index]))
            elif value in free and (only := _only_legal_value(op, index)):
                known[value] = only
    inputs = tuple(value for value in graph.inputs if value not in known)
    graph = replace(graph, inputs=inputs).with_ops(graph.ops, lambda value: known.get(value, value))
    return graph, list(dict.fromkeys(doubts))


def _unseen_parameters(graph: Graph) -> Iterator[Value]:
    free = set(graph.inputs)
    return (
        value for op in graph.ops for at, value in enumerate(op.inputs) if at in constant_operands(op) and value in free
    )


def nothing_to_repair(graph: Graph, as_quoted: Graph, complaints: Complaints, line: int) -> Diagnostic | None:
    """A finding for quoted ops that would come out of a conversion with the same fault as they went in."""
    if not complaints.any or complaints.mended_by_writing or any(op.dialect != "tosa" for op in graph.ops):
        return None
    found = verifier.check_graph(graph)
    faults = {each.code for each in found if each.blocks}
    if faults - {"outdated"} or (faults and not complaints.accept_old_forms):
        return None
    if any(each.code == "not-checked" for each in found) or any(_unseen_parameters(as_quoted)):
        verdict = "breaks no rule of TOSA that can be checked from it"
    elif faults:
        verdict = "is legal but for its form from before TOSA 1.0, which this tool accepts"
    else:
        verdict = "is legal TOSA 1.0"
    text = f"What is quoted at line {line} {verdict}, so converting it would repair nothing."
    return Diagnostic("nothing-to-repair", text)  # with no line, since no op is at fault


def needs_no_repair(model: Model) -> bool:
    return any(each.code == "nothing-to-repair" for each in model.diagnostics)
