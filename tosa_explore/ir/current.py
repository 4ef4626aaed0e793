"""Any TOSA op, in any of its spellings, as TOSA 1.0."""

from .graph import Op
from .spirv import from_spirv, is_spirv
from .upgrades import Ambiguous, upgraded


def as_current(op: Op) -> list[Op]:
    """The ops that say the same in TOSA 1.0. Any other op, or one that cannot be upgraded, stays as it is."""
    if is_spirv(op):
        return [from_spirv(op)]
    try:
        found = upgraded(op)
    except Ambiguous:
        return [op]
    return found[0] if found else [op]
