"""LiteRT as the reference for a TFLite model. It runs a file's own tables and weights, not our reading of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..dialects import lite_row
from ..dialects.tfl.table import MEDIAPIPE_TRANSPOSED
from ..dialects.tfl.weights import with_float_weights
from ..frontends import Model
from ..ir import Array, Diagnostic, Graph, Op, Value, dtypes
from ..reference import Rejected, lite_routes, litert
from ..reference.lite_file import LiteFile
from ..reference.litert import DEFAULT, OPTIMIZED, REFERENCE
from ..runtime import can_run, execute_op, last_uses
from ..runtime.devices import CPU
from ..runtime.executor import failing_as
from .lockstep import Lockstep
from .measure import largest_gap, scale
from .outputs import far_elements, seek_evidence
from .reruns import reruns
from .whole_source import WholeRun, misreadings, not_run_whole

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
    def __init__(self, model: Model) -> None:
        self._model, self._file = model, LiteFile(model.flatbuffer) if model.from_tflite else None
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
            if lite_routes.rounds_activations(op) and (op.stored_at or op) not in self._tried:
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
            allowed += _lost_in_projection(op)
        if (gap := largest_gap(stored, read)) > allowed:
            text = (
                f"On activations that need no rounding, the file's layer differs by {gap:.3g} from the layer as it was "
                f"read, in values up to {scale(stored):.3g}. It was misread."
            )
            self._findings.append(Diagnostic.at(op, "misread", text))

    def _op_by_op(self, source: Graph, inputs: Sequence[Array], kernels: str) -> dict[Value, Array]:
        """With each op as it stands, whatever is wrong with its kernel."""
        live = dict(zip(source.inputs, inputs))
        for op, dying in last_uses(source.needed_for(source.outputs), source.outputs).items():
            arrays = op.operands(live)
            is_run = _is_for_litert(op) and op.kind != "densify"
            live.update(zip(op.outputs, self._as_it_stands(op, arrays, kernels) if is_run else execute_op(op, arrays)))
            for value in dying:
                del live[value]
        return live

    def _whole(self, run: Lockstep, inputs: Sequence[Array]) -> tuple[dict[Value, Array], str]:
        """The file's outputs, and the kernels that gave them. Raises Rejected if it cannot be run whole."""
        model = self._model
        if not self._file:
            raise Rejected("LiteRT does not read text.")
        if model.chosen.keys() & {"inputs", "outputs"}:
            raise Rejected("Only a part of it was converted.")
        if any(op.dialect != "tfl" for op in run.ops):
            raise Rejected("The interpreter cannot run Flex ops.")
        kernels = DEFAULT if any(op.kind == MEDIAPIPE_TRANSPOSED for op in run.ops) else REFERENCE
        try:
            arrays = self._file.run_whole(model.function, model.graph, inputs, kernels)
        except Rejected:  # the reference softmax aborts on some inputs
            kernels = OPTIMIZED
            arrays = self._file.run_whole(model.function, model.graph, inputs, kernels)
        return {value: array for value, array in zip(run.source.outputs, arrays) if array is not None}, kernels

    def run_whole(self, inputs: Sequence[Array], run: Lockstep) -> WholeRun:
        """`run` has had its reference from `results`."""
        findings, departures, kernels = list(self._findings), tuple(self._departures), REFERENCE
        if not run.references or run.stopped:
            return WholeRun(findings)
        try:
            whole, kernels = self._whole(run, inputs)
        except Rejected as error:
            findings += [not_run_whole(error)] if self._file or self._model.unrollings else []
            whole = None
        if kernels != REFERENCE:
            departures += (_OTHER_KERNELS,)
        if whole is not None and not misreadings(run, whole, run.references):
            return WholeRun(findings, whole)
        if whole is not None and kernels == DEFAULT and _is_only_rounding(run, inputs, whole):
            return WholeRun(findings, whole, departures)
        try:
            op_by_op = self._op_by_op(run.source, inputs, kernels) if departures else run.references
        except Rejected as error:
            if whole is None:
                return WholeRun(findings)
            return WholeRun([*findings, Diagnostic("not-compared", f"The file's outputs differ. {error}")])
        whole = op_by_op if whole is None else whole
        if misread := misreadings(run, whole, op_by_op):
            return WholeRun([*findings, *misread])
        return WholeRun(findings, whole, departures if misreadings(run, whole, run.references) else ())


def _is_only_rounding(run: Lockstep, inputs: Sequence[Array], whole: Mapping[Value, Array]) -> bool:
    """The default kernels cannot run each op alone, so other rounding must move the source as far as they do."""
    if any(array.shape != value.shape for value, array in whole.items()):
        return False
    found = {value: far_elements(value, run.references[value], array, run.tolerance) for value, array in whole.items()}
    far = {value: elements for value, elements in found.items() if elements}
    seek_evidence(far, reruns(run.source, inputs, run.precision))
    return not any(elements.unexplained.size for elements in far.values())


def _lost_in_projection(lstm: Op) -> float:
    """The cells' outputs are at most 1, so each is rounded by at most half of 1/127."""
    projection = with_float_weights(lstm).inputs[16].data
    return 0.0 if projection is None or not projection.size else float(np.abs(projection).sum(axis=1).max()) / 254
