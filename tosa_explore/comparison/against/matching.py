"""Walks through the source, and finds the tensor of theirs that goes with each of its values."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...dialects import Trait, has
from ...errors import ConversionError
from ...ir import Diagnostic, Op, Value, dtypes
from ..lockstep import stopped_at
from ..measure import Difference
from ..progress import Progress
from .forms import Form
from .ledger import NEAR_CODES, Ledger, only_rounds_otherwise
from .structure import LONGEST_TAIL, is_heavy, is_main, variables
from .tensors import Likeness, is_telling
from .their_outputs import TheirOutputs
from .wrong_tensors import WrongTensors

_STUCK_AFTER, _GUESSING_AFTER = 3, 5  # heavy ops in a row with no match
_STUCK_AFTER_ANY = 40  # ops of any kind
_MOST_JUDGED = 6  # of their tensors, for one of the source's


class _Gap(NamedTuple):
    """The longest way back from a value to a match."""

    heavy_ops: int = 0
    ops: int = 0


class _Walk:
    def __init__(self, ledger: Ledger, outputs: TheirOutputs) -> None:
        self.ledger, self.outputs, self.wrong = ledger, outputs, WrongTensors(ledger)
        self.gaps: dict[Value, _Gap] = {}
        """For each value that has been sought."""

    def _belongs_later(self, likeness: Likeness) -> bool:
        """Whether a bias, a scale or an activation after the value makes it at least as like their tensor."""
        ledger, (distance, form) = self.ledger, likeness
        tail = [*ledger.tail(form.source)]
        if len(tail) == LONGEST_TAIL:  # it may never end, and the value would wait for ever
            return False
        later = (each for each in tail if each.dtype == form.source.dtype)
        return any(ledger.tensors.distance(ledger.array(each), form) <= 1.1 * distance for each in later)

    def _candidates(self, value: Value, ops: Sequence[Op]) -> Iterator[Form]:
        """A tensor with few distinct numbers could equal another by chance, so it must stand in the right place too."""
        ledger, array = self.ledger, self.ledger.array(value)
        only_rearranges = has(ops[-1], Trait.MOVES) and value.size == variables(ops[-1])[0].size
        allowed = None if is_telling(array) else ledger.nearby(ops)

        def rank(likeness: Likeness) -> tuple[float, bool, bool]:
            tensor = likeness.form.theirs
            return likeness.distance, tensor in ledger.claimed, tensor.dtype != value.dtype

        for likeness in sorted(ledger.like(value, array, ops), key=rank):
            form = likeness.form
            is_in_place = allowed is None or form.theirs in allowed
            if is_in_place and (form.moves_nothing or not only_rearranges) and not self._belongs_later(likeness):
                yield form

    def _agrees(self, form: Form, ops: Sequence[Op], found: Difference) -> None:
        if sum(map(is_main, ops)) < 2 or not self.wrong.blame_one_of(ops, agreed=form):
            self.ledger.record(form, ops, found)

    def _seek(self, value: Value) -> bool:
        """A tensor that agrees, or else one of codes that is plainly meant to. Those are never merged away."""
        ledger, ops, near = self.ledger, self.ledger.since_matches(value), None
        for form in islice(self._candidates(value, ops), _MOST_JUDGED):
            found = ledger.judged(form, ops)
            if not found.mismatches:
                self._agrees(form, ops, found)
                return True
            if not near and value.type.quantization and form.theirs not in ledger.claimed:
                is_in_its_place = len(ops) == 1 and is_heavy(ops[0]) and ledger.nearby(ops).get(form.theirs) == 1
                near = form if is_in_its_place or only_rounds_otherwise(value, found) else None
        if near and np.ptp(ledger.array(value).astype(int)) > 16 * NEAR_CODES:
            self.wrong.blame(near)
            return True
        return False

    def _settle_output(self, value: Value) -> None:
        """An output is held against one of theirs, whatever agrees with it on the way there."""
        ops = self.ledger.since_matches(value)
        forms = self.outputs.forms(self.ledger.source.outputs.index(value), ops)
        for form in forms:
            if not (found := self.ledger.judged(form, ops)).mismatches:
                self._agrees(form, ops, found)
                return
        if not self.wrong.blame_one_of(ops) and forms:
            self.wrong.blame(forms[0])

    def visit(self, op: Op, value: Value) -> None:
        ledger = self.ledger
        before = [_Gap(), *(self.gaps[each] for each in op.inputs if each in self.gaps and each not in ledger.matches)]
        heavy_ops, ops = (max(counts) for counts in zip(*before))
        gap = self.gaps[value] = _Gap(heavy_ops + 1 if is_heavy(op) else heavy_ops, ops + 1)
        if not ledger.array(value).size or value.dtype in dtypes.PARTS:
            return
        if value in ledger.source.outputs:
            self._settle_output(value)
            return
        if ledger.tensors.of_size(value.size) and self._seek(value):
            return
        if (is_heavy(op) and gap.heavy_ops >= _STUCK_AFTER) or not gap.ops % _STUCK_AFTER_ANY:
            open_ops = ledger.since_matches(value)
            may_guess = gap.heavy_ops >= _GUESSING_AFTER and ledger.theirs.model
            if not self.wrong.blame_one_of(open_ops) and may_guess and (form := self.wrong.in_its_place(open_ops)):
                self.wrong.blame(form)


def match_all(ledger: Ledger, outputs: TheirOutputs, progress: Progress) -> list[Diagnostic]:
    """Fills the ledger. There is a finding if the source cannot be run to its end."""
    values = [(op, value) for op in ledger.source.ops for value in op.outputs]
    places = {value: place for place, (_, value) in enumerate(values)}
    walk, place, furthest = _Walk(ledger, outputs), 0, 0
    while place < len(values):
        op, value = values[place]
        try:
            if value not in ledger.matches and value not in walk.gaps:
                walk.visit(op, value)
        except ConversionError as error:
            return [stopped_at(op, error)]
        for outdated in ledger.outdated:
            walk.gaps.pop(outdated, None)
        place = min([place + 1, *(places[each] for each in ledger.outdated)])
        ledger.outdated.clear()
        furthest = max(furthest, place)
        progress(furthest / len(values))
    outputs.pair_uncomputed()
    return []
