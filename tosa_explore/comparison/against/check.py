"""What `tx.compare` returns when it is given `against`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...display import Summary, Table, count
from ...ir import Array, Graph, Op, Value
from ...runtime import Device, execute
from ..check import Check
from ..layers import LayerCheck
from ..probing import Sides
from .blame import Fault
from .ledger import Match
from .structure import read_from_outside
from .theirs import Theirs


@dataclass(frozen=True, kw_only=True)
class TheirLayer(LayerCheck):
    fault: Fault | None = None
    """None if the layer agrees."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"fault": self.fault and self.fault.to_dict()}


@dataclass(frozen=True, repr=False, kw_only=True)
class TheirCheck(Check):
    """A comparison of another tool's conversion with the source. Each of `.layers` that differs has a `.fault`."""

    layers: tuple[TheirLayer, ...]
    theirs: Theirs
    matches: tuple[Match, ...]
    """For each of the source's inputs and matched values, in its order."""

    def match_of(self, ops: Sequence[Op]) -> Match | None:
        """Of the matches that these ops are part of, the first that differs, or else the last."""
        own = {op.identity for op in ops}
        found = [match for match in self.matches if any(op.identity in own for op in match.ops)]
        return next((match for match in found if match.arrays), found[-1] if found else None)

    @property
    def checked(self) -> str:
        if self.ok and not self.layers:
            return count(len(self.outputs), "output")
        return count(len(self.layers), "tensor") if self.theirs.dumped else super().checked

    @property
    def faults(self) -> list[tuple[TheirLayer, Fault]]:
        return [(layer, layer.fault) for layer in self.layers if layer.fault]

    @property
    def subject(self) -> str:
        return self.theirs.name if self.theirs.dumped else f"{self.theirs.name}, run on {self.device_text},"

    @property
    def headline(self) -> str:
        if self.faults:
            (layer, fault), *later = self.faults
            text = f"{self.subject} first differs from {self.reference} in {layer.layer}, at {fault.place}."
            if fault.cause:
                text += f" Cause: {fault.cause}."
            return f"{text} It also differs in {count(len(later), 'later layer')}." if later else text
        if self.has("not-compared") and self.theirs.dumped:
            return f"{self.subject} could not be compared whole. It agrees with {self.reference} in {self.checked}."
        if not self.ok:
            return super().headline
        text = super().headline
        if self.has("quantized"):
            text = (
                f"{self.subject} differs from {self.reference}, but in {self.checked} only as much as quantizing does."
            )
        if self.has("not-dumped"):
            text += " It does not reach every output."
        if self.has("not-checked"):
            text += " A note says what was not checked."
        return text

    def summary(self) -> Summary:
        rows = [(layer.layer, fault.place, fault.cause or "not found") for layer, fault in self.faults]
        summary = super().summary()
        return replace(summary, tables=[Table(("Layer that differs", "At", "Cause"), rows, ".faults"), *summary.tables])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"against": self.theirs.name}

    def sides(self, match: Match, source_values: Callable[[Sequence[Value]], list[Array]], device: Device) -> Sides:
        """A layer's result in the source and in theirs, from the same inputs."""
        form, forms = match.form, [each.form for each in self.matches]
        if match.arrays:
            return Sides(match.arrays[form.source], form.decoded(match.arrays[form.theirs]))
        own = read_from_outside(match.ops)
        read = [each for each in forms if each.source in own]
        tensors = dict(self.theirs.dumped)
        if not tensors:
            needed = set(read_from_outside(match.their_ops)) - {each.theirs for each in read}
            read += [each for each in forms if each.theirs in needed]
            arrays = source_values([each.source for each in read])
            tensors = {each.theirs: each.encoded(array) for each, array in zip(read, arrays)}
        shared = {each.source: each.decoded(tensors[each.theirs]) for each in read}
        arrays = [shared[value] if value in shared else source_values([value])[0] for value in own]
        [expected] = execute(Graph(own, match.ops, (form.source,)), arrays, device)
        [got] = execute(Graph(tuple(tensors), match.their_ops, (form.theirs,)), [*tensors.values()], device)
        return Sides(expected, form.decoded(got))
