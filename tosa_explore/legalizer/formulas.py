"""Lets a rule write TOSA as ordinary arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from ..ir import Shape, Value, constant
from .builder import Builder


@dataclass(frozen=True, eq=False)
class Term:
    """A value in a formula. Each operator adds one op to the step, in the order in which Python evaluates them.

    A rule may return a term. It is then cast to the type of the op's result.
    """

    b: Builder
    value: Value

    @property
    def shape(self) -> Shape:
        return self.value.shape

    def apply(self, kind: str, *others: "TermLike", **attrs: object) -> "Term":
        return Term(self.b, self.b.apply(kind, self.value, *map(_plain, others), **attrs))

    def __add__(self, other: "TermLike") -> "Term":
        return self.apply("add", other)

    def __sub__(self, other: "TermLike") -> "Term":
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> "Term":
        return Term(self.b, self.b.apply("sub", other, self.value))

    def __mul__(self, other: "TermLike") -> "Term":
        return self.apply("mul", other)

    def __truediv__(self, other: "Term") -> "Term":
        """The short form of a float quotient, which rounds twice."""
        return self * other.apply("reciprocal")

    def __neg__(self) -> "Term":
        return self.apply("negate")

    def __abs__(self) -> "Term":
        return self.apply("abs")

    def __gt__(self, other: "TermLike") -> "Term":
        return self.apply("greater", other)

    def __ge__(self, other: "TermLike") -> "Term":
        return self.apply("greater_equal", other)

    def __lt__(self, other: "TermLike") -> "Term":
        return Term(self.b, self.b.apply("greater", _plain(other), self.value))

    def __and__(self, other: "TermLike") -> "Term":
        return self.apply("logical_and" if self.value.dtype == "i1" else "bitwise_and", other)

    def __or__(self, other: "Term") -> "Term":
        return self.apply("logical_or" if self.value.dtype == "i1" else "bitwise_or", other)

    def __invert__(self) -> "Term":
        return self.apply("logical_not")

    def __lshift__(self, places: "TermLike") -> "Term":
        return self.apply("logical_left_shift", places)

    def __rshift__(self, places: "TermLike") -> "Term":
        return self.apply("arithmetic_right_shift", places, round=False)

    def equals(self, other: "TermLike") -> "Term":
        return self.apply("equal", other)

    def floor(self) -> "Term":
        return self.apply("floor")

    def clip(self, low: "TermLike", high: "TermLike") -> "Term":
        return self.apply("maximum", low).apply("minimum", high)

    def reduce(self, kind: str, *axes: int) -> "Term":
        return Term(self.b, self.b.reduce(kind, self.value, *axes))

    def reshape(self, *shape: int) -> "Term":
        return Term(self.b, self.b.reshape(self.value, shape))

    def to(self, dtype: str) -> Value:
        return self.b.cast(self.value, dtype)


TermLike = Term | Value | ArrayLike


def _plain(operand: TermLike) -> Value | ArrayLike:
    return operand.value if isinstance(operand, Term) else operand


def terms(b: Builder, values: Sequence[Value]) -> list[Term]:
    """The values as terms. Half types become f32, so that a formula is rounded to them only once, at its end."""
    return [Term(b, b.widened(value)) for value in values]


def where(condition: Term, chosen: TermLike, other: TermLike) -> Term:
    """A select. Between two plain numbers it gives f32."""
    if isinstance(chosen, int | float) and isinstance(other, int | float):
        chosen = constant(chosen, "f32")
    return Term(condition.b, condition.b.where(condition.value, _plain(chosen), _plain(other)))


def truncated(x: Term) -> Term:
    """A float without its fraction."""
    return where(x < 0, x.apply("ceil"), x.floor())
