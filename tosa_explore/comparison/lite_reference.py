"""LiteRT as the reference for a TFLite model. It runs a file's own tables and weights, not our reading of them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..dialects import lite_row
from ..dialects.tfl.faults import gives_garbage
from ..dialects.tfl.table import MEDIAPIPE_TRANSPOSED, with_float_weights
from ..errors import ConversionError
from ..ir import Array, Diagnostic, Op, Value, dtypes, last_uses
from ..legalizer import Result
from ..reference import Rejected, lite_routes, litert
from ..reference.litert import DEFAULT, OPTIMIZED, REFERENCE, LiteFile
from ..runtime import can_run, execute_op
from ..runtime.devices import CPU
from ..runtime.executor import failing_as
from .measure import largest_gap, scale
from .outputs import far_elements, seek_evidence, tolerance
from .reruns import reruns
from .whole_source import WholeRun, misreadings, not_run_whole

Results = Callable[[Op, Sequence[Array]], list[Array]]
_OTHER_KERNELS = "LiteRT's reference kernels cannot run this file, and its others round differently"
_FLOAT_ROUNDING = 2.0**-13
"""Of a layer's largest result. It is far more than f32 loses, and far less than one step of an 8-bit code."""


def _is_for_litert(op: Op) -> bool:
    return op.dialect == "tfl" and can_run(op)


def _with_nothing_to_round(op: Op, arrays: Sequence[Array]) -> list[Array]:
    """Zeros and ones in place of the activations. Any 8-bit grid that is fitted to them holds both exactly."""
    random = np.random.default_rng(0)
    data = next(index for index, value in enumerate(op.inputs) if dtypes.is_float(value.dtype))
    places = [data, *lite_row(op).state]
    if op.inputs[data].data is not None:
        places.remove(data)
    return [
        np.asarray(random.integers(0, 2, array.shape), array.dtype) if index in places else array
        for index, array in enumerate(arrays)
    ]


class LiteReference:
    def __init__(self, result: Result) -> None:
        self._result, self._model, self._source = result, result.model, result.source
        self._ops = result.source.needed_for(result.source.outputs)
        self._file = LiteFile(result.model.flatbuffer) if result.model.from_tflite else None
        self._findings: list[Diagnostic] = []
        self._departures: dict[str, None] = {}
        self._tried: set[object] = set()

    def _as_it_stands(self, op: Op, arrays: Sequence[Array], kernels: str) -> list[Array]:
        """An op from text, or one that unrolling has added, has no tables of its own.

        MediaPipe's op cannot be fed its weights, so only the run of the whole file checks how it was read.
        """
        if self._file and op.stored_at and op.kind != MEDIAPIPE_TRANSPOSED:
            return self._file.run_op(op, arrays, kernels)
        return litert.run(op, arrays, kernels)

    def results(self, op: Op, arrays: Sequence[Array]) -> list[Array]:
        if not _is_for_litert(op):
            return execute_op(op, arrays)
        with failing_as(op, CPU):
            if reason := lite_routes.departure(op):
                self._departures[reason] = None
            is_hybrid = lite_routes.rounds_activations(op) and not gives_garbage(op)
            if is_hybrid and (op.stored_at or op) not in self._tried:
                self._tried.add(op.stored_at or op)
                self._try_weights(op, arrays)
            return lite_routes.evaluate(op, arrays, self._as_it_stands)

    def _try_weights(self, op: Op, arrays: Sequence[Array]) -> None:
        """The reference has our reading of dynamic-range weights. With nothing to round, the file must agree."""
        arrays = _with_nothing_to_round(op, arrays)
        [stored], [read] = self._as_it_stands(op, arrays, REFERENCE), lite_routes.evaluate(op, arrays)
        allowed = _FLOAT_ROUNDING * max(scale(stored), scale(read))
        if lite_row(op).state:  # an LSTM rounds what it has made itself: after its first step, and before it projects
            stored, read = (each.take(0, axis=0 if op.attrs.get("time_major") else 1) for each in (stored, read))
            allowed += _lost_in_projection(op, arrays)
        if (gap := largest_gap(stored, read)) > allowed:
            text = (
                f"On activations that need no rounding, the file's layer differs by {gap:.3g} from the layer as it was "
                f"read, in values up to {scale(stored):.3g}. It was misread."
            )
            self._findings.append(Diagnostic.at(op, "misread", text))

    def _end_to_end(self, inputs: Sequence[Array], results_of: Results) -> dict[Value, Array]:
        source = self._source
        live = dict(zip(source.inputs, inputs))
        for op, dying in last_uses(self._ops, source.outputs).items():
            live.update(zip(op.outputs, results_of(op, op.operands(live))))
            for value in dying:
                del live[value]
        return live

    def _op_by_op(self, inputs: Sequence[Array], kernels: str) -> dict[Value, Array]:
        """With each op as it stands, whatever is wrong with its kernel."""

        def results_of(op: Op, arrays: Sequence[Array]) -> list[Array]:
            return self._as_it_stands(op, arrays, kernels) if _is_for_litert(op) else execute_op(op, arrays)

        return self._end_to_end(inputs, results_of)

    def _whole(self, inputs: Sequence[Array]) -> tuple[dict[Value, Array], str]:
        """The file's outputs, and the kernels that gave them. Raises Rejected if it cannot be run whole."""
        model = self._model
        if not self._file:
            raise Rejected("LiteRT does not read text.")
        if model.chosen.keys() & {"inputs", "outputs"}:
            raise Rejected("Only a part of it was converted.")
        if any(op.dialect != "tfl" for op in self._ops):
            raise Rejected("The interpreter cannot run Flex ops.")
        kernels = DEFAULT if any(op.kind == MEDIAPIPE_TRANSPOSED for op in self._ops) else REFERENCE
        try:
            arrays = self._file.run_whole(model.function, model.graph, inputs, kernels)
        except Rejected:  # the reference softmax aborts on some inputs
            kernels = OPTIMIZED
            arrays = self._file.run_whole(model.function, model.graph, inputs, kernels)
        return {value: array for value, array in zip(self._source.outputs, arrays) if array is not None}, kernels

    def run_whole(self, inputs: Sequence[Array], references: Mapping[Value, Array]) -> WholeRun:
        """`references` are the outputs that `results` has given, op by op."""
        source, findings, departures, kernels = self._source, list(self._findings), tuple(self._departures), REFERENCE
        if any(map(gives_garbage, self._ops)):
            return WholeRun([*findings, not_run_whole("One of LiteRT's kernels gives other numbers in every run.")])
        try:
            whole, kernels = self._whole(inputs)
        except Rejected as error:
            findings += [not_run_whole(error)] if self._file or self._model.unrollings else []
            whole = None
        if kernels != REFERENCE:
            departures += (_OTHER_KERNELS,)
        if whole is not None and not misreadings(source, whole, references):
            return WholeRun(findings, whole)
        if whole is not None and kernels == DEFAULT and _is_only_rounding(self._result, inputs, references, whole):
            return WholeRun(findings, whole, departures)
        try:
            op_by_op = self._op_by_op(inputs, kernels) if departures else dict(references)
        except Rejected as error:
            if whole is None:
                return WholeRun(findings)
            return WholeRun([*findings, Diagnostic("not-compared", f"The file's outputs differ. {error}")])
        whole = op_by_op if whole is None else whole
        if misread := misreadings(source, whole, op_by_op):
            return WholeRun([*findings, *misread])
        return WholeRun(findings, whole, departures if misreadings(source, whole, references) else ())

    def audit(self, inputs: Sequence[Array]) -> WholeRun:
        """For a comparison that ran the ops as they were read. Each must give what the file's own tables do."""

        def results_of(op: Op, arrays: Sequence[Array]) -> list[Array]:
            results = self.results(op, arrays)
            pairs = zip(op.outputs, results, execute_op(op, arrays) if op.stored_at else results)
            if any(far_elements(value, stored, read, tolerance(self._source)) for value, stored, read in pairs):
                text = "The file's op gives other values than the op as it was read. It was misread."
                self._findings.append(Diagnostic.at(op, "misread", text))
            return results

        try:
            return self.run_whole(inputs, self._end_to_end(inputs, results_of))
        except ConversionError:  # the comparison has stopped there too, and says so
            return WholeRun(self._findings)


def _is_only_rounding(
    result: Result, inputs: Sequence[Array], references: Mapping[Value, Array], whole: Mapping[Value, Array]
) -> bool:
    """The default kernels cannot run each op alone, so other rounding must move the source as far as they do."""
    if any(array.shape != value.shape for value, array in whole.items()):
        return False
    share = tolerance(result.source)
    found = {value: far_elements(value, references[value], whole[value], share) for value in references.keys() & whole}
    far = {value: elements for value, elements in found.items() if elements}
    seek_evidence(far, reruns(result.source, inputs, result.precision))
    return not any(elements.unexplained.size for elements in far.values())


def _lost_in_projection(lstm: Op, arrays: Sequence[Array]) -> float:
    """The cells' outputs are at most 1, so each is rounded by at most half of 1/127."""
    _, operands = with_float_weights(lstm, arrays)
    return float(np.abs(operands[16]).sum(axis=-1).max(initial=0)) / 254
