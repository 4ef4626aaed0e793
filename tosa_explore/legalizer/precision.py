"""Works out which values must have TensorFlow's very bits, and which need not.

A floor, a cast or a comparison turns an error in the last bit into an error of a whole unit. So whatever leads to one
must be exact, back to the nearest op that no two implementations round alike in any case.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..ir import Graph, Op, Value, dtypes, op_names
from ..ir.windows import KINDS
from .narrowing import Narrowings

_STEPPED = op_names(
    tf="""
    ArgMax ArgMin Ceil Equal FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Floor FloorDiv FloorMod Greater
    GreaterEqual Less LessEqual NotEqual Rint Round Sign
    """,
    tosa="argmax ceil equal floor greater greater_equal",
)
_NEVER_EXACT = {name for name, kind in KINDS.items() if kind in ("conv", "depthwise", "transposed")} | op_names(
    tf="""
    BatchMatMul BatchMatMulV2 Cos Einsum Erf Erfc Exp Expm1 FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 Inv Log
    Log1p LogSoftmax MatMul Reciprocal Rsqrt Sigmoid Sin Softmax Softplus Tanh
    """,
    tosa="cos erf exp log matmul reciprocal rsqrt sigmoid sin tanh",
)
_SINGULAR_FUNCTIONS = op_names(tf="Inv Log Reciprocal Rsqrt Sqrt")
_ADDING = op_names(tf="Add AddN AddV2 BiasAdd SquaredDifference Sub")


@dataclass(frozen=True)
class Precision:
    exact: set[Value] = field(default_factory=set)
    rough: set[Value] = field(default_factory=set)
    """The results of the Erfc ops in GELUs. They need to be right only to a rounding of 1, however small they are."""
    narrowed: set[Value] = field(default_factory=set)
    """The 64-bit values that may not fit 32 bits. They convert if no reader could tell."""


def _has_steps(op: Op) -> bool:
    if op.name in ("tf.Cast", "tosa.cast"):
        return not all(dtypes.is_float(value.dtype) for value in op.outputs)
    if op.name == "tf.Pow":  # a negative base has a power only where the exponent is whole
        return any(exponent.data is None for exponent in op.inputs[1:])
    return op.name in _STEPPED


def _singular_at_zero(op: Op) -> tuple[Value, ...]:
    """The operands at whose zero the result jumps, to an infinity or to NaN."""
    if op.name in ("tf.Div", "tf.DivNoNan", "tf.RealDiv"):
        return op.inputs[1:]
    if op.name == "tf.Pow":
        exponents = [value.data for value in op.inputs[1:]]
        is_product = all(y is not None and np.all((y > 0) & (y == np.floor(y))) for y in exponents)
        return () if is_product else op.inputs[:1]
    return op.inputs if op.name in _SINGULAR_FUNCTIONS else ()


def _exact_values(graph: Graph) -> set[Value]:
    """A divisor that is tested for zero is compared too. So, in effect, is a difference under a root or a logarithm."""
    differences = {value for op in graph.ops if op.name == "tf.Sub" for value in op.outputs}
    exact: set[Value] = set()
    for op in reversed(graph.ops):
        if _has_steps(op) or (op.name not in _NEVER_EXACT and exact.intersection(op.outputs)):
            read = op.inputs
        else:
            read = tuple(x for x in _singular_at_zero(op) if op.name == "tf.DivNoNan" or x in differences)
        exact.update(value for value in read if dtypes.is_float(value.dtype))
    return exact


def _values_whose_smallness_matters(graph: Graph) -> set[Value]:
    """Those that reach a divisor, a root or a logarithm before anything is added to them."""
    found: set[Value] = set()
    for op in reversed(graph.ops):
        keeps_small = op.name not in _NEVER_EXACT and op.name not in _ADDING
        found.update(op.inputs if keeps_small and found.intersection(op.outputs) else _singular_at_zero(op))
    return found


def _unscaled(value: Value, producers: Mapping[Value, Op]) -> Value:
    """The value that this one is a constant multiple of."""
    while (op := producers.get(value)) and op.name in ("tf.Mul", "tf.Neg", "tf.RealDiv"):
        variables = [each for each in op.inputs if each.data is None]
        if len(variables) != 1:
            break
        [value] = variables
    return value


def _gelu_tails(graph: Graph) -> set[Value]:
    """A GELU is a multiple of x, times the Erfc of another multiple of x."""
    producers = graph.producers()
    tails = {op.output: op.inputs[0] for op in graph.ops if op.name == "tf.Erfc" and op.inputs and op.outputs}
    read_otherwise = set(graph.outputs)
    for op in graph.ops:
        for tail in tails.keys() & op.inputs:
            factors = [_unscaled(value, producers) for value in op.inputs if value is not tail]
            if op.name != "tf.Mul" or factors != [_unscaled(tails[tail], producers)]:
                read_otherwise.add(tail)
    return tails.keys() - read_otherwise


def precision_of(graph: Graph, narrowings: Narrowings) -> Precision:
    exact = _exact_values(graph)
    narrowed = {value for op in graph.ops for value in op.outputs if not narrowings.fits(value)}
    rough = _gelu_tails(graph) - exact - _values_whose_smallness_matters(graph)
    return Precision(exact, rough, narrowed)
