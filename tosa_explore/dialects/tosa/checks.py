"""The record of what was checked on one op."""

from dataclasses import dataclass
from typing import Any

from ...ir import Op
from .target import DEFAULT, Target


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
    def __init__(self, op: Op, target: Target = DEFAULT, spirv: bool = False) -> None:
        self.op, self.target = op, target
        self.spirv = spirv
        """Whether the rules are SPIR-V TOSA's, as LLVM checks them. They have no levels and read no operand's value."""
        self.found: list[Constraint] = []
        self.needs: set[str] = set()
        self.skipped = ""
        """Why some of the op was not checked."""

    @property
    def standard(self) -> str:
        return "SPIR-V TOSA" if self.spirv else "TOSA 1.0"

    def skip(self, reason: str) -> None:
        self.skipped = reason

    def need(self, name: str, what: str) -> None:
        """Something that only a profile or an extension provides."""
        self.needs.add(name)
        if not self.spirv and not self.target.has(name):
            kind = "profile" if name.startswith("pro_") else "extension"
            self.require("profile", False, f"{what} needs the {kind} {name}, which the target does not have.", name)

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
        """The contents of a shape operand, which must be a constant."""
        value = self.op.inputs[index]
        self.demand("constant-operand", value.data is not None, f"The {label} must be a constant.", label)
        self.demand(
            "shape", count in (None, value.size), f"The {label} must have {count} entries; it has {value.size}."
        )
        self.demand("type", value.dtype == "index" and value.size <= 64, f"The {label} must be a !tosa.shape.")
        assert value.data is not None
        return tuple(value.data.ravel().tolist())

    def parameter(self, index: int, label: str, count: int = 1) -> Any:
        """The first element of an operand that is normally a constant. None if it is not, which takes an extension."""
        value = self.op.inputs[index]
        self.demand(
            "shape",
            value.type.dims == (count,) or (not self.spirv and value.type.admits([count])),
            f"The {label} must have shape [{count}]; it is {value.type}.",
        )
        if value.data is None:
            self.need("dynamic", f"A {label} that is not a constant")
        return None if value.data is None or self.spirv or not count else value.data.flat[0].item()

    def rank(self, index: int, label: str, rank: int) -> None:
        dims = (*self.op.inputs, *self.op.outputs)[index].type.dims
        self.demand(
            "rank", dims is not None or not self.spirv, f"The {label} must have rank {rank}; it has none.", label
        )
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

    def zero_point(self, index: int, label: str, allowed: tuple[int, ...] = (0,)) -> None:
        dtype, zero = self.op.inputs[index].dtype, self.parameter(index, f"{label} zero point")
        if zero is not None and dtype not in ("i8", "ui8"):
            shown = " or ".join(str(abs(each)) for each in allowed[:2])
            text = f"The {label} zero point must be {shown} for {dtype} data; it is {zero}."
            self.require("zero-point", zero in allowed, text, label)


def _shown(value: Any) -> str:
    return "missing" if value is None else str(list(value) if isinstance(value, tuple) else value)
