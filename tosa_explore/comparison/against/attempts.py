"""Runs both sides and matches their tensors, once for each way in which their inputs may have to be fed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...ir import Array, Graph, Value
from ...runtime import Device
from ..progress import Progress
from .agreement import Standard
from .feeding import as_they_read_it
from .forms import Form
from .ledger import Ledger
from .matching import match_all
from .tensors import Tensors
from .their_outputs import TheirOutputs
from .theirs import Theirs


@dataclass(frozen=True)
class Task:
    source: Graph
    is_part: bool
    """Whether the source was cut short with `outputs=`."""
    theirs: Theirs
    inputs: Mapping[Value, Array]
    device: Device
    progress: Progress


class Attempt:
    """The matches when their inputs are fed in one way."""

    def __init__(self, task: Task, fed: Sequence[Form], standard: Standard) -> None:
        inputs = task.inputs
        tensors = Tensors(task.theirs, {form.theirs: form.encoded(inputs[form.source]) for form in fed}, task.device)
        if standard.quantized:
            fed = [as_they_read_it(form, inputs[form.source], tensors) for form in fed]
        self.order = [form.source.name for form in fed]
        self.inputs = {**inputs, **{form.source: form.decoded(tensors.arrays[form.theirs]) for form in fed}}
        """Rounded as they round them."""
        self.ledger = Ledger(task.source, tensors, standard, self.inputs, fed)
        self.outputs = TheirOutputs(self.ledger, task.is_part)
        self.stops = match_all(self.ledger, self.outputs, task.progress)

    @property
    def has_faults(self) -> bool:
        matches = self.ledger.matches
        is_cut_off = any(value not in matches and value.data is None for value in self.ledger.source.outputs)
        return is_cut_off or any(match.difference.mismatches for match in matches.values())

    @property
    def merit(self) -> tuple[bool, int]:
        """A count of faults would not do, because with the wrong inputs the whole model can be one fault."""
        agreeing = [match for match in self.ledger.matches.values() if match.ops and not match.difference.mismatches]
        return not self.has_faults, len(agreeing)


def best_attempt(task: Task, ways: Sequence[Sequence[Form]]) -> Attempt:
    source, theirs = task.source, task.theirs
    standard = Standard.of(source, theirs, theirs.values)
    best = Attempt(task, ways[0], standard)
    for way in ways[1:]:
        if best.has_faults:
            best = max(best, Attempt(task, way, standard), key=lambda attempt: attempt.merit)
    if theirs.dumped:  # it may hold weights and the like, whose types say nothing of the arithmetic
        matched = [match.form.theirs for match in best.ledger.matches.values()]
        if (stricter := Standard.of(source, theirs, matched)) != standard:
            return Attempt(task, (), stricter)
    return best
