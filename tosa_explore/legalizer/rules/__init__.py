"""Every rule, in the order in which they are tried: by module as listed here, then as written."""

from ..rule import Rule
from . import (
    adjoints,
    blocks,
    carriers,
    cleanup,
    convolutions,
    elementwise,
    folding,
    functions,
    gathers,
    layout,
    movement,
    normalizing,
    pools,
    products,
    quotients,
    ranks,
    reductions,
    repairs,
    resizing,
    spellings,
)

_MODULES = (
    spellings,
    folding,
    carriers,
    layout,
    pools,
    convolutions,
    adjoints,
    repairs,
    elementwise,
    quotients,
    functions,
    normalizing,
    reductions,
    products,
    movement,
    blocks,
    resizing,
    gathers,
    cleanup,
    ranks,
)
RULES = tuple(value for module in _MODULES for value in vars(module).values() if isinstance(value, Rule))
