"""Declares a rule for the float form of some `tfl` ops, or for their quantized form."""

import functools
from collections.abc import Callable, Iterable, Sequence

from ....dialects.tfl.faults import kernel_fault
from ....dialects.tfl.quantized import is_quantized
from ....ir import Op, Value
from ...builder import Builder
from ...rule import Rewrite, Rule, Topic, rule


def note_kernel_fault(op: Op, b: Builder) -> None:
    if fault := kernel_fault(op):
        b.note("kernel-fault", f"{fault.sentence}. The TOSA does not.")


def _guarded(kinds: str | Iterable[str], topic: Topic, quantized: bool) -> Callable[[Rewrite], Rule]:
    names = [f"tfl.{kind.removeprefix('tfl.')}" for kind in (kinds.split() if isinstance(kinds, str) else kinds)]

    def declare(rewrite: Rewrite) -> Rule:
        @functools.wraps(rewrite)
        def guarded(op: Op, b: Builder) -> Value | Sequence[Value] | None:
            if is_quantized(op) != quantized:
                return None
            answer = rewrite(op, b)
            note_kernel_fault(op, b)
            return answer

        return rule(names, topic, early=not quantized)(guarded)

    return declare


def float_rule(kinds: str | Iterable[str], topic: Topic = "housekeeping") -> Callable[[Rewrite], Rule]:
    """It runs in the first pass, so that the second sees which of the TensorFlow ops must be exact."""
    return _guarded(kinds, topic, quantized=False)


def quantized_rule(kinds: str | Iterable[str], topic: Topic = "quantization") -> Callable[[Rewrite], Rule]:
    return _guarded(kinds, topic, quantized=True)
