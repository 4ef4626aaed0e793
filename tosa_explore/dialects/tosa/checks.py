"""The record of what was checked on one op, and the checks that many ops share."""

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
        self.op, self.inputs, self.attrs, self.target = op, op.inputs, op.attrs, target
        self.spirv = spirv
        """Whether the rules are SPIR-V TOSA's, as LLVM checks them. They have no levels and read no operand's value."""
        self.found: list[Constraint] = []
        self.needs: set[str] = set()
        self.skipped = ""
        """Why some of the op was not checked."""

    @property
    def broken(self) -> list[Constraint]:
        return [each for each in self.found if not each.holds]

    def need(self, name: str, what: str) -> None:
        """Record that `what` needs the profile or extension of this name."""
        self.needs.add(name)
        if not self.spirv and not self.target.has(name):
            kind = "profile" if name.startswith("pro_") else "extension"
            self.fail("profile", f"{what} needs the {kind} {name}, which the target does not have.", name)

    def require(self, code: str, holds: Any, text: str, subject: str = "", advice: str = "") -> bool:
        self.found.append(Constraint(code, bool(holds), text, subject, advice))
        return bool(holds)

    def fail(self, code: str, text: str, subject: str = "", advice: str = "") -> None:
        self.require(code, False, text, subject, advice)

    def demand(self, code: str, holds: Any, text: str, subject: str = "") -> None:
        """Like `require`, but nothing more is checked if it fails. It is recorded only then."""
        if not holds:
            self.fail(code, text, subject)
            raise Unfit

    def ints(self, key: str, count: int) -> tuple[int, ...]:
        value: Any = self.attrs.get(key)
        whole = isinstance(value, tuple) and len(value) == count and all(type(item) is int for item in value)
        self.demand("attribute", whole, f"`{key}` must be {count} whole numbers; it is {shown(value)}.", key)
        return tuple(value)

    def dims(self, index: int) -> Dims:
        """An operand's dimensions. Nothing more is checked if its rank is unknown."""
        dims = self.inputs[index].type.dims
        if dims is None:
            raise Unfit
        return dims

    def axis(self) -> int:
        axis: Any = self.attrs.get("axis")
        self.demand("axis", type(axis) is int and axis >= 0, f"`axis` must be 0 or more; it is {shown(axis)}.")
        rank = len(self.dims(0))
        self.demand("axis", axis < rank, f"`axis` must name one of the input's {rank} dimensions; it is {axis}.")
        return int(axis)

    def integers(self, index: int) -> Array | None:
        """What an operand holds, less its repeats in memory, if it is a constant of whole numbers."""
        data = self.inputs[index].data
        return unbroadcast(data) if data is not None and data.size and data.dtype.kind == "i" else None

    def within(self, code: str, index: int, label: str, least: int, most: int) -> None:
        """If the operand is a constant, its numbers must lie in this range."""
        data = self.integers(index)
        if data is not None and not least <= data.min() <= data.max() <= most:
            worst = data.min() if data.min() < least else data.max()
            self.fail(code, f"Each {label} must be from {least} to {most}; one is {worst}.")

    def numbers(self, index: int, label: str, count: int | None = None) -> tuple[Any, ...]:
        """The contents of a shape operand, which must be a constant."""
        value = self.inputs[index]
        self.demand("constant-operand", value.data is not None, f"The {label} must be a constant.", label)
        self.demand(
            "shape", count in (None, value.size), f"The {label} must have {count} entries; it has {value.size}."
        )
        self.demand("type", value.dtype == "index" and value.size <= 64, f"The {label} must be a !tosa.shape.")
        assert value.data is not None
        return tuple(value.data.ravel().tolist())

    def parameter(self, index: int, label: str, count: int | None = 1) -> Any:
        """The first element of an operand that is normally a constant. None if it is not, which takes an extension."""
        value = self.inputs[index]
        fits = value.type.dims == (count,) or (not self.spirv and value.type.admits([count]))
        if not fits:
            self.fail("shape", f"The {label} must have shape {shown([count])}; it is {value.type}.", label)
        if value.data is None:
            self.need("dynamic", f"A {label} that is not a constant")
        return value.data.flat[0].item() if value.data is not None and value.data.size and not self.spirv else None

    def ranks(self, *wanted: tuple[int, str, int]) -> list[Dims]:
        """The dimensions of some tensors, each given by its place among operands and results, a label and its rank."""
        tensors, faults = (*self.inputs, *self.op.outputs), len(self.found)
        for index, label, rank in wanted:
            dims = tensors[index].type.dims
            if dims is None and self.spirv:
                self.fail("rank", f"The {label} must have rank {rank}; it has none.", label)
            elif dims is not None and len(dims) != rank:
                self.fail("rank", f"The {label} must have rank {rank}; it has rank {len(dims)}.", label)
        if len(self.found) > faults:
            raise Unfit
        return [tensors[index].type.dims or (None,) * rank for index, _, rank in wanted]

    def same(self, what: str, one: str, size: int | None, other: str, other_size: int | None) -> None:
        """A size of two tensors, each given with its label, must agree if both are known."""
        if size is not None and other_size is not None:
            text = f"The {what} must agree: the {one} has {size} and the {other} has {other_size}."
            self.require("dimension-mismatch", size == other_size, text, f"{what} {other}")

    def zero_point(self, index: int, label: str, allowed: tuple[int, ...] = (0,)) -> None:
        dtype, zero = self.inputs[index].dtype, self.parameter(index, f"{label} zero point")
        if zero is not None and dtype not in ("i8", "ui8"):
            choices = " or ".join(str(abs(each)) for each in allowed[:2])
            text = f"The {label} zero point must be {choices} for {dtype} data; it is {zero}."
            self.require("zero-point", zero in allowed, text, label)


def shown(value: Any) -> str:
    """An attribute or a shape, for a message."""
    if isinstance(value, tuple | list):
        return str(list(value)).replace("None", "?")
    return "missing" if value is None else str(value)
