"""What `result.reach` and `result.divisibility` return."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..ir import Array
from ..teaching.reach import CellsRead
from ..teaching.remainders import Advice, Remainders, WindowLayer
from .drawing import Drawing
from .scenes.network_remainders import network_remainders
from .scenes.receptive_field import receptive_field
from .scenes.scene import Scene


@dataclass(frozen=True, eq=False, repr=False)
class Reach(Drawing):
    """The receptive field of one output. `.mask` marks the cells of the input that it reads."""

    stages: Sequence[CellsRead]

    @property
    def masks(self) -> dict[str, Array]:
        """For each layer on the way and each input, by name."""
        return {stage.name: stage.mask for stage in self.stages}

    @property
    def mask(self) -> Array:
        """Over the spatial axes of the first input that it reads."""
        return next(stage.mask for stage in self.stages if stage.is_input)

    def scene(self) -> Scene:
        return receptive_field(self.stages)


@dataclass(frozen=True, eq=False, repr=False)
class Divisibility(Drawing):
    """Every window of a network with its remainder, and the input sizes that leave none."""

    found: Remainders

    @property
    def layers(self) -> list[WindowLayer]:
        """Each has a `.name`, the `.size` of its input, a `.remainder` on each axis, and its `.repair`."""
        return self.found.layers

    @property
    def unread(self) -> dict[str, Array]:
        """For each input, the cells that reach no output."""
        return {stage.name: ~stage.mask for stage in self.found.inputs}

    @property
    def sizes(self) -> dict[str, Advice]:
        """For each free axis, by name: the nearest `.dividing` and `.fitting` sizes, and the rule for each."""
        return {each.name: each for each in self.found.advice}

    def scene(self) -> Scene:
        return network_remainders(self.found)
