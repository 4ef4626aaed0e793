"""Whether today's tosa-opt takes a TOSA op as it is spelled. The graph does not keep the spelling."""

import re

from ..dialects import ROWS, Trait
from ..dialects.tosa.row import ControlRow, TosaRow, UncheckedRow
from .syntax import Block, RawOp, all_ops

_TODAY = {
    key: re.compile(rf"\s*(?:#|{pattern})")  # an enum starts with #, and so does an alias of anything
    for keys, pattern in [
        ("dilation kernel out_pad pad stride", r"array<\s*i64"),
        ("perms", r"array<\s*i32"),
        ("axis", r"-?\d+\s*:\s*i32"),
        ("mode nan_mode rounding_mode", "#"),
    ]
    for key in keys.split()
}
"""How each attribute's value begins in the generic form."""
_TYPED_NUMBER = re.compile(r"\s*[-+]?\d[-+\w.]*(?:\s*:\s*(\w+))?", re.ASCII)


def _omits_arguments(raw: RawOp, traits: Trait) -> bool:
    """Only a loop's condition can use the names in `(%name = %operand)`. Every other region must list its own."""
    blocks = raw.regions[1:] if Trait.LOOP in traits else raw.regions
    return bool(raw.region_arguments) and not all(block.arguments for block in blocks)


def is_old(raw: RawOp, text: str) -> bool:
    if raw.name in ("tosa.const", "tosa.const_shape"):
        return "value" in raw.attrs or (not raw.quoted and "values" in raw.in_braces)
    row = ROWS.get(raw.name)
    if not isinstance(row, TosaRow | ControlRow | UncheckedRow):
        return False
    own = [key for key in raw.in_braces if key in row.attributes]
    if not raw.quoted:  # the short form now gives each attribute a keyword
        return bool(own) or not raw.has_function_type or _omits_arguments(raw, row.traits)
    return any(key in _TODAY and not _TODAY[key].match(text, raw.in_braces[key]) for key in own)


def number_type(raw: RawOp, key: str, text: str) -> str | None:
    """The type with which an attribute is written, if it is a number."""
    start = raw.in_braces.get(key) or raw.by_keyword.get(key)
    if not start or not (number := _TYPED_NUMBER.match(text, start)):
        return None
    return number[1] or ("f64" if isinstance(raw.attrs[key], float) else "i64")


def read_from_outside(block: Block) -> str | None:
    """The first name that a region reads and does not define."""
    ops = list(all_ops(block.ops))
    blocks = [block, *(inner for op in ops for inner in op.regions)]
    own = {name for each in blocks for name, _, _ in each.arguments}
    own.update(name for op in ops for names in (op.region_arguments, *op.results) for name in names)
    return next((name for op in ops for name in op.operands if name not in own), None)
