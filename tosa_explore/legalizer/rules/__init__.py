"""Every rule, in the order in which they are tried: by module as listed here, then as written."""

from ..rule import Rule
from . import (
    carriers,
    cleanup,
    convolutions,
    dialects,
    elementwise,
    folding,
    gathers,
    layout,
    movement,
    pools,
    reductions,
    repairs,
)

_MODULES = (
    dialects,
    folding,
    carriers,
    layout,
    pools,
    convolutions,
    repairs,
    elementwise,
    reductions,
    movement,
    gathers,
    cleanup,
)
RULES = tuple(value for module in _MODULES for value in vars(module).values() if isinstance(value, Rule))
