"""Every window of a network, with its remainder and its repair, and the sizes at which there are none."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..dialects import Window, is_channels_first, known_window
from ..errors import InputError
from ..geometry import axis_names
from ..legalizer import Result, legalize
from .legality import Repair, legality
from .reach import CellsRead, faulty_op, spatial_shape, stages
from .sizes import FreeAxis, at_sizes, free_axes


@dataclass(frozen=True)
class WindowLayer:
    name: str
    window: Window

    @property
    def size(self) -> tuple[int, ...]:
        return self.window.each("out" if self.window.kind == "transposed" else "size")

    @property
    def remainder(self) -> tuple[int, ...]:
        backwards = self.window.kind == "transposed"
        return tuple(axis.remainder if axis.fits and not backwards else 0 for axis in self.window.axes)

    @property
    def repair(self) -> Repair | None:
        """What makes the window legal TOSA, or None if nothing does."""
        repair = Repair.NONE
        for (name, axis), remainder in zip(self.window.named, self.remainder):
            if not axis.fits:
                return None
            if remainder:
                repair |= legality(self.window.kind, axis, name).repairs
        return repair


@dataclass(frozen=True)
class Advice:
    """For one axis of the input. Each rule is in words, such as "a multiple of 16", or empty if it did not hold."""

    name: str
    axis: FreeAxis
    fitting: list[int]
    """The nearest sizes at which all the layers fit together."""
    fitting_rule: str
    dividing: list[int]
    """The nearest at which, besides, no stride leaves a remainder."""
    dividing_rule: str

    @property
    def is_borne_out(self) -> bool:
        """Whether the axis's worked-out outcomes agreed with the model wherever they were checked."""
        return bool(self.fitting_rule and self.dividing_rule)


class Remainders:
    def __init__(self, result: Result) -> None:
        graph = result.folded_source
        if not all(value.type.static for value in graph.inputs):
            raise InputError("Divisibility is about one size of the input. Give tx.legalize the model's `shapes`.")
        self.result, self.graph = result, graph
        self.layers = [WindowLayer(op.layer, window) for op in graph.ops if (window := known_window(op))]

    @cached_property
    def inputs(self) -> list[CellsRead]:
        """For each input, the cells that reach some output. There are none if the model does not fit together."""
        if faulty_op(self.result, self.graph.ops):
            return []
        wanted = {value: np.ones(value.shape, bool) for value in self.graph.outputs if value.data is None}
        return [stage for stage in stages(self.graph, wanted) if stage.is_input]

    def _holds(self, sizes: dict[int, int], what: str) -> bool:
        """Whether the model really "fits" or "divides" at these sizes."""
        model = at_sizes(self.result.model, sizes)
        if any(each.blocks for each in model.diagnostics):
            return False
        steps = legalize(model, self.result.rules, self.result.target).steps if what == "divides" else ()
        return not any(step.rule == "trim_remainder" for step in steps)

    def _checked(self, axes: list[FreeAxis], what: str) -> list[list[int]]:
        """Each axis's nearest sizes, once the model has really been read or converted at them."""
        nearest = [axis.nearest(what) for axis in axes]
        if not all(nearest):
            return [[] for _ in axes]
        trials = dict.fromkeys(tuple(each[end] for each in nearest) for end in (0, -1))
        good = [
            sizes for sizes in trials if self._holds({axis.dimension: size for axis, size in zip(axes, sizes)}, what)
        ]
        return [sorted({sizes[index] for sizes in good}) for index in range(len(axes))]

    @cached_property
    def advice(self) -> list[Advice]:
        first = is_channels_first(self.graph.ops)
        rank = max((len(spatial_shape(value, first)) for value in self.graph.inputs), default=0)
        spatial = range(2, rank + 2) if first else range(1, rank + 1)
        axes = free_axes(self.result.model, spatial) if self.layers else []
        names = dict(zip(spatial, axis_names(rank)))
        found = []
        for axis, fitting, dividing in zip(axes, self._checked(axes, "fits"), self._checked(axes, "divides")):
            fitting_rule = axis.rule("fits") if axis.is_periodic and fitting else ""
            has_rule = axis.is_periodic and (dividing or not axis.nearest("divides"))
            dividing_rule = axis.rule("divides") if has_rule else ""
            found.append(Advice(names[axis.dimension], axis, fitting, fitting_rule, dividing, dividing_rule))
        return found
