"""The verdict on a quantized model's outputs. Ordinary noise passes, and a ruined output or part of one fails."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..dialects import Trait, has
from ..display import listed
from ..ir import Array, Graph, Op, Value, dtypes, in_order, on_host
from ..runtime import execute_op
from .check import OutputCheck
from .measure import Sides
from .noise import decibels
from .structure import as_graph, is_join, variables, with_results
from .tally import Tally

_RUINED_DB = 10  # of an output or a part. Healthy int8 networks keep 15 to 40
_LOST_DB = 1  # of one channel
_ENOUGH = 16  # values, with fewer of which a spread or a channel can be small by chance
_SLIGHT = 1e-4  # of the signal. An output that never varies may have this much noise
_LEAST_EQUAL = 0.9  # of an output of integers


class _Sums(NamedTuple):
    """Over the samples, for each element of an output or for a group of them."""

    values: Any
    signal: Any
    noise: Any
    total: Any
    nonzero: Any
    equal: Any
    from_0_to_1: Any

    def where(self, mask: Any) -> "_Sums":
        return _Sums(*(each[mask].sum() for each in self))

    def by_channel(self) -> "_Sums":
        return _Sums(*(each.reshape(-1, each.shape[-1]).sum(axis=0) for each in self))

    @property
    def sqnr(self) -> Any:
        return decibels(self.signal, self.noise)


def _parts(source: Graph, output: Value) -> dict[str, Array]:
    """If an output is joined from several tensors, a mask for each. Their numbers are put through the same moves."""
    producers = source.producers()

    def move(value: Value) -> Op | None:
        op = producers.get(value)
        return op if op and has(op, Trait.MOVES) and (is_join(op) or len(variables(op)) == 1) else None

    moves = as_graph(in_order(filter(None, [move(output)]), move), output)
    if len(moves.inputs) < 2:
        return {}
    marks = {each: np.full(each.shape, at, dtypes.to_numpy(each.dtype)) for at, each in enumerate(moves.inputs, 1)}
    moved = with_results(moves.ops, marks, execute_op)[output]
    names = (producers[each].layer if each in producers else each.name for each in moves.inputs)
    return {name: moved == at for at, name in enumerate(names, 1)}


def _ruin(sums: _Sums) -> str | None:
    """The end of a sentence about a whole output or a part, if it is ruined."""
    if sums.sqnr < _RUINED_DB:
        return f"keeps {sums.sqnr:z.0f} dB of signal over noise, and {_RUINED_DB} dB are needed."
    if sums.values >= _ENOUGH and sums.noise > max(sums.signal - sums.total**2 / sums.values, _SLIGHT * sums.signal):
        return "has more noise than its values vary, so it no longer tells them apart."
    return None


def _lost_channels(sums: _Sums) -> list[int]:
    """A class that is never likely, or a feature that is mostly 0, may round to 0 and do no harm."""
    if not sums.values.ndim or np.array_equal(sums.from_0_to_1, sums.values):
        return []
    each = sums.by_channel()
    is_lost = (each.sqnr < _LOST_DB) & (each.values >= _ENOUGH) & (each.nonzero > each.values / 2)
    return list(np.flatnonzero(is_lost).tolist())


class OutputNoise:
    def __init__(self, source: Graph, xp: Any) -> None:
        self._source, self._xp, self.tally = source, xp, Tally(source)
        self._sums = [xp.zeros((len(_Sums._fields), *value.shape)) for value in source.outputs]

    def add(self, inputs: Sequence[Array], outputs: Sequence[Sides]) -> None:
        """A sample is as bad as its noisiest output. Only the source's finite numbers are counted."""
        xp, figures = self._xp, []
        for sums, sides in zip(self._sums, outputs):
            is_finite = xp.isfinite(sides.expected)
            expected, got = (xp.where(is_finite, each, 0).astype(np.float64) for each in sides)
            signal, noise, is_share = expected**2, (expected - got) ** 2, (expected >= 0) & (expected <= 1)
            sums += xp.stack(_Sums(is_finite, signal, noise, expected, expected != 0, noise == 0, is_share))
            figures.append(decibels(float(signal.sum()), float(noise.sum())))
        self.tally.add(inputs, outputs, -min(figures))

    @property
    def outputs(self) -> tuple[OutputCheck, ...]:
        """Integers have no noise, and are counted where they differ."""
        wholes = (_Sums(*on_host(sums)).where(...) for sums in self._sums)
        return tuple(
            replace(each, sqnr=float(whole.sqnr))
            if dtypes.is_inexact(each.type.dtype)
            else replace(each, differing=int(whole.values - whole.equal))
            for each, whole in zip(self.tally.outputs, wholes)
        )

    def faults(self) -> Iterator[str]:
        """A sentence for each output that fails."""
        for name, value, held in zip(self._source.output_names, self._source.outputs, self._sums):
            sums = _Sums(*on_host(held))
            whole, parts = sums.where(...), _parts(self._source, value).items()
            ruins = (f"In {name!r}, the part from {part} {why}" for part, at in parts if (why := _ruin(sums.where(at))))
            if value.size and not whole.values:
                yield f"The source gives no finite number in {name!r}, so these samples cannot show that it is kept."
            elif not dtypes.is_inexact(value.dtype):
                if whole.equal < _LEAST_EQUAL * whole.values:
                    yield f"Only {whole.equal / whole.values:.0%} of the integers in {name!r} are the same."
            elif why := _ruin(whole):
                yield f"The output {name!r} {why}"
            elif sentence := next(ruins, None):
                yield sentence
            elif lost := _lost_channels(sums):
                yield f"In {name!r}, nothing is left of the signal in channel {listed([*map(str, lost)])}."
