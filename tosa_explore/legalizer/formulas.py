"""Lets a rule write elementwise TOSA as ordinary arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from ..ir import Value, constant
from .builder import Builder


@dataclass(frozen=True, eq=False)
class Term:
    """A value in a formula. Each operator adds one op to the step, in the order in which Python evaluates them."""

    b: Builder
    value: Value

    def apply(self, kind: str, *others: "Operand", **attrs: object) -> "Term":
        return Term(self.b, self.b.apply(kind, self.value, *map(_plain, others), **attrs))

    def __add__(self, other: "Operand") -> "Term":
        return self.apply("add", other)

    def __sub__(self, other: "Operand") -> "Term":
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> "Term":
        return Term(self.b, self.b.apply("sub", other, self.value))

    def __mul__(self, other: "Operand") -> "Term":
        return self.apply("mul", other)

    def __truediv__(self, other: "Term") -> "Term":
        """The short form of a float quotient, which rounds twice."""
        return self * other.apply("reciprocal")

    def __neg__(self) -> "Term":
        return self.apply("negate")

    def __abs__(self) -> "Term":
        return self.apply("abs")

    def __gt__(self, other: "Operand") -> "Term":
        return self.apply("greater", other)

    def __ge__(self, other: "Operand") -> "Term":
        return self.apply("greater_equal", other)

    def __lt__(self, other: "Operand") -> "Term":
        return Term(self.b, self.b.apply("greater", _plain(other), self.value))

    def __and__(self, other: "Term") -> "Term":
        return self.apply("logical_and", other)

    def __or__(self, other: "Term") -> "Term":
        return self.apply("logical_or", other)

    def __invert__(self) -> "Term":
        return self.apply("logical_not")

    def equals(self, other: "Operand") -> "Term":
        return self.apply("equal", other)

    def has_minus_sign(self) -> "Term":
        """Whether it is negative or -0. The reciprocal shows the sign of a zero."""
        return (self < 0) | (self.apply("reciprocal") < 0)

    def floor(self) -> "Term":
        return self.apply("floor")

    def to(self, dtype: str) -> Value:
        return self.b.cast(self.value, dtype)


Operand = Term | Value | ArrayLike


def _plain(operand: Operand) -> Value | ArrayLike:
    return operand.value if isinstance(operand, Term) else operand


def terms(b: Builder, values: Sequence[Value]) -> list[Term]:
    """The values as terms. Half types become f32, so that a formula is rounded to them only once, at its end."""
    return [Term(b, b.widened(value)) for value in values]


def where(condition: Term, chosen: Term | float, other: Term | float) -> Term:
    """A select. Between two plain numbers it gives f32."""
    if isinstance(chosen, Term) or isinstance(other, Term):
        return condition.apply("select", chosen, other)
    return condition.apply("select", constant(chosen, "f32"), other)


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """By Horner's scheme. The coefficients start with the constant one."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total
