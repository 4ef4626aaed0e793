"""Any TOSA op, in any of its spellings, as TOSA 1.0."""

from typing import NamedTuple

from ..ir import Op
from .spirv import from_spirv, is_spirv
from .tosa.table import ROWS
from .tosa.upgrades import Ambiguous, Draft

_REMOVED_ATTRIBUTES = (
    "quantization_info",
    "out_shape",
    "input_zp",
    "output_zp",
    "weight_zp",
    "input1_zp",
    "a_zp",
    "b_zp",
)
_UPGRADES = {
    f"tosa.{old}": (kind, upgrade)
    for kind, row in ROWS.items()
    for old, upgrade in {kind: row.upgrade, **row.formerly}.items()
    if upgrade
}
"""Each old op's name, with its kind in TOSA 1.0 and its rewrite."""


class Upgraded(NamedTuple):
    ops: list[Op]
    """The last defines the old op's results."""
    changes: str


def upgraded(op: Op) -> Upgraded | None:
    """The ops that say the same in TOSA 1.0, and what changed. None if the op is current, or is malformed."""
    if op.name not in _UPGRADES or not op.from_text or not op.outputs or not op.inputs:
        return None
    kind, upgrade = _UPGRADES[op.name]
    draft = Draft(op, kind)
    try:
        upgrade(draft)
    except Ambiguous:
        raise
    except (ValueError, TypeError, LookupError, OverflowError):
        return None  # its operands or attributes are malformed, which the verifier will spell out
    if not draft.changes:
        return None
    attrs = {key: value for key, value in draft.attrs.items() if key not in _REMOVED_ATTRIBUTES}
    ops = [*draft.before, op.derived(f"tosa.{kind}", draft.inputs, draft.outputs, attrs), *draft.after]
    return Upgraded(ops, "; ".join(draft.changes))


def as_current(op: Op) -> list[Op]:
    """The ops that say the same in TOSA 1.0. Any other op, or one that cannot be upgraded, stays as it is."""
    if is_spirv(op):
        return [from_spirv(op)]
    try:
        found = upgraded(op)
    except Ambiguous:
        return [op]
    return found.ops if found else [op]
