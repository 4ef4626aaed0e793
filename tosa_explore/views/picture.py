"""What `tx.pool` and `tx.conv` return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..ir import Array
from ..legalizer import Result
from ..windows import Index, Settings
from ..windows.arguments import choice
from ..windows.conventions import as_stablehlo, as_tosa
from .drawing import Animation, Drawing
from .scenes import conventions, divisibility, images, volumes, windows
from .scenes.scene import Scene, Spot, words
from .scenes.sides import Focus
from .scenes.volumes import PHASES, Angle

VIEWS = ("windows", "divisibility", "conventions", "gradient", "image", "solid", "planes", "motion")
_FRAMES = 48
_USUAL_ANGLE = Angle()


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


def position_in(shape: Index, position: Index) -> Index:
    """The user's position, counted from the start."""
    if not all(isinstance(at, Integral) for at in position):
        raise InputError(f"A position is whole numbers, as in .at(1, 2), not {position!r}.")
    if len(position) > len(shape) or any(not -size <= at < size for at, size in zip(position, shape)):
        raise InputError(f"There is no output at {list(position)}; the output's shape is {list(shape[:-1])}.")
    return tuple(int(at) % size for at, size in zip(position, shape))


@dataclass(frozen=True, eq=False, repr=False)
class Picture(Drawing):
    """A pool or convolution. It shows as a still; `.explore()` opens it live, and `.output` is its result."""

    settings: Settings
    view: str = "windows"
    position: Index = ()
    """The selected output as it was asked for. It may be short, or out of range after a change of settings."""
    repair: bool = False
    map_axis: int = -1
    versus: str | None = None
    angle: Angle = _USUAL_ANGLE
    phase: float | None = None
    """How far the motion has come, from 0 to 1. None shows its four stages."""

    @property
    def output(self) -> Array:
        return self.settings.output

    @property
    def pads(self) -> tuple[tuple[int, int], ...]:
        """The padding before and after each axis, as numbers. For a transposed convolution, what is cropped."""
        return tuple((axis.before, axis.after) for axis in self.settings.axes)

    def at(self, *position: int) -> Self:
        """Select an output cell, by its spatial coordinates and, optionally, its channel. -1 is the last."""
        return replace(self, position=position_in(self.settings.study.out_shape, position))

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
        """How this pool's gradient spreads back over its windows."""
        return replace(self, view="gradient")

    def image(self, versus: str | None = None) -> Self:
        """The input and the output as pictures. `versus` sets a "pool", a "shift" or a "padding" beside it."""
        return replace(self, view="image", versus=versus and choice("versus", versus, images.VERSUS))

    def solid(self, turn: float = _USUAL_ANGLE.turn, tilt: float = _USUAL_ANGLE.tilt) -> Self:
        """This 3-D window as a box in its volume, seen from so many degrees to the side and from above."""
        if not all(isinstance(each, Real) and math.isfinite(each) for each in (turn, tilt)):
            raise InputError(f"`turn` and `tilt` must be numbers of degrees, not {turn!r} and {tilt!r}.")
        return replace(self, view="solid", angle=Angle(round(turn + 180) % 360 - 180, round(min(max(tilt, -89), 89))))

    def motion(self) -> Self:
        """This 3-D pool turning into two 2-D pools: four stages in a still, and moving in a GIF or the explorer."""
        return replace(self, view="motion", angle=Angle(60, 12))

    def tosa(self) -> Result:
        """Legal TOSA that reproduces this pool, on an input with a batch and a channel axis."""
        return as_tosa(self.settings.study)

    def stablehlo(self) -> str:
        """This pool as stablehlo.reduce_window, from TensorFlow's own lowering."""
        return as_stablehlo(self.settings)

    def explore(self) -> Any:
        """The window explorer, open at this picture."""
        from .widgets.explorer import Explorer

        return Explorer(self)

    @property
    def selected(self) -> Index:
        shape = self.settings.out_shape
        return tuple(min(at, size - 1) for at, size in zip((*self.position, *[0] * len(shape)), shape))

    @property
    def has_selection(self) -> bool:
        return self.view not in ("divisibility", "conventions") and not (self.view == "image" and self.versus)

    def moved(self, key: str) -> Self:
        return replace(self, position=moved(self.settings.out_shape, self.selected, key))

    def nearest(self, cell: Sequence[int], is_output: bool) -> Self:
        """With the output selected that is at a row and a column, or whose window is there in the input."""
        position = list(self.selected)
        for dimension, at in zip(reversed(range(len(self.settings.size))), reversed(cell[:2])):
            axis = self.settings.axes[dimension]
            if not is_output and self.settings.kind == "transposed":
                at = axis.start(at) + axis.span // 2
            elif not is_output:
                at = round((at + axis.before - (axis.span - 1) / 2) / axis.stride)
            position[dimension] = max(at, 0)
        return replace(self, position=tuple(position))

    def scene(self, hovered: Spot | None = None) -> Scene:
        settings = self.settings
        try:
            if self.view == "divisibility":
                return divisibility.divisibility(settings, self.repair, self.map_axis % len(settings.size))
            if self.view == "conventions":
                return conventions.side_by_side(settings)
            focus = Focus(self.selected, hovered)
            if self.view == "image":
                return images.image(settings, focus, self.versus)
            if self.view == "solid":
                return volumes.solid(settings.study, focus, self.angle)
            if self.view == "motion":
                return volumes.motion(settings.study, focus, self.phase, self.angle)
            draw = {"windows": windows.windows, "planes": windows.planes, "gradient": windows.gradient}[self.view]
            return draw(settings.study, focus)
        except InputError as error:
            return words(str(error), colour="bad")

    def frames(self) -> Animation:
        """An animation: the repair going on and off, the motion, or the window sliding over its outputs."""
        if self.view == "divisibility":
            return Animation([replace(self, repair=repair).scene() for repair in (False, True)], 1800)
        if self.view == "motion":
            phases = [0] * 6 + [step / PHASES for step in range(PHASES + 1)] + [1] * 12
            return Animation([replace(self, phase=phase).scene() for phase in phases], 100)
        if not self.has_selection:
            return Animation()
        shape = self.settings.out_shape[:-1]
        count = math.prod(shape)
        order = range(count) if count <= _FRAMES else [*range(_FRAMES // 2), *range(count - _FRAMES // 2, count)]
        places = [(*map(int, np.unravel_index(at, shape)), self.selected[-1]) for at in order]
        return Animation([replace(self, position=place).scene() for place in places])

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
        options = []
        if self.view == "image" and self.versus:
            options = [f'versus="{self.versus}"']
        if self.view == "solid" and self.angle != _USUAL_ANGLE:
            options = [f"turn={self.angle.turn}", f"tilt={self.angle.tilt}"]
        if self.view != "windows":
            code += f".{self.view}({', '.join(options)})"
        position = self.selected
        if not self.has_selection or not any(position) or self.settings.study.problem:
            return code
        return f"{code}.at({', '.join(map(str, position if position[-1] else position[:-1]))})"
