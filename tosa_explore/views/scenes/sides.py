"""The input or the output of a window op as grids, lit by what is selected or hovered."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ...geometry import Axis
from ...ir import Array
from ...windows import Index, Study
from .grids import Cell, Slots, around, cell_text, grid, side_for
from .overviews import overview, plane_pixels
from .scene import Part, Scene, Spot, text_width


@lru_cache(16)
def cell_side(study: Study, of: str) -> float:
    """For the study's array of this name."""
    return side_for(None if study.values is None else getattr(study, of))


@dataclass(frozen=True)
class Focus:
    """The selected output, which decides what is in view, and the cell under the pointer, which does not."""

    selected: Index
    hovered: Spot | None = None

    def hovering(self, at: Spot | None) -> "Focus":
        """With the pointer on `at`, which may be no cell, or a cell of a picture that has since changed."""
        is_cell = at and at.part in (Part.INPUT, Part.OUTPUT) and len(at.place) == len(self.selected)
        return Focus(self.selected, at if is_cell else None)

    @property
    def output(self) -> Index:
        return self.hovered.place if self.hovered and self.hovered.part is Part.OUTPUT else self.selected

    @property
    def input(self) -> Index | None:
        return self.hovered.place if self.hovered and self.hovered.part is Part.INPUT else None


def by(numbers: Sequence[int]) -> str:
    return "×".join(map(str, numbers))


def _style(real: bool, untouched: bool, lit: bool) -> str:
    if not real:
        return "read-pad" if lit else "pad"
    return "read" if lit else "unread" if untouched else "real"


class Side:
    """The input or the output of a study, as grids. One of the two is padded and has cells that no window touches."""

    def __init__(self, study: Study, focus: Focus, is_output: bool, array: str = "") -> None:
        """`array` names the study's array to show, if that is not its values or its output."""
        self.study, self.focus, self.is_output = study, focus, is_output
        array = array or ("output" if is_output else "values")
        self.values: Array | None = None if study.values is None else getattr(study, array)
        self.least_side = cell_side(study, array)
        self.padded = is_output == (study.kind == "transposed")
        self.shape = study.window.each("size" if self.padded else "out")
        self.name = "Output" if is_output else "Input"
        self.origin = study.output_origin if is_output else study.input_origin
        self.interactive = True
        self.mark: Callable[[Index], str] = lambda index: ""
        self.winner = None if is_output or study.problem else study.winner(focus.output)
        self.drawn: list[Index] = []
        """The cells that have been drawn so far, and that the output in focus reads."""

    @cached_property
    def lit(self) -> Sequence[Sequence[int]]:
        """On each axis, the channels last, the positions that the focus involves."""
        study, hovered = self.study, self.focus.input
        if study.problem:
            return [axis.cells(0) for axis in study.axes] + [range(study.channels)]
        if hovered and self.is_output:
            readers = [at for at in range(study.out_shape[-1]) if hovered[-1] in study.channels_read(at)]
            return [*study.readers(hovered), readers]
        if hovered or self.is_output:
            return [[at] for at in hovered or self.focus.output]
        return [*map(list, study.reads(self.focus.output)), study.channels_read(self.focus.output[-1])]

    def positions(self, axis: Axis) -> range:
        return range(min(-axis.before, 0), axis.size + max(axis.after, 0)) if self.padded else range(axis.out)

    def is_magnified(self, most: int) -> bool:
        return any(len(self.positions(axis)) > most for axis in self.study.axes[-2:])

    def slots(self, dimension: int, most: int) -> Slots:
        """The input follows the output under the pointer. The output stays where the selection is."""
        axis, at = self.study.axes[dimension], self.focus.output[dimension]
        if self.is_output:
            return around(self.positions(axis), [self.focus.selected[dimension]], most)
        cells = list(self.study.reads(self.focus.output)[dimension]) or [min(at // axis.stride, axis.out - 1)]
        return around(self.positions(axis), cells, most, self.winner[dimension] if self.winner else None)

    def _state(self, dimension: int, at: int) -> tuple[bool, bool, bool]:
        """Whether a position is real, whether no window touches it, and whether it is lit."""
        axis = self.study.axes[dimension]
        untouched = self.padded and not self.study.problem and not axis.readers(at)
        return not self.padded or 0 <= at < axis.size, untouched, at in self.lit[dimension]

    def _at(self, index: Index) -> Spot | None:
        return Spot(Part.OUTPUT if self.is_output else Part.INPUT, index) if self.interactive else None

    def _cell(self, index: Index, states: Sequence[tuple[bool, bool, bool]], channel_lit: bool = True) -> Cell:
        real, untouched, lit = zip(*states)
        at, style = self._at(index), _style(all(real), any(untouched), channel_lit and all(lit))
        if not all(real):
            counts = self.values is not None and not self.is_output and self.study.counts(index)
            text = cell_text(self.study.pad_value) if counts and self.values is self.study.values else ""
            return Cell(style, text, None if self.is_output else at, any(untouched))
        text = "" if self.values is None else cell_text(self.values[index])
        is_winner = index == self.winner and not self.focus.input
        return Cell("winner" if is_winner else style, text, at, any(untouched), self.mark(index))

    def plane(self, depth: int, channel: int, most: int, side: float) -> Scene:
        rank = len(self.study.axes)
        rows, columns = self.slots(rank - 2, most) if rank > 1 else [0], self.slots(rank - 1, most)
        states = {
            (dimension, at): self._state(dimension, at)
            for dimension, shown in zip(range(rank - 3, rank), ([depth], rows, columns))
            for at in shown
            if dimension >= 0 and at is not None
        }
        channel_lit = channel in self.lit[-1]

        def cell(row: int, column: int) -> Cell:
            index = (depth, row, column)[-rank:]
            own = [states[pair] for pair in enumerate(index)]
            if channel_lit and all(lit for *_, lit in own):
                self.drawn.append((*index, channel))
            return self._cell((*index, channel), own, channel_lit)

        origin, last = (0, *self.origin[:-1])[-2:], [size + at for size, at in zip(self.shape, self.origin)]
        digits = max(len(str(each)) for each in (*last, *(-axis.before for axis in self.study.axes), 10))
        side = max(side, self.least_side)
        title = self.title(depth, channel, self.is_magnified(most))
        scene = grid(title, rows, columns, cell, side, origin, (rank > 1, True), digits)
        longest_title = self.title(
            10**digits - 1, max(self.study.channels, self.study.out_shape[-1]), self.is_magnified(most)
        )
        scene.width = max(scene.width, 4 + 7 * digits + text_width(longest_title, 13))
        return scene

    def depth_strip(self) -> Scene:
        """The depth axis on its own, since only a few planes are drawn."""

        def cell(_: int, depth: int) -> Cell:
            real, untouched, lit = self._state(0, depth)
            at = self._at((depth, *self.focus.selected[1:])) if self.is_output and real else None
            return Cell(_style(real, untouched, lit), "", at, untouched)

        return grid(f"{self.name} planes", [0], self.slots(0, 16), cell, 24, (0, self.origin[0]), (False, True))

    def overview(self, side: float) -> Scene:
        """Of the first plane in view."""
        depth, channel = self.planes(1)[0]
        depth = min(max(depth, 0), self.shape[0] - 1) if len(self.shape) == 3 else 0
        pixels = None if self.values is None else plane_pixels(self.values, depth, channel)
        marked = [[0], *self.lit[:-1]][-2:]
        at = Spot(Part.OVERVIEW, (int(self.is_output),)) if self.interactive else None
        return overview(f"{self.name} {by(self.shape[-2:])}", (1, *self.shape)[-2:], pixels, marked, side, at)

    def planes(self, most: int) -> list[tuple[int, int]]:
        """The depth and the channel of each plane to draw. They include the one with the maximum."""
        study, focus, is_volume = self.study, self.focus, len(self.study.axes) == 3
        depths, own = [0], range(focus.selected[-1], focus.selected[-1] + 1)
        if not self.is_output:
            own = study.channels_read(focus.output[-1])
        if is_volume and self.is_output:
            depths = [focus.output[0]]
        elif is_volume:
            depths = list(study.reads(focus.output)[0]) or [0]
        every = range(study.out_shape[-1] if self.is_output else study.channels)
        channels = every if len(every) * len(depths) <= most else own
        found = [(depth, channel) for channel, depth in itertools.islice(itertools.product(channels, depths), most)]
        if is_volume and self.winner and (self.winner[0], self.winner[-1]) not in found:
            found[-1] = (self.winner[0], self.winner[-1])
        return found

    def title(self, depth: int, channel: int, is_part: bool) -> str:
        study, details = self.study, []
        if len(study.axes) == 3:
            details.append(f"plane {depth + self.origin[0]}")
        if (study.out_shape[-1] if self.is_output else study.channels) > 1 or study.origin:
            details.append(f"channel {channel + self.origin[-1]}")
        return f"{self.name} {', '.join(details) or ('cells' if is_part else by(self.shape))}"
