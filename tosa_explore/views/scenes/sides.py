"""The input or the output of a window op as grids, lit by what is selected or hovered."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...geometry import Axis
from ...ir import Array
from ...views.scenes.scene import Part, Spot
from ...windows import Index, Study
from .grids import Cell, Slots, cell_text, grid, slots
from .scene import Scene

PANELS = 3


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

    def __init__(self, study: Study, focus: Focus, is_output: bool, values: Array | None) -> None:
        self.study, self.focus, self.is_output, self.values = study, focus, is_output, values
        self.padded = is_output == (study.kind == "transposed")
        self.shape = study.window.each("size" if self.padded else "out")
        self.name = "Output" if is_output else "Input"
        self.origin = study.output_origin if is_output else study.input_origin
        self.interactive = True
        self.font = 0.0
        self.marked: Callable[[Index], bool] = lambda index: False
        self.winner = None if is_output or focus.input or study.problem else study.winner(focus.output)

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

    def in_view(self, dimension: int) -> Sequence[int]:
        selected = self.focus.selected
        return [selected[dimension]] if self.is_output else list(self.study.reads(selected)[dimension])

    def positions(self, axis: Axis) -> range:
        return range(min(-axis.before, 0), axis.size + max(axis.after, 0)) if self.padded else range(axis.out)

    def slots(self, dimension: int, most: int) -> Slots:
        return slots(self.positions(self.study.axes[dimension]), most, self.in_view(dimension))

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
        mark = "≠" if self.marked(index) else ""
        return Cell("winner" if index == self.winner else style, text, at, any(untouched), mark)

    def plane(self, title: str, depth: int, channel: int, most: int, side: float) -> Scene:
        rank = len(self.study.axes)
        rows, columns = (
            self.slots(rank - 2, most) if rank > 1 else [0],
            self.slots(rank - 1, 2 * most - 2 if rank == 1 else most),
        )
        states = {
            (dimension, at): self._state(dimension, at)
            for dimension, shown in zip(range(rank - 3, rank), ([depth], rows, columns))
            for at in shown
            if dimension >= 0 and at is not None
        }
        channel_lit = channel in self.lit[-1]

        def cell(row: int, column: int) -> Cell:
            index = (depth, row, column)[-rank:]
            return self._cell((*index, channel), [states[pair] for pair in enumerate(index)], channel_lit)

        origin = (0, *self.origin[:-1])[-2:]
        return grid(title, rows, columns, cell, side, origin, (rank > 1, True), self.font)

    def depth_strip(self) -> Scene:
        """The depth axis on its own, since only a few planes are drawn."""

        def cell(_: int, depth: int) -> Cell:
            real, untouched, lit = self._state(0, depth)
            at = self._at((depth, *self.focus.output[1:])) if self.is_output and real else None
            return Cell(_style(real, untouched, lit), "", at, untouched)

        origin = (0, self.origin[0])
        title = f"{'Output' if self.is_output else 'Input'} planes"
        return grid(title, [0], self.slots(0, 17), cell, 24, origin, (False, True))

    def panels(self) -> Iterator[tuple[str, int, int]]:
        """The title, depth and channel of each plane worth drawing."""
        study, focus = self.study, self.focus
        channels = study.out_shape[-1] if self.is_output else study.channels
        first = focus.selected[-1] if self.is_output else study.channels_read(focus.selected[-1])[0]
        first -= first % PANELS
        depths = [0]
        if len(study.axes) == 3:
            depths = [focus.output[0]] if self.is_output else list(study.reads(focus.output)[0]) or [0]
        shown = range(first, min(first + PANELS, channels))
        if len(study.axes) == 3 and study.kind not in ("conv", "transposed"):
            shown = (
                study.channels_read(focus.selected[-1])
                if not self.is_output
                else range(focus.selected[-1], focus.selected[-1] + 1)
            )
        for channel, depth in itertools.islice(itertools.product(shown, depths), PANELS + 1):
            yield self.title(depth, channel), depth, channel

    def title(self, depth: int, channel: int) -> str:
        study, details = self.study, []
        if len(study.axes) == 3:
            details.append(f"plane {depth + self.origin[0]}")
        if (study.out_shape[-1] if self.is_output else study.channels) > 1 or study.origin:
            details.append(f"channel {channel + self.origin[-1]}")
        return f"{self.name} {', '.join(details) or by(self.shape)}"
