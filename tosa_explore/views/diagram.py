"""The state of a window picture: the settings, which view, and the selected output."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..errors import InputError
from ..teaching import Index, Settings, Study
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
class Diagram:
    settings: Settings
    view: str = "windows"
    position: Index = ()
    """The selected output as it was asked for. It may be short, or out of range after a change of settings."""
    repair: bool = False
    map_axis: int = -1

    @property
    def selected(self) -> Index:
        shape = self.settings.out_shape
        return tuple(min(at, size - 1) for at, size in zip((*self.position, *[0] * len(shape)), shape))

    def moved(self, key: str) -> Self:
        return replace(self, position=moved(self.settings.out_shape, self.selected, key))

    def scene(self, hovered: str | None = None) -> Scene:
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
        """The Python that gives this diagram."""
        if self.view == "divisibility":
            rank = len(self.settings.size)
            options = ["repair=True"] * self.repair + [f"axis={self.map_axis % rank}"] * (
                self.map_axis % rank != rank - 1
            )
            return f"{self.settings.code()}.divisibility({', '.join(options)})"
        code = self.settings.code() + f".{self.view}()" * (self.view != "windows")
        if self.view == "conventions" or not any(self.position):
            return code
        position = self.position if self.position[-1] else self.position[: len(self.settings.size)]
        return f"{code}.at({', '.join(map(str, position))})"
