"""Declares a rule for the float form of some `tfl` ops, or for their quantized form."""

import functools
from collections.abc import Callable, Iterable, Sequence

from ....dialects.tfl.quantized import is_quantized
from ....ir import Op, Value
from ...builder import Builder
from ...rule import Rewrite, Rule, Topic, rule


def _guarded(kinds: str | Iterable[str], topic: Topic, quantized: bool) -> Callable[[Rewrite], Rule]:
    names = [f"tfl.{kind.removeprefix('tfl.')}" for kind in (kinds.split() if isinstance(kinds, str) else kinds)]

    def declare(rewrite: Rewrite) -> Rule:
        @functools.wraps(rewrite)
        def guarded(op: Op, b: Builder) -> Value | Sequence[Value] | None:
            return rewrite(op, b) if is_quantized(op) == quantized else None

        return rule(names, topic, early=not quantized)(guarded)

    return declare


def float_rule(kinds: str | Iterable[str], topic: Topic = "housekeeping") -> Callable[[Rewrite], Rule]:
    """It runs in the first pass, so that the second sees which of the TensorFlow ops must be exact."""
    return _guarded(kinds, topic, quantized=False)


def quantized_rule(kinds: str | Iterable[str], topic: Topic = "quantization") -> Callable[[Rewrite], Rule]:
    return _guarded(kinds, topic, quantized=True)
