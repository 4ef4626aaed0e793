"""Which of their tensors may be each of the source's outputs."""

import re
from collections.abc import Sequence

from ...ir import Op, Value, dtypes
from .forms import Form
from .ledger import Ledger
from .structure import is_heavy
from .tensors import RELATED
from .theirs import plain_name

_MADE_UP = re.compile(r"(output|identity|(stateful)?partitionedcall)?[_\d]*")
"""The names that tools give to outputs which have none. They need not number them alike."""


class TheirOutputs:
    """An output is known by its place among the source's, because two may be one value."""

    def __init__(self, ledger: Ledger, is_part: bool) -> None:
        self.ledger, self.source, self.theirs = ledger, ledger.source, ledger.theirs
        self.is_part = is_part
        """Whether the source was cut short, so that its outputs may lie inside their graph."""
        self.is_one_to_one = not is_part and len(self.theirs.graph.outputs) >= len(self.source.outputs)
        self._uncomputed: dict[int, Form] = {}

    def is_computed(self, place: int) -> bool:
        """Whether the walk meets it. It does not meet a constant, an input, or a value that is given a second time."""
        value = self.source.outputs[place]
        return value.data is None and value not in (*self.source.inputs, *self.source.outputs[:place])

    def form_at(self, place: int) -> Form | None:
        if not self.is_computed(place):
            return self._uncomputed.get(place)
        match = self.ledger.matches.get(self.source.outputs[place])
        return match.form if match else None

    def _names(self, tensor: Value) -> set[str]:
        graph = self.theirs.graph
        names = [name for value, name in zip(graph.outputs, graph.output_names) if value is tensor]
        return {*map(plain_name, names or [tensor.name])}

    def _is_named(self, form: Form, place: int) -> bool:
        return plain_name(self.source.output_names[place]) in self._names(form.theirs) or self.ledger.has_its_name(form)

    def _is_settled_by_name(self, form: Form, place: int) -> bool:
        """In a dump a layer's name may stand for any of its tensors, so there a name settles nothing."""
        name = plain_name(self.source.output_names[place])
        return bool(self.theirs.model) and not _MADE_UP.fullmatch(name) and name in self._names(form.theirs)

    def _is_free(self, tensor: Value) -> bool:
        taken = [form.theirs for form in map(self.form_at, range(len(self.source.outputs))) if form]
        return taken.count(tensor) < self.theirs.graph.outputs.count(tensor)

    def _in_its_place(self, ops: Sequence[Op]) -> list[Value]:
        """Where the source was cut short: the tensors that lie as deep in their graph, the last first."""
        depths = self.ledger.nearby(ops) if self.is_part else {}
        return [tensor for tensor in reversed(depths) if depths[tensor] == sum(map(is_heavy, ops))]

    def forms(self, place: int, ops: Sequence[Op] = ()) -> list[Form]:
        """The likeliest first. An output's layout is that of its shape, unless a dump has flattened it."""
        ledger, value, inside = self.ledger, self.source.outputs[place], self._in_its_place(ops)
        tensors = [*inside, *(self.theirs.graph.outputs or ledger.tensors.of_size(value.size))]
        forms = ledger.forms(value, tensors)
        orders = {form.theirs: form.order for form in reversed(forms)}
        forms = [form for form in forms if form.order == orders[form.theirs] or not form.shape_fits]

        def may_be_it(form: Form) -> bool:
            if self.is_one_to_one:
                return self._is_free(form.theirs)
            return form.theirs in inside or self._is_named(form, place) or ledger.unlikeness(form) < RELATED

        def rank(form: Form) -> tuple[bool, float, bool, bool, int]:
            unlikeness, moved = min(ledger.unlikeness(form), RELATED), abs(tensors.index(form.theirs) - place)
            return (
                form.theirs in ledger.claimed,
                unlikeness,
                not self._is_named(form, place),
                not form.shape_fits,
                moved,
            )

        named = [form for form in forms if self._is_settled_by_name(form, place)]
        return sorted(named or filter(may_be_it, forms), key=rank)

    def pair_uncomputed(self) -> None:
        """Gives each output that the walk did not meet a tensor that agrees with it, or else the likeliest."""
        for place, value in enumerate(self.source.outputs):
            was_reached = value.data is not None or value in (*self.source.inputs, *self.ledger.matches)
            if not self.is_computed(place) and was_reached and value.size and (forms := self.forms(place)):
                self._uncomputed[place] = next(filter(self._agrees, forms), forms[0])

    def _agrees(self, form: Form) -> bool:
        return not self.ledger.judged(form, (), {form.source: self.ledger.array(form.source)}).mismatches

    def differs_alone(self, place: int) -> bool:
        """Whether an output that the walk did not meet is wrong, whatever the layers before it gave."""
        return not self._agrees(self._uncomputed[place])

    def liberties(self, place: int) -> list[str]:
        """What was taken to be meant in their output, although it may be a fault."""
        form, outputs, found = self.form_at(place), self.theirs.graph.outputs, []
        if not form or form.theirs not in outputs:
            return []
        if self.is_one_to_one and outputs[place] is not form.theirs and not self._is_settled_by_name(form, place):
            found.append(f"is their output {outputs.index(form.theirs)} and not {place}")
        if not form.moves_nothing:
            found.append("has its axes in another order in theirs")
        if self.theirs.model and dtypes.is_float(form.theirs.dtype) != dtypes.is_float(form.source.dtype):
            found.append(f"is {form.theirs.dtype} in theirs")
        return found
