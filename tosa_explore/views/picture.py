"""What `tx.pool` and `tx.conv` return."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..display import widget_of
from ..errors import InputError
from ..ir import Array
from ..legalizer import Result
from ..views.scenes.scene import Spot
from ..windows import Index, Settings, Study
from ..windows.conventions import as_stablehlo, as_tosa
from .drawing import Drawing
from .scenes import conventions, divisibility, windows
from .scenes.scene import Scene, stack, words
from .scenes.sides import Focus

VIEWS = ("windows", "divisibility", "conventions", "planes", "gradient")
_FRAMES = 48


def moved(out_shape: Index, selected: Index, key: str) -> Index:
    """Left and right go through the outputs in order; up and down change the row; paging changes the plane."""
    shape = (out_shape[-1], *out_shape[:-1])
    count, at = math.prod(shape), int(np.ravel_multi_index((selected[-1], *selected[:-1]), shape))
    row, plane = shape[-1], math.prod(shape[-2:]) if len(shape) > 2 else shape[-1]
    steps = {"ArrowLeft": -1, "ArrowRight": 1, "ArrowUp": -row, "ArrowDown": row, "PageUp": -plane, "PageDown": plane}
    target = {"Home": 0, "End": count - 1}.get(key, at + steps.get(key, 0))
    if key in ("ArrowLeft", "ArrowRight"):
        target %= count
    channel, *spatial = map(int, np.unravel_index(target if 0 <= target < count else at, shape))
    return (*spatial, channel)


@dataclass(frozen=True, eq=False, repr=False)
class Picture(Drawing):
    """A pool or convolution. It shows as a still; `.explore()` opens it live, and `.output` is its result."""

    settings: Settings
    view: str = "windows"
    position: Index = ()
    """The selected output as it was asked for. It may be short, or out of range after a change of settings."""
    repair: bool = False
    map_axis: int = -1

    @property
    def output(self) -> Array:
        return self.settings.output

    @property
    def pads(self) -> tuple[tuple[int, int], ...]:
        """The padding before and after each axis, as numbers. For a transposed convolution, what is cropped."""
        return tuple((axis.before, axis.after) for axis in self.settings.axes)

    def at(self, *position: int) -> Self:
        """Select an output cell, by its spatial coordinates and, optionally, its channel. -1 is the last."""
        shape = self.settings.study.out_shape
        if not all(isinstance(at, Integral) for at in position):
            raise InputError(f"A position is whole numbers, as in .at(1, 2), not {position!r}.")
        if len(position) > len(shape) or any(not -size <= at < size for at, size in zip(position, shape)):
            raise InputError(f"There is no output at {list(position)}; the output's shape is {list(shape[:-1])}.")
        return replace(self, position=tuple(at % size for at, size in zip(position, shape)))

    def divisibility(self, repair: bool = False, axis: int = -1) -> Self:
        """A ruler for each axis with TOSA's verdict, its repair if asked, and a map of sizes and strides on `axis`."""
        if not isinstance(axis, Integral) or not -len(self.settings.size) <= int(axis) < len(self.settings.size):
            raise InputError(f"`axis` must number one of the {len(self.settings.size)} spatial axes, not {axis!r}.")
        return replace(self, view="divisibility", repair=bool(repair), map_axis=axis)

    def conventions(self) -> Self:
        """This pool or convolution as TensorFlow, PyTorch, ONNX, TFLite and TOSA compute it."""
        return replace(self, view="conventions")

    def planes(self) -> Self:
        """This 3-D pool as two 2-D pools."""
        return replace(self, view="planes")

    def gradient(self) -> Self:
        """How this average pool's gradient spreads back over its windows."""
        return replace(self, view="gradient")

    def tosa(self) -> Result:
        """Legal TOSA that reproduces this pool, on an input with a batch and a channel axis."""
        return as_tosa(self.settings.study)

    def stablehlo(self) -> str:
        """This pool as stablehlo.reduce_window, from TensorFlow's own lowering."""
        return as_stablehlo(self.settings)

    def explore(self) -> Any:
        """The window explorer, open at this picture."""
        return widget_of(self)

    @property
    def selected(self) -> Index:
        shape = self.settings.out_shape
        return tuple(min(at, size - 1) for at, size in zip((*self.position, *[0] * len(shape)), shape))

    def moved(self, key: str) -> Self:
        return replace(self, position=moved(self.settings.out_shape, self.selected, key))

    def scene(self, hovered: Spot | None = None) -> Scene:
        settings = self.settings
        try:
            if self.view == "divisibility":
                geometry = Study(settings.kind, settings.axes, same=settings.padding == "SAME")
                return stack(
                    windows.heading(geometry),
                    divisibility.rulers(geometry.window, self.repair),
                    divisibility.size_map(settings, self.map_axis % len(settings.size)),
                    gap=12,
                )
            if self.view == "conventions":
                return conventions.side_by_side(settings)
            draw = {"windows": windows.windows, "planes": windows.planes, "gradient": windows.gradient}[self.view]
            return draw(settings.study, Focus(self.selected, hovered))
        except InputError as error:
            return words(str(error), colour="bad")

    def frames(self) -> list[Scene]:
        """An animation: the repair going on and off, or the window sliding over the first and last outputs."""
        if self.view == "divisibility":
            return [replace(self, repair=repair).scene() for repair in (False, True)]
        if self.view == "conventions":
            return []
        shape = self.settings.out_shape[:-1]
        count = math.prod(shape)
        order = range(count) if count <= _FRAMES else [*range(_FRAMES // 2), *range(count - _FRAMES // 2, count)]
        places = [(*map(int, np.unravel_index(at, shape)), self.selected[-1]) for at in order]
        return [replace(self, position=place).scene() for place in places]

    @property
    def code(self) -> str:
        """The Python that gives this picture."""
        code = self.settings.code()
        if self.view == "divisibility":
            rank, options = len(self.settings.size), []
            if self.repair:
                options.append("repair=True")
            if self.map_axis % rank != rank - 1:
                options.append(f"axis={self.map_axis % rank}")
            return f"{code}.divisibility({', '.join(options)})"
        if self.view != "windows":
            code += f".{self.view}()"
        if self.view == "conventions" or not any(self.position):
            return code
        position = self.position if self.position[-1] else self.position[: len(self.settings.size)]
        return f"{code}.at({', '.join(map(str, position))})"
