"""Finds the tensor of theirs that stands for a value of the source's, although it is wrong.

It looks like no tensor of the source's, so it is known by what follows it. When the source's next layers are run on it,
they give what their next layers gave.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...ir import Array, Op, Value
from ..measure import Difference
from . import structure
from .forms import Form, orders
from .ledger import Ledger, only_rounds_otherwise
from .structure import is_main, read_from_outside, readers_of
from .tensors import RELATED, is_telling

_MOST_TRIED = 8  # of their tensors, for one of the source's
_MOST_TRIED_IN_A_DUMP = 40  # where no graph says which to try
_MOST_SEARCHES = 3  # for one value, as more of what follows it is known


class _Evidence(NamedTuple):
    """The least is the best."""

    is_weak: bool
    """Only activations and the like bear the tensor out, and they are the same in every layer."""
    ops_to_agreement: int
    layout: int
    """Its place among the usual ones. A 1x1 convolution bears out any order of the spatial axes."""
    distance: float
    """From the source's value. Their tensors before and after an activation may both be borne out."""


def _all_but_agrees(value: Value, found: Difference) -> bool:
    """The next layer may have a small fault of its own."""
    return not found.mismatches or (only_rounds_otherwise(value, found) and found.mismatches < value.size / 8)


class WrongTensors:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.theirs = ledger, ledger.theirs
        self._searches: Counter[Value] = Counter()

    def _suspects(self, value: Value) -> list[Form]:
        """The likeliest first."""
        ledger = self.ledger
        ops = ledger.since_matches(value)
        if self.theirs.model:
            depth, nearby = sum(map(structure.is_heavy, ops)), ledger.nearby(ops)
            forms = ledger.forms(value, [*nearby])
            return sorted(forms, key=lambda form: (nearby[form.theirs] != depth, form.theirs in ledger.claimed))
        free = [each for each in ledger.tensors.of_size(value.size) if each not in ledger.claimed]
        forms = ledger.forms(value, [*free, *ledger.partners(ops)])
        places = self.theirs.places
        start = max((places[each] for each in ledger.partners(ops)), default=0)

        def rank(form: Form) -> tuple[bool, float, int]:
            """A dump is often in the order in which it was computed."""
            distance = (places[form.theirs] - start) % len(places)
            return not ledger.has_its_name(form), min(ledger.unlikeness(form), RELATED), distance

        return sorted(forms, key=rank)

    def _is_past_its_activation(self, form: Form, live: Mapping[Value, Array]) -> bool:
        """Whether an op after the value changes it, and leaves their tensor as it is. The tensor is then that op's."""
        ledger = self.ledger
        return any(
            np.array_equal(live[later], live[form.source])
            and not np.array_equal(ledger.array(later), ledger.array(form.source))
            for later in ledger.tail(form.source)
            if later in live
        )

    def _evidence(self, form: Form, ops: Sequence[Op], later: Sequence[Op]) -> _Evidence | None:
        """Which `later` values agree if their tensor is the value's. None if none does."""
        ledger = self.ledger
        live, weak = ledger.supposing(form, later), None
        if not live or self._is_past_its_activation(form, live):
            return None
        layout = orders(form.source).index(form.order)
        distance = ledger.tensors.distance(ledger.array(form.source), form)
        for count, op in enumerate(later, 1):
            value, array, is_strong = op.output, live[op.output], any(map(is_main, later[:count]))
            if (weak and not is_strong) or not is_telling(array):
                continue
            if value.shape == form.source.shape and not ledger.tensors.distance(array, form):
                continue  # the ops have changed nothing so far
            alike = (other for _, other in ledger.like(value, array, ops))
            others = [other for other in alike if self.theirs.may_follow(other.theirs, form.theirs)][:_MOST_TRIED]
            if any(_all_but_agrees(value, ledger.judged(other, later[:count], live)) for other in others):
                if is_strong:
                    return _Evidence(False, count, layout, distance)
                weak = _Evidence(True, count, layout, distance)
        return weak

    def _still_agrees(self, agreed: Form, form: Form, ops: Sequence[Op]) -> bool:
        live = self.ledger.supposing(form, ops)
        return live is not None and not self.ledger.judged(agreed, ops, live).mismatches

    def blame_one_of(self, ops: Sequence[Op], agreed: Form | None = None) -> bool:
        """Looks among ops that have no match for the first layer whose wrong tensor is borne out.

        Their last value may have `agreed` only because it hides a fault. If so, it must agree on the wrong tensor too.
        """
        weak_will_do = self.theirs.model and not agreed
        for op in structure.near_a_heavy_op(ops[:-1]):
            if op in self.ledger.settled or self._searches[op.output] >= _MOST_SEARCHES:
                continue
            self._searches[op.output] += 1
            later = structure.following(op.output, ops, most_heavy=2)
            if not weak_will_do and not any(map(is_main, later)):
                continue
            suspects = self._suspects(op.output)[: _MOST_TRIED if self.theirs.model else _MOST_TRIED_IN_A_DUMP]
            if agreed:
                suspects = [each for each in suspects if self._still_agrees(agreed, each, ops)]
            evidence = {form: self._evidence(form, ops, later) for form in suspects}
            borne_out = {form: each for form, each in evidence.items() if each and (weak_will_do or not each.is_weak)}
            if borne_out:
                self.blame(min(borne_out, key=borne_out.__getitem__))
                return True
        return False

    def in_its_place(self, ops: Sequence[Op]) -> Form | None:
        """Layers that are wrong in a row cannot bear each other out. This is what stands in the first's place."""
        ledger, made = self.ledger, {op.output for op in ops[:-1]}
        firsts = (op.output for op in ops if is_main(op) and op not in ledger.settled)
        values = next(([each for each in (first, *ledger.tail(first)) if each in made] for first in firsts), [])
        if not values or ops[-1].output in ledger.tail(values[0]):
            return None
        if self.theirs.model:
            before = ledger.since_matches(values[-1])
            ends = self.theirs.first_layer_ends(ledger.partners(before), ledger.nearby(before))
            forms = ledger.forms(values[-1], ends)
        else:
            likeliest = (form for value in values for form in self._suspects(value)[:1])
            forms = [form for form in likeliest if ledger.has_its_name(form) or ledger.unlikeness(form) < RELATED]
        fitting = (form for form in forms if form.shape_fits and form.theirs not in ledger.claimed)
        return min(fitting, key=lambda form: min(ledger.unlikeness(form), RELATED), default=None)

    def _spoiled_on_the_way(self, form: Form, ops: Sequence[Op]) -> Form | None:
        """An earlier layer may have agreed one op too soon, such as before a clamp that should have done nothing."""
        ledger = self.ledger
        readers = readers_of(self.theirs.ops_between(ledger.claimed, form.theirs))
        for match in filter(None, map(ledger.matches.get, read_from_outside(ops))):
            if not match.ops or match.difference.mismatches or match.form.source in ledger.source.outputs:
                continue
            own = match.form.theirs
            followers = [*structure.tail(own, readers, [form.theirs], reshaping=True)]
            if not self.theirs.model:
                followers = [each.theirs for each in self._suspects(match.form.source)[:_MOST_TRIED]]
            for later in followers:
                if later.dtype == own.dtype and later is not form.theirs:
                    live = ledger.supposing(other := replace(match.form, theirs=later), ops)
                    if live and not ledger.judged(form, ops, live).mismatches:
                        return other
        return None

    def blame(self, form: Form) -> None:
        """Takes their tensor as the value's, unless the fault can be narrowed down to an earlier one."""
        ledger = self.ledger
        ops = ledger.since_matches(form.source)
        found, main_ops = ledger.judged(form, ops), sum(map(is_main, ops))
        if found.mismatches and main_ops and (earlier := self._spoiled_on_the_way(form, ops)):
            ledger.withdraw(ledger.matches[earlier.source])
            self.blame(earlier)
        elif found.mismatches and main_ops > 1 and (earlier := self.in_its_place(ops)):
            self.blame(earlier)
        else:
            ledger.record(form, ops, found)
