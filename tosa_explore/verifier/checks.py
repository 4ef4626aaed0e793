"""The record of what was checked on one op."""

from dataclasses import dataclass
from typing import Any

from ..ir import Op


@dataclass(frozen=True, slots=True)
class Constraint:
    """One rule with this op's numbers filled in. `subject` tells apart the uses of one code, such as the axes."""

    code: str
    holds: bool
    text: str
    subject: str = ""


class Unfit(Exception):
    """A constraint failed that the remaining ones take for granted."""


class Checks:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.found: list[Constraint] = []

    def require(self, code: str, holds: Any, text: str, subject: str = "") -> bool:
        self.found.append(Constraint(code, bool(holds), text, subject))
        return bool(holds)

    def demand(self, code: str, holds: Any, text: str, subject: str = "") -> None:
        """Like `require`, but nothing more is checked if it fails. It is recorded only then."""
        if not holds:
            self.require(code, holds, text, subject)
            raise Unfit

    def ints(self, key: str, count: int) -> tuple[int, ...]:
        value: Any = self.op.attrs.get(key)
        whole = isinstance(value, tuple) and len(value) == count and all(type(item) is int for item in value)
        self.demand("attribute", whole, f"`{key}` must be {count} whole numbers; it is {_shown(value)}.", key)
        return tuple(value)

    def axis(self) -> int:
        value, rank = self.op.attrs.get("axis"), self.op.inputs[0].rank
        within = type(value) is int and 0 <= value < rank
        self.demand("axis", within, f"`axis` must name one of the input's {rank} dimensions; it is {_shown(value)}.")
        return int(self.op.attrs["axis"])

    def numbers(self, index: int, label: str, count: int | None = None) -> tuple[Any, ...]:
        """The contents of an operand that must be a constant."""
        data = self.op.inputs[index].data
        self.demand("constant-operand", data is not None, f"The {label} must be a constant.", label)
        assert data is not None
        self.demand("shape", count in (None, data.size), f"The {label} must have {count} entries; it has {data.size}.")
        return tuple(data.ravel().tolist())

    def rank(self, index: int, label: str, rank: int) -> None:
        dims = (*self.op.inputs, *self.op.outputs)[index].type.dims
        if dims is not None:
            self.demand(
                "rank", len(dims) == rank, f"The {label} must have rank {rank}; it has rank {len(dims)}.", label
            )

    def same(self, what: str, first: tuple[str, int | None], *others: tuple[str, int | None]) -> None:
        """Sizes that must agree wherever they are known."""
        for other in others:
            if first[1] is not None and other[1] is not None:
                text = f"The {what} must agree: the {first[0]} has {first[1]} and the {other[0]} has {other[1]}."
                self.require("dimension-mismatch", first[1] == other[1], text, f"{what} {other[0]}")

    def zero_point(self, index: int, label: str, free: bool = False) -> None:
        value = self.op.inputs[index]
        self.demand("shape", value.type.admits([1]), f"The {label} zero point must have shape [1]; it is {value.type}.")
        [zero] = self.numbers(index, f"{label} zero point")
        if value.dtype != "i8" and not free:
            text = f"The {label} zero point must be 0 for {value.dtype} data; it is {zero}."
            self.require("zero-point", zero == 0, text, label)


def _shown(value: Any) -> str:
    return "missing" if value is None else str(list(value) if isinstance(value, tuple) else value)
