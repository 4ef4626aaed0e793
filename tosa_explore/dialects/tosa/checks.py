"""The record of what was checked on one op."""

from dataclasses import dataclass
from typing import Any

from ...ir import Array, Dims, Op, unbroadcast
from .target import DEFAULT, Target

ONLY_FORMAL = "only formal"
"""The subject of a constraint whose breach leaves the op's meaning plain, so that it can be run and repaired."""


@dataclass(frozen=True, slots=True)
class Constraint:
    """One rule with this op's numbers filled in. `subject` tells apart the uses of one code, such as the axes."""

    code: str
    holds: bool
    text: str
    subject: str = ""
    advice: str = ""
    """What to do if it does not hold."""


class Unfit(Exception):
    """The remaining constraints take something for granted that is false, or is not known."""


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

    def require(self, code: str, holds: Any, text: str, subject: str = "", advice: str = "") -> bool:
        self.found.append(Constraint(code, bool(holds), text, subject, advice))
        return bool(holds)

    def demand(self, code: str, holds: Any, text: str, subject: str = "") -> None:
        """Like `require`, but nothing more is checked if it fails. It is recorded only then."""
        if not holds:
            self.require(code, holds, text, subject)
            raise Unfit

    def ints(self, key: str, count: int) -> tuple[int, ...]:
        value: Any = self.op.attrs.get(key)
        whole = isinstance(value, tuple) and len(value) == count and all(type(item) is int for item in value)
        self.demand("attribute", whole, f"`{key}` must be {count} whole numbers; it is {shown(value)}.", key)
        return tuple(value)

    def dims(self, index: int) -> Dims:
        """An operand's dimensions. Nothing more is checked if its rank is unknown."""
        dims = self.op.inputs[index].type.dims
        if dims is None:
            raise Unfit
        return dims

    def axis(self) -> int:
        value = self.op.attrs.get("axis")
        self.demand("axis", type(value) is int and value >= 0, f"`axis` must be 0 or more; it is {shown(value)}.")
        axis, rank = int(self.op.attrs["axis"]), len(self.dims(0))
        self.demand("axis", axis < rank, f"`axis` must name one of the input's {rank} dimensions; it is {axis}.")
        return axis

    def integers(self, index: int) -> Array | None:
        """What an operand holds, less its repeats in memory, if it is a constant of whole numbers."""
        data = self.op.inputs[index].data
        return unbroadcast(data) if data is not None and data.size and data.dtype.kind == "i" else None

    def outside(self, index: int, label: str, least: int, most: int) -> str | None:
        """What to say if an operand is a constant that holds a number outside this range."""
        data = self.integers(index)
        if data is None or least <= data.min() <= data.max() <= most:
            return None
        worst = data.min() if data.min() < least else data.max()
        return f"Each {label} must be from {least} to {most}; one is {worst}."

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

    def parameter(self, index: int, label: str, count: int | None = 1) -> Any:
        """The first element of an operand that is normally a constant. None if it is not, which takes an extension."""
        value = self.op.inputs[index]
        fits = value.type.dims == (count,) or (not self.spirv and value.type.admits([count]))
        if not fits:
            self.require("shape", False, f"The {label} must have shape {shown([count])}; it is {value.type}.", label)
        if value.data is None:
            self.need("dynamic", f"A {label} that is not a constant")
        return value.data.flat[0].item() if value.data is not None and value.data.size and not self.spirv else None

    def ranks(self, *wanted: tuple[int, str, int]) -> list[Dims]:
        """The dimensions of some tensors, each given by its place among operands and results, a label and its rank."""
        tensors, faults = (*self.op.inputs, *self.op.outputs), len(self.found)
        for index, label, rank in wanted:
            dims = tensors[index].type.dims
            if dims is None and self.spirv:
                self.require("rank", False, f"The {label} must have rank {rank}; it has none.", label)
            elif dims is not None and len(dims) != rank:
                self.require("rank", False, f"The {label} must have rank {rank}; it has rank {len(dims)}.", label)
        if len(self.found) > faults:
            raise Unfit
        return [tensors[index].type.dims or (None,) * rank for index, _, rank in wanted]

    def same(self, what: str, first: tuple[str, int | None], *others: tuple[str, int | None]) -> None:
        """Sizes that must agree wherever they are known."""
        for other in others:
            if first[1] is not None and other[1] is not None:
                text = f"The {what} must agree: the {first[0]} has {first[1]} and the {other[0]} has {other[1]}."
                self.require("dimension-mismatch", first[1] == other[1], text, f"{what} {other[0]}")

    def zero_point(self, index: int, label: str, allowed: tuple[int, ...] = (0,)) -> None:
        dtype, zero = self.op.inputs[index].dtype, self.parameter(index, f"{label} zero point")
        if zero is not None and dtype not in ("i8", "ui8"):
            choices = " or ".join(str(abs(each)) for each in allowed[:2])
            text = f"The {label} zero point must be {choices} for {dtype} data; it is {zero}."
            self.require("zero-point", zero in allowed, text, label)


def shown(value: Any) -> str:
    """An attribute or a shape, for a message."""
    if isinstance(value, tuple | list):
        return str(list(value)).replace("None", "?")
    return "missing" if value is None else str(value)
