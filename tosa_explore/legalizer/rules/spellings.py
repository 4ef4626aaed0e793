"""Rules that rewrite TOSA in another spelling as TOSA 1.0."""

from dataclasses import replace

from ...dialects.spellings import upgraded
from ...dialects.spirv import from_spirv, is_spirv
from ...dialects.tosa.upgrades import Ambiguous
from ...ir import Op, Value
from ...verifier import ignored_attributes
from ..builder import Builder
from ..rule import Decline, rule


def _adopt(ops: list[Op], b: Builder) -> tuple[Value, ...]:
    results = tuple(Value(value.type) for value in ops[-1].outputs)
    b.ops += [*ops[:-1], replace(ops[-1], outputs=results)]
    return results


@rule("", "repair", early=True, repairs="outdated")
def upgrade_syntax(op: Op, b: Builder) -> tuple[Value, ...] | None:
    """TOSA 1.0 turned many attributes into operands, and made others compulsory. The op's meaning is the same."""
    try:
        found = upgraded(op)
    except Ambiguous as error:
        raise Decline("It cannot be upgraded until that is decided.") from error
    if not found:
        return None
    b.say(f"In TOSA 1.0, {found.changes}.")
    return _adopt(found.ops, b)


@rule("", "housekeeping")
def drop_ignored_attributes(op: Op, b: Builder) -> tuple[Value, ...] | None:
    """MLIR lets an op carry attributes that are not its own. They have no effect, and TOSA has no place for them."""
    if not op.from_text or not (keys := ignored_attributes(op)):
        return None
    b.say(f"{op.name} has no {' or '.join(keys)}.")
    attrs = {key: value for key, value in op.attrs.items() if key not in keys}
    return _adopt([replace(op, attrs=attrs, identity=object())], b)


@rule("", "lowering", early=True)
def leave_spirv(op: Op, b: Builder) -> tuple[Value, ...] | None:
    """SPIR-V TOSA has TOSA's ops under other names, and the repairs are written once, for TOSA."""
    return _adopt([from_spirv(op)], b) if is_spirv(op) and op.outputs else None
