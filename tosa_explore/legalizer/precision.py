"""Works out which values must have TensorFlow's very bits, and which need not.

A floor, a cast or a comparison turns an error in the last bit into an error of a whole unit. So whatever leads to one
must be exact, back to the nearest op that no two implementations round alike in any case.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..dialects import Error, LastBit, Trait, has, last_bit, row_of
from ..ir import Graph, Op, Value, dtypes
from .narrowing import Narrowings


@dataclass(frozen=True)
class Precision:
    """How accurate the values of a graph must be."""

    exact: set[Value] = field(default_factory=set)
    """The values that must have TensorFlow's very bits."""
    rough: set[Value] = field(default_factory=set)
    """The results of the Erfc ops in GELUs. They need to be right only to a rounding of 1, however small they are."""
    narrowed: set[Value] = field(default_factory=set)
    """The 64-bit values that may not fit 32 bits. They convert if no reader could tell."""
    allowances: Mapping[Value, float] = field(default_factory=dict)
    """The results of the user's own rules, each with the error that its rule declares."""


def _exact_values(graph: Graph) -> set[Value]:
    """The floats that lead to an op which magnifies their last bit.

    A divisor that is tested for zero counts as compared. So does a difference that is a divisor or stands under a root
    or a logarithm, because its last bit decides whether the result is finite.
    """
    differences = {value for op in graph.ops if has(op, Trait.SUBTRACTS) for value in op.outputs}
    exact: set[Value] = set()
    for op in reversed(graph.ops):
        fate = last_bit(op)
        if fate is LastBit.MAGNIFIED or (fate is not LastBit.BLURRED and exact.intersection(op.outputs)):
            read = op.inputs
        else:
            read = tuple(x for x in row_of(op).singular(op) if has(op, Trait.TESTS_FOR_ZERO) or x in differences)
        exact.update(value for value in read if dtypes.is_inexact(value.dtype))
    return exact


def _values_whose_smallness_matters(graph: Graph) -> set[Value]:
    """Those that reach a divisor, a root or a logarithm before anything is added to them."""
    found: set[Value] = set()
    for op in reversed(graph.ops):
        keeps_small = last_bit(op) is not LastBit.BLURRED and not has(op, Trait.ADDS)
        found.update(op.inputs if keeps_small and found.intersection(op.outputs) else row_of(op).singular(op))
    return found


def _unscaled(value: Value, producers: Mapping[Value, Op]) -> Value:
    """The value that this one is a constant multiple of."""
    while (op := producers.get(value)) and has(op, Trait.SCALES):
        variables = [each for each in op.inputs if each.data is None]
        if len(variables) != 1:
            break
        [value] = variables
    return value


def _gelu_tails(graph: Graph) -> set[Value]:
    """The Erfc results that only GELUs read. A GELU is a multiple of x times the Erfc of another multiple of x."""
    producers = graph.producers()
    tails = {op.output: op.inputs[0] for op in graph.ops if row_of(op).error is Error.ERFC and op.inputs and op.outputs}
    read_otherwise = set(graph.outputs)
    for op in graph.ops:
        for tail in tails.keys() & op.inputs:
            factors = [_unscaled(value, producers) for value in op.inputs if value is not tail]
            multiplies = has(op, Trait.SCALES) and not row_of(op).singular(op)
            if not multiplies or factors != [_unscaled(tails[tail], producers)]:
                read_otherwise.add(tail)
    return tails.keys() - read_otherwise


def precision_of(graph: Graph, narrowings: Narrowings) -> Precision:
    exact = _exact_values(graph)
    narrowed = {value for op in graph.ops for value in op.outputs if not narrowings.fits(value)}
    rough = _gelu_tails(graph) - exact - _values_whose_smallness_matters(graph)
    return Precision(exact, rough, narrowed)
