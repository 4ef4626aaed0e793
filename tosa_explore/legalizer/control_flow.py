"""The step that swaps a loop or a conditional for plain ops. `frontends/unrolling.py` has worked them out."""

from ..dialects import Trait, has
from ..frontends.model import Unrolling
from .trace import Step

_LOOP = (
    "TOSA's own loops are an extension that few back ends have. Once the shapes are known, so is the number of passes, "
    "and each pass gets ops of its own. The lists that the loop reads and fills become slices and one concatenation."
)
_BRANCH = (
    "TOSA's own conditionals are an extension that few back ends have. A known condition leaves one branch. Otherwise "
    "both are computed, which is harmless if they only map numbers to numbers."
)


def unrolled(found: Unrolling) -> Step:
    name, lesson = ("flatten_conditional", _BRANCH) if has(found.root, Trait.BRANCH) else ("unroll_loop", _LOOP)
    return Step(
        name,
        "repair",
        found.root,
        found.sentence,
        lesson,
        found.removed,
        found.added,
        replaced=found.replaced,
        unrunnable="tx.compare checks it, by running the source's own control flow.",
    )
