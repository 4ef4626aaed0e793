"""The matches that have been made so far, and the source's values as they follow from those."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...errors import ConversionError
from ...ir import Array, Graph, Op, Value, dtypes, in_order
from ...runtime import execute_op
from ..measure import Difference
from . import structure
from .agreement import Standard, difference
from .forms import Form, forms_by_shape
from .structure import is_heavy, read_from_outside, readers_of, variables
from .tensors import Likeness, Tensors
from .theirs import plain_name

NEAR_CODES = 2
_MOST_RESTARTS = 16


@dataclass(eq=False)
class Match:
    form: Form
    ops: tuple[Op, ...] = ()
    """The source's ops since the matches before it."""
    their_ops: tuple[Op, ...] = ()
    difference: Difference = field(default_factory=Difference)
    arrays: Mapping[Value, Array] = field(default_factory=dict)
    """If it differs: what the source's ops read and gave, and what theirs did."""


def only_rounds_otherwise(value: Value, found: Difference) -> bool:
    return value.type.quantization is not None and found.error <= NEAR_CODES


def run_into(live: dict[Value, Array], op: Op) -> None:
    results = execute_op(op, op.operands(live))
    live.update(zip(op.outputs, results))


class Ledger:
    """A value that is matched has their numbers from then on, so a layer after it is judged alone."""

    def __init__(
        self, source: Graph, tensors: Tensors, standard: Standard, inputs: Mapping[Value, Array], fed: Sequence[Form]
    ) -> None:
        self.source, self.tensors, self.theirs, self.standard = source, tensors, tensors.theirs, standard
        self.matches = {form.source: Match(form) for form in fed}
        self.claimed = {form.theirs for form in fed}
        self.settled: set[Op] = set()
        """The source's ops that are part of a match."""
        self.outdated: list[Value] = []
        """The values that were computed from an array which has been replaced since."""
        self.readers, self._producers = readers_of(source.ops), source.producers()
        self._live = {**inputs, **{value: value.data for value in source.outputs if value.data is not None}}
        self._restarts = 0

    def array(self, value: Value) -> Array:
        def missing(each: Value) -> Op | None:
            return None if each in self._live else self._producers.get(each)

        for op in in_order(filter(None, [missing(value)]), missing):
            run_into(self._live, op)
        return self._live[value]

    def arrays_of(self, ops: Sequence[Op]) -> dict[Value, Array]:
        return {value: self.array(value) for op in ops for value in (*variables(op), *op.outputs)}

    def since_matches(self, value: Value) -> tuple[Op, ...]:
        def producer(each: Value) -> Op | None:
            return None if each in self.matches and each is not value else self._producers.get(each)

        return in_order(filter(None, [producer(value)]), producer)

    def partners(self, ops: Sequence[Op]) -> list[Value]:
        """Their tensors for what these ops read."""
        return [self.matches[each].form.theirs for each in read_from_outside(ops) if each in self.matches]

    def tail(self, value: Value) -> Iterator[Value]:
        return structure.tail(value, self.readers, self.source.outputs)

    def nearby(self, ops: Sequence[Op]) -> dict[Value, int]:
        """Their tensors that could stand where the last of these ops does, each with its number of heavy ops."""
        return structure.nearby(self.theirs.readers, self.partners(ops), self.claimed, sum(map(is_heavy, ops)) + 1)

    def like(self, value: Value, array: Array, ops: Sequence[Op]) -> list[Likeness]:
        start = min((self.theirs.places[each] for each in self.partners(ops)), default=0)
        return self.tensors.like(value, array, start, self.standard.quantized)

    def forms(self, value: Value, tensors: Sequence[Value]) -> list[Form]:
        """The ways in which these tensors could hold a value, whatever numbers they have."""
        array, arrays, is_dump = self.array(value), self.tensors.arrays, bool(self.theirs.dumped)
        known = (each for each in tensors if each in arrays)
        found = (form for each in known for form in forms_by_shape(value, each, array, arrays[each], is_dump))
        return [form for form in found if self.standard.quantized or not (form.scale and dtypes.is_float(value.dtype))]

    def unlikeness(self, form: Form) -> float:
        """From 0 if their tensor rises and falls with the source's, to 1 if the two are unrelated."""
        return self.tensors.distance(self.array(form.source), form, any_scale=True)

    def names_of(self, value: Value) -> set[str]:
        """Its own and its layer's. An output that TensorFlow copies has those of the original too."""
        op = self._producers.get(value)
        names = {plain_name(value.name), plain_name(op.location if op else "")} - {""}
        return names | self.names_of(op.inputs[0]) if op and op.name == "tf.Identity" else names

    def has_its_name(self, form: Form) -> bool:
        return plain_name(self.theirs.name_of(form.theirs)) in self.names_of(form.source)

    def judged(self, form: Form, ops: Sequence[Op], live: Mapping[Value, Array] | None = None) -> Difference:
        got = form.decoded(self.tensors.arrays[form.theirs])
        return difference(self.standard, ops, live or self.arrays_of(ops), form, got)

    def supposing(self, form: Form, ops: Sequence[Op]) -> dict[Value, Array] | None:
        """What these ops give if their tensor is the value's. None if they cannot be run on it."""
        live, changed = self.arrays_of(ops), {form.source}
        live[form.source] = form.decoded(self.tensors.arrays[form.theirs])
        try:
            for op in ops:
                if not changed.isdisjoint(op.inputs):
                    changed.update(op.outputs)
                    run_into(live, op)
        except ConversionError:
            return None
        return live

    def _restart_theirs(self, match: Match) -> None:
        """A gross fault can leave nothing in their later tensors, and so hide the next. They get the right value."""
        form, found = match.form, match.difference
        is_gross = found.mismatches and not only_rounds_otherwise(form.source, found)
        if is_gross and match.their_ops and self.theirs.readers[form.theirs] and self._restarts < _MOST_RESTARTS:
            self._restarts += 1
            self.tensors.restart(form.theirs, form.encoded(self.array(form.source)), self.claimed)

    def _drop_what_follows(self, value: Value) -> None:
        pending = [value]
        while pending:
            for each in (result for op in self.readers[pending.pop()] for result in op.outputs):
                if each in self._live and each not in self.matches:
                    del self._live[each]
                    self.outdated.append(each)
                    pending.append(each)

    def _past_idle_ops(self, form: Form) -> Form:
        """Their layer ends after any op that changes nothing, such as a reshape back or a clamp to the whole range."""
        arrays, first = self.tensors.arrays, form.theirs
        for later in structure.tail(first, self.theirs.readers, self.theirs.graph.outputs, reshaping=True):
            is_same = later.dtype == first.dtype and np.array_equal(
                arrays.get(later, ()), arrays[first].reshape(later.shape)
            )
            if later in self.claimed or first in self.claimed or not is_same:
                break
            if later.shape in (form.source.shape, form.theirs.shape):
                form = replace(form, theirs=later)
        return form

    def record(self, form: Form, ops: Sequence[Op], found: Difference) -> None:
        form = self._past_idle_ops(form)
        is_shared = form.theirs in self.claimed and form.theirs not in self.partners(ops)
        their_ops = self.theirs.ops_between(self.claimed - {form.theirs} if is_shared else self.claimed, form.theirs)
        match = self.matches[form.source] = Match(form, tuple(ops), their_ops, found)
        if found.mismatches:
            read = (form.theirs, *(each for op in their_ops for each in (*variables(op), *op.outputs)))
            match.arrays = self.arrays_of(ops) | {each: self.tensors.arrays[each] for each in read}
        self.claimed.add(form.theirs)
        self.settled.update(ops)
        self._restart_theirs(match)
        self._live[form.source] = form.decoded(self.tensors.arrays[form.theirs])
        self._drop_what_follows(form.source)
        for value in (each for op in ops for each in op.outputs if each not in self.matches):
            if self.settled.issuperset(self.readers[value]):
                self._live.pop(value, None)

    def withdraw(self, match: Match) -> None:
        value = match.form.source
        del self.matches[value], self._live[value]
        self.claimed.discard(match.form.theirs)
