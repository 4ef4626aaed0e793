"""For a layer of theirs that differs: the op at fault, the cause, and the two windows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ...dialects import is_channels_first, is_window
from ...display import count
from ...errors import ExploreError
from ...frontends import Model, load
from ...ir import Array, Graph, Op, Value
from ...legalizer import Rule, legalize
from ...runtime import Device, execute
from ...teaching.excerpts import Excerpt, excerpt
from .agreement import Standard, difference
from .forms import holds_codes, with_grid
from .ledger import Match
from .structure import main_op, read_from_outside, variables
from .suspects import Suspect, culprits, mendings, usual_suspects, with_faults
from .theirs import Theirs


@dataclass(frozen=True)
class Fault:
    """Where a layer of another tool's went wrong."""

    op: Op | None
    """Theirs. It is the one before the layer if they have no op for it, and None if only their tensors are known."""
    place: str
    """In words."""
    cause: str = ""
    """A few words, such as "rounding". It is empty unless the fault was reproduced."""
    sentence: str = ""
    layer: str = ""
    """Where the cause lies, among several layers."""
    windows: tuple[Excerpt, ...] = field(default=(), repr=False)
    """The source's and theirs, at the worst element."""

    def to_dict(self) -> dict[str, Any]:
        op, line = (self.op.name, self.op.line) if self.op else (None, None)
        return {"op": op, "line": line, "cause": self.cause or None}


def _place(op: Op | None, match: Match, theirs: Theirs) -> str:
    if theirs.dumped:
        return f"the tensor {match.form.theirs.name!r}"
    if op:
        return f"its {op.name} on line {op.line}"
    maker = theirs.producers.get(match.form.theirs)
    return f"the result of its {maker.name} on line {maker.line}" if maker else "its input"


def _counterpart(suspect: Suspect, ours: Sequence[Op], theirs: Sequence[Op]) -> Op | None:
    own, twins = ([op for op in ops if op.name == suspect.op.name] for ops in (ours, theirs))
    if len(own) == len(twins):
        return twins[own.index(suspect.op)]
    return twins[-1] if twins and suspect.cause != "missing activation" else main_op(theirs)


def _window(ops: Sequence[Op], arrays: Mapping[Value, Array], match: Match) -> Excerpt | None:
    """That of the one window op among these, if it gives the layer's shape."""
    windows, value, index = [*filter(is_window, ops)], match.form.source, match.difference.index
    is_first = is_channels_first(match.ops) and value.rank > 2
    shape = (value.shape[0], *value.shape[2:], value.shape[1]) if is_first else value.shape
    if len(windows) != 1 or windows[0].output.shape != shape:
        return None
    [op] = windows
    if is_first:
        index = (index[0], *index[2:], index[1])
    return excerpt(op, op.operands(arrays), index)


def _mended(match: Match, standard: Standard, device: Device) -> list[Suspect]:
    form, ops = match.form, match.their_ops

    def mends(graph: Graph) -> bool:
        got = form.decoded(execute(graph, [match.arrays[value] for value in graph.inputs], device)[0])
        return not difference(standard, match.ops, match.arrays, form, got).mismatches

    suspects = [suspect for op in ops for suspect in mendings(op)]
    return culprits(Graph(read_from_outside(ops), ops, (form.theirs,)), suspects, mends)


class _Reproduction:
    """Our own conversion of their layer, in which their fault is planted."""

    def __init__(self, match: Match, standard: Standard, rules: Sequence[Rule], device: Device) -> None:
        self.match, self.standard, self.device = match, standard, device
        source = Graph(read_from_outside(match.ops), match.ops, (match.form.source,), ("output",))
        self.result = legalize(load(Model("The layer", source)), rules)
        self.arrays = [match.arrays[value] for value in source.inputs]

    def run(self, graph: Graph) -> list[Array]:
        return execute(graph, self.result.carried(self.arrays), self.device)

    def gives_theirs(self, graph: Graph) -> bool:
        match, form = self.match, self.match.form
        got, tensor = self.run(graph)[0].astype(match.arrays[form.source].dtype), match.arrays[form.theirs]
        if holds_codes(form.source, form.theirs.dtype):
            form = with_grid(form, got, tensor) or form
        live = {**match.arrays, form.source: got}
        return not difference(self.standard, match.ops, live, form, form.decoded(tensor)).mismatches

    def culprits(self) -> list[Suspect]:
        graph = self.result.graph
        with suppress(ExploreError):  # our conversion cannot be run on these values either
            if self.result.ok and not self.gives_theirs(graph):
                return culprits(graph, usual_suspects(graph.ops, self.match.their_ops), self.gives_theirs)
        return []

    def window(self, planted: Sequence[Suspect] = ()) -> Excerpt | None:
        """With no fault planted it is the source's window, in the numbers that TOSA has for it."""
        graph = with_faults(self.result.graph, planted)
        read = tuple(value for op in graph.ops if is_window(op) for value in variables(op))
        with suppress(ExploreError):
            return _window(graph.ops, dict(zip(read, self.run(replace(graph, outputs=read)))), self.match)
        return None


def fault_of(match: Match, theirs: Theirs, standard: Standard, rules: Sequence[Rule], device: Device) -> Fault:
    op, ours = main_op(match.their_ops), _Reproduction(match, standard, rules, device)
    their_window = _window(match.their_ops, match.arrays, match)
    if found := _mended(match, standard, device):
        op = found[0].op
    elif found := ours.culprits():
        op = _counterpart(found[0], ours.result.graph.ops, match.their_ops)
        their_window = their_window or ours.window(found)
    right_window = ours.window() if their_window and ours.result.ok else None
    windows = (right_window, their_window) if right_window and their_window else ()
    fault = Fault(op or theirs.producers.get(match.form.theirs), _place(op, match, theirs), windows=windows)
    if not found:
        return fault
    first, *others = found
    if others:
        return replace(
            fault, cause=first.cause, sentence=f"{first.sentence} So it is in {count(len(others), 'more op')}."
        )
    return replace(fault, cause=first.cause, sentence=first.sentence, layer=first.op.location)
