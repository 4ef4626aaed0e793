"""What `tx.adaptive_pool` returns."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

from ..errors import InputError
from ..geometry import Axis, axis_names
from ..ir import Array
from ..legalizer import Result
from ..windows import Index
from ..windows.adaptive import Adaptive
from ..windows.sentences import number
from .drawing import Drawing
from .picture import Picture, position_in
from .scenes.grids import Cell, around, cell_text, grid, side_for
from .scenes.scene import Box, Scene, flow, stack, words
from .scenes.sides import by

_SIDE, _MOST_CELLS = 22, 17


def _ruler(windows: list[range], selected: int) -> Scene:
    """The cells near the selected window, with a bar under them for each window."""
    shown = around(range(windows[-1].stop), [windows[selected].start], _MOST_CELLS)
    readers = Counter(cell for cells in windows for cell in cells)

    def cell(_: int, at: int) -> Cell:
        return Cell("read" if at in windows[selected] else "real", str(readers[at]) if readers[at] > 1 else "")

    scene = grid("", [0], shown, cell, _SIDE, labels=(False, True))
    lanes = min(max(readers.values()) + 1, 4)
    for index, cells in enumerate(windows):
        if places := [place for place, at in enumerate(shown) if at in cells]:
            scene.shapes.append(
                Box(places[0] * _SIDE + 2, scene.height + 3 + 7 * (index % lanes), len(places) * _SIDE - 4, 4, "bar")
            )
    scene.height += 5 + 7 * lanes
    return scene


def _verdict(windows: list[range], axis: Axis | None) -> Scene:
    lengths = " or ".join(map(str, sorted({len(cells) for cells in windows})))
    text = f"The windows have {lengths} {'cell' if lengths == '1' else 'cells'}."
    if not axis:
        return words(f"✗ {text} No one kernel and stride gives them, so no TOSA 1.0 pool does.", 390, 12, "bad")
    pads = f", and pads {axis.before}+{axis.after}, which do not count" if axis.before or axis.after else ""
    return words(f"✓ {text} That is kernel {axis.kernel} and stride {axis.stride}{pads}.", 390, 12, "good")


@dataclass(frozen=True, eq=False, repr=False)
class AdaptivePicture(Drawing):
    """An adaptive pool. It shows as a still, and `.output` is its result."""

    pool: Adaptive
    position: Index = ()

    @property
    def output(self) -> Array:
        return self.pool.output if self.pool.base.channels else self.pool.output[..., 0]

    def at(self, *position: int) -> Self:
        """Select an output cell, as for any pool."""
        return replace(self, position=position_in(self.pool.output.shape, position))

    def ordinary(self) -> Picture:
        """The ordinary pool with the same windows. It raises if there is none."""
        if not self.pool.ordinary:
            raise InputError(
                f"From {by(self.pool.base.size)} to {by(self.pool.outputs)}, the windows are uneven, so no ordinary "
                "pool has them. TOSA 1.0 would need a slice and a pool for each, or an input that the output divides."
            )
        return Picture(self.pool.ordinary)

    def tosa(self) -> Result:
        """Legal TOSA for the ordinary pool."""
        return self.ordinary().tosa()

    def _plane(self, title: str, values: Array, lit: list[range], channel: int) -> Scene:
        plane, lit = values[..., channel].reshape(-1, values.shape[-2]), [range(1), *lit][-2:]
        side = max(side_for(plane), 26)
        rows, columns = (
            around(range(size), cells, int(room // side)) for size, cells, room in zip(plane.shape, lit, (220, 370))
        )

        def cell(row: int, column: int) -> Cell:
            return Cell("read" if row in lit[0] and column in lit[1] else "real", cell_text(plane[row, column]))

        return grid(
            f"{title} {by(values.shape[:-1])}", rows, columns, cell, side, labels=(values.ndim > 2, True), digits=3
        )

    def scene(self) -> Scene:
        pool, base, rank = self.pool, self.pool.base, len(self.pool.outputs)
        *spatial, channel = (*self.position, *[0] * (rank + 1))[: rank + 1]
        cells = [windows[at] for windows, at in zip(pool.windows, spatial)]
        assert base.study.values is not None
        columns = [
            stack(
                words(f"{name.capitalize()}: {size} to {len(windows)}", size=12, bold=True),
                _ruler(windows, at),
                _verdict(windows, axis),
                gap=2,
            )
            for name, size, windows, at, axis in zip(axis_names(rank), base.size, pool.windows, spatial, pool.axes)
        ]
        planes = (
            self._plane("Input", base.study.values, cells, channel),
            self._plane("Output", pool.output, [range(at, at + 1) for at in spatial], channel),
        )
        spans = " and ".join(f"{name} {each[0]} to {each[-1]}" for name, each in zip(axis_names(rank), cells))
        place = [*spatial, channel] if pool.output.shape[-1] > 1 else spatial
        what = "maximum" if base.kind == "max" else "mean"
        return stack(
            words(
                f"Adaptive {'max' if base.kind == 'max' else 'average'} pool: {by(base.size)} to {by(pool.outputs)}",
                size=15,
                bold=True,
            ),
            flow(*planes),
            words(f"out{place} = {number(pool.output[(*spatial, channel)])}, the {what} of {spans}."),
            flow(*columns, gap=20),
            words(
                "Window i covers floor(i × size / outputs) up to ceil((i + 1) × size / outputs). "
                "A number in a ruler counts the windows that share its cell.",
                size=12,
                colour="muted",
            ),
        )
