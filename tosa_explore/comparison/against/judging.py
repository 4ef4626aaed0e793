"""Compares another tool's conversion with its source, and says what the outcome means."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ... import verifier
from ...dialects import has_reference, is_channels_first
from ...display import count, number
from ...errors import ConversionError, InputError
from ...ir import Array, Diagnostic, Graph, Op, Value, dtypes, last_uses
from ...legalizer import Result
from ...legalizer.precision import Precision
from ...reference.lite_routes import departure
from ...runtime import Device
from ...runtime.feeds import sample_inputs
from ..blind_spots import without_numbers
from ..check import OutputCheck, Reference
from ..detail import detail
from ..layers import by_layer, name_of_layers
from ..lite_reference import LiteReference
from ..measure import largest_gap, measure, scale
from ..outputs import FarElements, far_elements, seek_evidence, tolerance
from ..progress import Progress, ignored
from ..reruns import reruns
from ..whole_source import WholeRun
from . import leftovers
from .agreement import Standard
from .attempts import Attempt, Task, best_attempt
from .blame import fault_of
from .check import TheirCheck, TheirLayer
from .feeding import MOST_WAYS, dumped_inputs, ways_to_feed
from .forms import Form
from .ledger import Match, run_into
from .structure import is_heavy, main_op, read_from_outside
from .theirs import Theirs

_MOST_NAMED = 4  # layers or tensors
_OF_THE_ADJUSTED_ONE = ("mismatch", "output-differs", "reference-route")
_OTHER_INPUTS = 8  # that are tried, since several may well fall into one class
_SLIGHT = 0.02  # of a tensor's largest value, or of its elements. Rounding is tried as the excuse for no more


def _short_name(ops: Sequence[Op]) -> str:
    """TensorFlow hands back an output through an op of its own, which is no layer of the user's."""
    named = [op for op in ops if op.name != "tf.Identity"] or ops
    if len({op.location or op.line for op in named}) > _MOST_NAMED:
        return f"{name_of_layers(named[:1])} to {name_of_layers(named[-1:])}"
    return name_of_layers(named)


def _with_its_faults_error(layer: TheirLayer) -> TheirLayer:
    """The ops after a fault start from their numbers again, so the layer's last result shows no error."""
    return layer if layer.ok else replace(layer, error=layer.isolated.error)


def _listed(tensors: Sequence[Value]) -> str:
    names = ", ".join(repr(each.name) for each in tensors[:_MOST_NAMED])
    return f"{names} and {len(tensors) - _MOST_NAMED:,} more" if len(tensors) > _MOST_NAMED else names


def _end_to_end(source: Graph, inputs: Mapping[Value, Array]) -> Iterator[tuple[Value, Array]]:
    live = dict(inputs)
    yield from live.items()
    yield from ((value, value.data) for value in source.outputs if value.data is not None)
    try:
        for op, dying in last_uses(source.ops).items():
            run_into(live, op)
            yield from ((value, live[value]) for value in op.outputs)
            for value in dying:
                del live[value]
    except ConversionError:
        return  # the walk has met it too, and says so


def _is_explained(graph: Graph, inputs: Sequence[Array], far: Mapping[Value, FarElements]) -> bool:
    seek_evidence(far, reruns(graph, inputs, Precision()))
    return not any(elements.unexplained.size for elements in far.values())


def _excused_if_it_drifts(match: Match, standard: Standard) -> None:
    """Over several float layers with no match between them, rounding can grow."""
    value, heavy = match.form.source, [op for op in match.ops if is_heavy(op)]
    if len(heavy) > 1 and not standard.quantized and any(dtypes.is_float(op.output.dtype) for op in heavy):
        graph = Graph(read_from_outside(match.ops), match.ops, (value,))
        got = match.form.decoded(match.arrays[match.form.theirs])
        far = far_elements(value, match.arrays[value], got, standard.deep_share)
        is_slight = match.difference.error < _SLIGHT * scale(match.arrays[value])
        may_be_drift = far and (is_slight or far.places.size <= max(_SLIGHT * value.size, 1))
        if not far or (
            may_be_drift and _is_explained(graph, [match.arrays[each] for each in graph.inputs], {value: far})
        ):
            match.difference, match.arrays = replace(match.difference, mismatches=0, share=1), {}


class _Judge:
    def __init__(self, result: Result, attempt: Attempt, device: Device) -> None:
        self.result, self.ledger, self.inputs, self.device = result, attempt.ledger, attempt.inputs, device
        self.theirs, self.source, self.stops = self.ledger.theirs, self.ledger.source, attempt.stops
        self.their_outputs = attempt.outputs
        self.adjustments = [*dict.fromkeys(filter(None, map(departure, filter(has_reference, self.source.ops))))]
        self.reference = Reference.ADJUSTED_TFLITE if self.adjustments else Reference.of(self.source.ops)
        self.departures: tuple[str, ...] = ()
        self.findings: list[Diagnostic] = []
        self.layers: list[TheirLayer] = []
        self.outputs: dict[int, OutputCheck] = {}
        """By their places among the source's."""
        self.far: dict[Value, FarElements] = {}
        self.references: dict[Value, Array] = {}

    def note(self, code: str, text: str) -> None:
        self.findings.append(Diagnostic(code, text, severity="note"))

    def _layer(self, match: Match, drift: float, size: float) -> TheirLayer:
        form, found, ops = match.form, match.difference, match.ops
        is_exact = not dtypes.is_float(form.source.dtype)
        row = TheirLayer(_short_name(ops), ops, found.error, found, is_exact, drift, size)
        if not found.mismatches:
            return row
        fault = fault_of(match, self.theirs, self.ledger.standard, self.result.rules, self.device)
        if sum(map(is_heavy, ops)) > 1 and (
            own := tuple(op for op in ops if fault.layer and op.location == fault.layer)
        ):
            row = replace(row, layer=fault.layer, ops=own)
        numbers = found.in_words(form.source.size, self.reference, "theirs")
        text = f"{self.theirs.name} goes wrong at {fault.place}. {fault.sentence} {numbers}".replace("  ", " ")
        main = main_op(row.ops) or ops[-1]
        self.findings.append(Diagnostic("mismatch", text, main, row.layer, main.line))
        got = form.decoded(match.arrays[form.theirs])
        return replace(
            row, detail=detail(match.arrays[form.source], got, found.index, is_channels_first(ops)), fault=fault
        )

    def _their_own(self, form: Form) -> Array:
        """What they give when they run on their own from the inputs."""
        return form.decoded(self.ledger.tensors.end_to_end[form.theirs])

    def _measure_output(self, place: int, form: Form, expected: Array) -> None:
        value, name, got = form.source, self.source.output_names[place], self._their_own(form)
        found = measure(expected, got)
        far = far_elements(value, expected, got, self.ledger.standard.deep_share) if found.error else None
        self.outputs[place] = OutputCheck(name, value.type, found.error, scale(expected), far.places.size if far else 0)
        if (match := self.ledger.matches.get(value)) and match.ops:
            self.references[value] = expected
            self.findings += without_numbers(match.ops[-1], expected, scale(expected), is_output=True)
        if far and self.their_outputs.is_computed(place):
            self.far[value] = far
        if not self.their_outputs.is_computed(place) and self.their_outputs.differs_alone(place):
            numbers = found.in_words(value.size, self.reference, "theirs")
            self.findings.append(Diagnostic("output-differs", f"The output {name!r} is not the source's. {numbers}"))

    def measure_layers(self) -> None:
        for value, expected in _end_to_end(self.source, self.inputs):
            if (match := self.ledger.matches.get(value)) and match.ops:
                if match.difference.mismatches:
                    _excused_if_it_drifts(match, self.ledger.standard)
                drift = largest_gap(expected, self._their_own(match.form))
                self.layers.append(self._layer(match, drift, scale(expected)))
            for place, output in enumerate(self.source.outputs):
                if output is value and (form := self.their_outputs.form_at(place)):
                    self._measure_output(place, form, expected)

    def judge_outputs(self) -> None:
        """When every layer is right alone, outputs that are far apart have only their roundings to blame."""
        if any(each.blocks for each in self.findings):
            return
        if not self.far:
            if self.ledger.standard.quantized and any(layer.error for layer in self.layers):
                self.note("quantized", "They quantized the source, so each layer was held only to a bound for that.")
            return
        errors = (f"{each.name!r} by up to {number(each.error)}" for each in self.outputs.values() if each.differing)
        text = f"End to end, the outputs differ: {', '.join(errors)}."
        if self.ledger.standard.quantized:
            self.note("quantized", f"{text} The errors of quantizing add up, and no one layer is past its bound.")
        elif _is_explained(self.source, [self.inputs[value] for value in self.source.inputs], self.far):
            self.note("drift", f"{text} The source moves as much when it is run again with other rounding.")
        else:
            text += " No layer is past its bound, but other rounding does not move the source that far."
            self.findings.append(Diagnostic("output-differs", text))

    def doubt_unmoved_outputs(self, seed: int) -> None:
        """An output that is the same for other inputs cannot vouch for several layers that were not matched."""
        matches = (self.ledger.matches[value] for value in self.references)
        vouching = {match.form.source: match for match in matches if sum(map(is_heavy, match.ops)) > 1}
        if not vouching or any(each.blocks for each in self.findings):
            return
        share, unknown = tolerance(self.source), [None] * len(self.source.inputs)
        for other_seed in range(seed + 1, seed + 1 + _OTHER_INPUTS):
            others = dict(zip(self.source.inputs, sample_inputs(self.source, unknown, other_seed)))
            for value, array in _end_to_end(self.source, others):
                if value in vouching and far_elements(value, self.references[value], array, share):
                    del vouching[value]
            if not vouching:
                return
        for ops in (match.ops for match in vouching.values()):
            text = f"The source gives this output for other inputs too, so it shows nothing of {_short_name(ops)}."
            repair = "Use a trained model and inputs that suit it, or compare before its last layer with `outputs`."
            self.findings.append(Diagnostic.at(ops[-1], "inconclusive", text, repair=repair))

    def hold_against_the_file(self, whole: WholeRun) -> None:
        """The layers were held against our reading of a TFLite model. The file as it stands has the last word."""
        if any(each.blocks for each in whole.findings):  # so nobody else can be blamed
            self.layers, self.findings = [], list(whole.findings)
            return
        self.findings += whole.findings
        in_the_file, measured = whole.outputs or {}, {}
        for place, output in self.outputs.items():
            value, form = self.result.source.outputs[place], self.their_outputs.form_at(place)
            if value in in_the_file and form:
                share = tolerance(self.source)
                measured[place] = OutputCheck.of(output.name, value, in_the_file[value], self._their_own(form), share)
        if any(each.blocks for each in self.findings):
            agreeing = [each for each in measured.values() if not each.differing]
            if not whole.departures or len(agreeing) < len(self.source.outputs):
                return
            self.layers = []
            self.findings = [each for each in self.findings if each.code not in _OF_THE_ADJUSTED_ONE]
            self.note("not-checked", "Its outputs are those of the file as it stands. Its layers were not checked.")
        else:
            self.departures = whole.departures
        if measured:
            self.outputs, self.reference = self.outputs | measured, Reference.TFLITE

    def _unmatched_output(self, value: Value, name: str) -> None:
        if outputs := self.theirs.graph.outputs:
            types = ", ".join(str(each.type) for each in outputs)
            text = f"The source's output {name!r} is {value.type}, and none of theirs can be that: {types}."
            self.findings.append(Diagnostic("not-compared", text))
            return
        left = [op for op in self.source.needed_for([value]) if op not in self.ledger.settled]
        text = f"Nothing in the dump matches the output {name!r}"
        text += f", nor any layer from {name_of_layers(left[:1])} on." if left else "."
        if strays := leftovers.strays(self.ledger, left):
            text += f" These tensors could be theirs, and do not agree: {_listed(strays)}."
        if strays or not self.layers:
            repair = "Check that the inputs are those of the dump, and name each tensor after its layer."
            self.findings.append(Diagnostic("not-compared", text, repair=repair))
        else:
            self.note("not-dumped", text)

    def tell_what_was_left(self) -> None:
        ledger = self.ledger
        first_of_each_kind = {op.name: (op, error) for op, error in reversed(ledger.tensors.stopped.items())}
        for op, error in reversed(first_of_each_kind.values()):
            self.findings.append(Diagnostic("not-compared", f"Their TOSA stops on line {op.line}. {error}"))
        self.findings += self.stops
        if not self.stops and not ledger.tensors.stopped:
            for place, (value, name) in enumerate(zip(self.source.outputs, self.source.output_names)):
                if liberties := " and ".join(self.their_outputs.liberties(place)):
                    self.note("not-checked", f"The output {name!r} {liberties}. That was taken to be meant.")
                if place not in self.outputs and value.size:
                    self._unmatched_output(value, name)
        if namesakes := leftovers.namesakes(ledger, ledger.settled):
            text = f"These tensors have the names of layers, and were matched with none: {_listed(namesakes)}."
            self.note("not-checked", text)
        if blank := [row.layer for row in self.layers if row.ok and not row.scale and any(map(is_heavy, row.ops))]:
            text = f"On these inputs the source gives only zeros or no finite number in {count(len(blank), 'layer')}"
            self.note("not-checked", f"{text}, first in {blank[0]}. A fault there may not show.")
        for reason in self.adjustments:
            self.note("reference-route", f"{reason}. The adjusted interpreter does not.")
        checked = verifier.check_graph(self.theirs.graph) if self.theirs.model else ()
        if broken := [each for each in checked if each.blocks]:
            text = f"Their TOSA breaks {count(len(broken), 'rule')} of TOSA 1.0, which tx.verify lists."
            self.note("not-legal", f"{text} The first is on line {broken[0].line}: {broken[0].message}")


def compare_against(
    result: Result, theirs: Theirs, given: Sequence[Any], device: Device, seed: int = 0, progress: Progress = ignored
) -> TheirCheck:
    """`result` gives only the source and the user's rules. It need not have converted."""
    if faults := [each for each in result.model.diagnostics if each.blocks]:
        raise InputError(f"{result.model.name} cannot be run, so nothing can be compared with it. {faults[0]}")
    source = result.folded_source
    if theirs.dumped:
        given = dumped_inputs(source, theirs, given)
    arrays = sample_inputs(result.source, given, seed)
    task = Task(source, "outputs" in result.model.chosen, theirs, dict(zip(source.inputs, arrays)), device, progress)
    ways = ways_to_feed(source, theirs)
    best = best_attempt(task, ways)
    judge = _Judge(result, best, device)
    judge.measure_layers()
    judge.tell_what_was_left()
    judge.judge_outputs()
    judge.doubt_unmoved_outputs(seed)
    if any(op.dialect == "tfl" for op in source.ops):
        judge.hold_against_the_file(LiteReference(result).audit(arrays))
    names = ", ".join(map(repr, best.order))
    if best.has_faults and len(ways) == MOST_WAYS:
        text = f"Their inputs were given {names}, in that order. Only {MOST_WAYS} orders were tried."
        judge.note("input-order", f"{text} Give their inputs the source's names if it is another.")
    elif best.order != [form.source.name for form in ways[0]]:
        judge.note(
            "input-order", f"Their inputs were given {names}, in that order, because more layers agree that way."
        )
    places = {value: place for place, op in enumerate(source.ops) for value in op.outputs}
    return TheirCheck(
        device.name,
        result.model.claiming(judge.findings),
        layers=tuple(map(_with_its_faults_error, by_layer(judge.layers))),
        outputs=tuple(judge.outputs[place] for place in sorted(judge.outputs)),
        device_model=device.model,
        reference=judge.reference,
        departures=judge.departures,
        result=result,
        given=tuple(given),
        seed=seed,
        theirs=theirs,
        matches=tuple(sorted(best.ledger.matches.values(), key=lambda match: places.get(match.form.source, -1))),
    )
