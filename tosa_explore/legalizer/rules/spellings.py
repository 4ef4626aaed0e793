"""Rules that rewrite TOSA in another spelling as TOSA 1.0."""

from dataclasses import replace

from ...dialects.spellings import upgraded
from ...dialects.spirv import from_spirv, is_spirv
from ...dialects.tosa.upgrades import Ambiguous
from ...ir import Op, Value
from ...verifier import ignored_attributes
from ..builder import Builder
from ..rule import Decline, rule


@rule("", "repair", early=True, repairs="outdated")
def upgrade_syntax(op: Op, b: Builder) -> tuple[Value, ...] | None:
    """An op in an older spelling is written as TOSA 1.0, with the same meaning. That version turned many attributes
    into operands, and made others compulsory."""
    try:
        found = upgraded(op)
    except Ambiguous as error:
        raise Decline("It cannot be upgraded until that is decided.") from error
    if not found:
        return None
    b.say(f"In TOSA 1.0, {found.changes}.")
    b.ops += found.ops[:-1]
    return b.copy(found.ops[-1])


@rule("", "housekeeping")
def drop_ignored_attributes(op: Op, b: Builder) -> tuple[Value, ...] | None:
    """Attributes that are not an op's own are dropped. MLIR lets an op carry them, but they have no effect, and TOSA
    has no place for them."""
    if not op.from_text or not (keys := ignored_attributes(op)):
        return None
    b.say(f"{op.name} has no {' or '.join(keys)}.")
    return b.copy(replace(op, attrs={key: value for key, value in op.attrs.items() if key not in keys}))


@rule("", "lowering", early=True)
def leave_spirv(op: Op, b: Builder) -> tuple[Value, ...] | None:
    """A SPIR-V TOSA op becomes the TOSA op that it is under another name, so that TOSA's repairs apply to it."""
    return b.copy(from_spirv(op)) if is_spirv(op) and op.outputs else None
