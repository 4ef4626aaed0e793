"""A 3-D window as a box inside its volume, and a 3-D pool turning into two 2-D pools."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...geometry import Axis, axis_names
from ...windows import Study
from .fitting import Plan
from .grids import Cell, legend
from .scene import WIDTH, Box, Part, Scene, Shape, Spot, Text, flow, stack, words
from .sides import Focus, Side, by
from .solids import Camera, Extent
from .windows import Fitted, heading, input_planes, sentence_for, sentence_scene

_LARGE, _SMALL, _MARGIN = 290, 130, 26
_MOST_BLOCKS = 125  # cells of a dilated window that are drawn one by one
_MOST_PLANES = 8
PHASES = 40
"""The frames of the motion."""


class Angle(NamedTuple):
    """In degrees."""

    turn: int = 30
    tilt: int = 20


def _of_cells(cells: Sequence[Sequence[int]]) -> Extent:
    return Extent([min(each) for each in cells], [max(each) + 1 for each in cells])


def _unread(axis: Axis) -> Iterator[tuple[int, int]]:
    """The stretches of an axis that no window reads: the last, and those between windows if they are few."""
    cells = range(axis.size) if axis.size <= 64 else range(min(axis.cells(axis.out - 1)[-1] + 1, axis.size), axis.size)
    for is_read, run in itertools.groupby(cells, lambda cell: bool(axis.readers(cell))):
        if not is_read:
            first, *_, last = list(run) * 2
            yield first, last + 1


def _window(
    camera: Camera, room: Extent, lit: Sequence[Sequence[int]], winner: Sequence[int] | None
) -> Iterator[Shape]:
    """With its shadow on each far wall, which shows where it is."""
    box = _of_cells(lit)
    for axis, wall in camera.walls(room, far=True):
        yield camera.face(box.with_axis(axis, wall.low[axis], wall.low[axis]), axis, "shadow", 0.25)
        middle = Extent(*[np.add(*box) / 2] * 2)
        yield camera.line(middle.low, middle.with_axis(axis, wall.low[axis], 0).low, "read-pad")
    if winner:
        yield from camera.solid(_of_cells([[at] for at in winner]), "winner", 1)
    has_gaps = any(len(cells) <= max(cells) - min(cells) for cells in lit)
    if has_gaps and np.prod([len(cells) for cells in lit]) <= _MOST_BLOCKS:
        for cell in sorted(itertools.product(*lit), key=camera.distance, reverse=True):
            yield from camera.solid(_of_cells([[at] for at in cell]), "block", 0.4)
    else:
        yield from camera.solid(box, "block", 0.35)


def _volume(side: Side, pixels: float, angle: Angle) -> Scene:
    axes, real = side.study.axes, Extent((0, 0, 0), side.shape)
    room = _of_cells([side.positions(axis)[:: max(len(side.positions(axis)) - 1, 1)] for axis in axes])
    camera, shapes = Camera(room, pixels, *angle), list[Shape]()
    for axis, wall in camera.walls(real, far=True):
        shapes += [camera.face(wall, axis, "wall"), *camera.grid(wall, axis, side.shape)]
    if side.padded:
        for dimension, stretches in enumerate(map(_unread, axes)):
            for stretch in stretches:
                shapes += camera.solid(real.with_axis(dimension, *stretch), "slab", 0.18)
    if all(side.lit[:-1]):
        shapes += _window(
            camera, real, side.lit[:-1], side.winner[:-1] if side.winner and not side.focus.input else None
        )
    shapes += camera.edges(real, "link")
    if tuple(room.high) != side.shape or any(room.low):
        shapes += camera.edges(room, "pad")
    if pixels == _LARGE:
        shapes += [camera.label(room, axis, name) for axis, name in enumerate(axis_names(3))]
    scene = Scene(pixels + 2 * _MARGIN, pixels + 18, [Text(0, 8, f"{side.name} {by(side.shape)}", 13, "muted")])
    scene.shapes.append(Box(0, 18, scene.width, pixels, "hit", Spot(Part.SOLID)))
    scene.parts.append((_MARGIN + 12, 12, Scene(pixels, pixels, shapes)))
    return scene


def _solid(angle: Angle, study: Study, plan: Plan, focus: Focus) -> Scene:
    source, target = Side(study, focus, False), Side(study, focus, True)
    large = _volume(source, _LARGE, angle)
    output = flow(_volume(target, _SMALL, angle), target.plane(*target.planes(1)[0], min(plan.outputs, 3), 0), gap=8)
    numbers = flow(*input_planes(source, plan._replace(side=min(plan.side, 30))), gap=10, width=WIDTH - large.width - 8)
    entries = [(Cell("read"), "the window"), (Cell("pad"), "padding"), (Cell("unread"), "no window reads it")]
    key = legend(*entries, *([(Cell("winner"), "the maximum")] if source.winner else []))
    body = flow(large, stack(numbers, output), gap=8, width=np.inf)
    return stack(heading(study), body, sentence_scene(sentence_for(source)), key)


_ONLY_IN_3D = "The {} view is for {}. Give three sizes."
_fitted_solid = Fitted(partial(_solid, Angle()))


def solid(study: Study, focus: Focus, angle: Angle) -> Scene:
    if len(study.axes) != 3:
        return words(_ONLY_IN_3D.format("solid", "3-D windows"))
    return _fitted_solid(study, focus, partial(_solid, angle))


def _eased(phase: float, start: float, stop: float) -> float:
    share = min(max((phase - start) / (stop - start), 0), 1)
    return share * share * (3 - 2 * share)


def _stack_of_planes(study: Study, focus: Focus, phase: float, pixels: float, angle: Angle) -> Scene:
    """The planes part, each shrinks to its own pool's size, and then those of one window close up into one."""
    depth, rows, columns = study.axes
    count = min(depth.size, _MOST_PLANES)
    parted, shrunk, merged = _eased(phase, 0, 0.25), _eased(phase, 0.3, 0.6), _eased(phase, 0.65, 0.95)
    longest = max(rows.size, columns.size)
    gap = longest * (min(1 / longest, 1 / count) * (1 - parted) + 1.9 / count * parted)
    camera = Camera(Extent((-longest, 0, 0), (longest, rows.size, columns.size)), pixels, *angle)
    sizes = [axis.size + (min(axis.out, axis.size) - axis.size) * shrunk for axis in (rows, columns)]
    cells = (1, *(axis.out if shrunk == 1 else axis.size for axis in (rows, columns)))
    chosen = min(focus.output[0], max(depth.readers(count - 1) or [(count - 1) // depth.stride - 1, 0]))
    planes = []
    for plane in range(count):
        readers: list[int | None] = [*depth.readers(plane)] or [None]
        for output in readers:
            goal = plane if output is None else statistics.mean(cell for _, cell in depth.taps(output))
            at = gap * (plane + (goal - plane) * merged - (count - 1) / 2)
            corner = [(axis.size - size) / 2 for axis, size in zip((rows, columns), sizes)]
            planes.append((Extent((at, *corner), (at, *np.add(corner, sizes))), output))
    shapes: list[Shape] = []
    for flat, output in sorted(planes, key=lambda each: (-camera.distance(each[0].low), each[1] == chosen)):
        if output is None and merged == 1:
            continue
        shapes += [camera.face(flat, 0, "wall" if output is not None else "unread", 0.9), *camera.grid(flat, 0, cells)]
        if output == chosen:
            for dimension, axis, size in ((1, rows, sizes[0]), (2, columns, sizes[1])):
                at, real = focus.output[dimension], [cell for _, cell in axis.taps(focus.output[dimension])] or [0]
                ends = zip((min(real) / axis.size, (max(real) + 1) / axis.size), (at / axis.out, (at + 1) / axis.out))
                flat = flat.with_axis(
                    dimension, *(flat.low[dimension] + size * (old + (new - old) * shrunk) for old, new in ends)
                )
            shapes.append(camera.face(flat, 0, "block", 0.6))
    return Scene(pixels, pixels * 0.8, [], [(0, -pixels * 0.1, Scene(pixels, pixels, shapes))])


@cache
def _captions(axes: tuple[Axis, ...], kind: str) -> dict[float, str]:
    """By the phase at which each is complete."""
    (depth, *plane), op = axes, f"{kind}_pool2d"
    before, after = by([axis.size for axis in plane]), by([axis.out for axis in plane])
    return {
        0: f"A volume of {depth.size}×{before}. TOSA has no 3-D pool.",
        0.3: f"A reshape makes it a batch of {depth.size} planes.",
        0.65: f"One {op} takes each plane from {before} to {after}.",
        1: f"A second {op} runs across the planes, and leaves {depth.out}.",
    }


def motion(study: Study, focus: Focus, phase: float | None, angle: Angle) -> Scene:
    """One moment, from 0 to 1, or else the four that matter side by side."""
    if len(study.axes) != 3 or not study.is_pool:
        return words(_ONLY_IN_3D.format("motion", "3-D pools"))
    if study.problem:
        return stack(heading(study), words(f"{study.problem} There is no output.", colour="bad"))
    captions = _captions(study.axes, study.kind)
    more = f"The first {_MOST_PLANES} planes are drawn." if study.axes[0].size > _MOST_PLANES else ""
    if phase is None:
        moments = (
            stack(_stack_of_planes(study, focus, at, 196, angle), words(f"{number}. {text}", 190, 13))
            for number, (at, text) in enumerate(captions.items(), 1)
        )
        return stack(heading(study), flow(*moments, gap=8), words(more, size=12, colour="muted"))
    drawn = _stack_of_planes(study, focus, phase, 480, angle)
    drawn.shapes.append(Box(0, 0, drawn.width, drawn.height, "hit", Spot(Part.SOLID)))
    now = min(at for at in captions if at >= phase)
    steps = (
        words(f"{number}. {text}", 320, 14, "ink" if at == now else "muted", at == now, lines=2)
        for number, (at, text) in enumerate(captions.items(), 1)
    )
    return stack(heading(study), flow(drawn, stack(Scene(1, 60), *steps, words(more, 320, 12, "muted")), gap=12))
