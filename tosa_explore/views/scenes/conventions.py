"""One op's output under each convention, side by side, with the TOSA that gives it."""

from collections.abc import Iterator

import numpy as np

from ...dialects import is_window
from ...errors import InputError
from ...ir import Array, Op
from ...windows import Settings, Study
from ...windows.conventions import Convention, as_tosa, conventions
from .grids import Cell, cell_text, grid, side_for, slots
from .scene import HEIGHT, Box, Part, Scene, Spot, flow, stack, words
from .sides import by
from .windows import TITLES

_PANEL = 156
_ONE_ROW = 0
_GRID_HEIGHTS = (130, 80, _ONE_ROW)


def _line(op: Op, study: Study) -> str:
    if is_window(op):
        parts = [op.kind]
        if any(op.attrs["pad"]):
            parts.append(f"pad {list(op.attrs['pad'])}")
        if study.is_int8 and study.kind == "avg":
            parts.append(f"zp {study.zero_point}")
        if study.kind == "max" and study.values is not None and np.isnan(study.values).any():
            parts.append(op.attrs["nan_mode"])
        return " ".join(parts)
    return f"{op.kind} to {by(op.output.shape[1:-1])}" if op.kind in ("pad", "slice") else op.kind


def _tosa(study: Study) -> Iterator[Scene]:
    if not study.is_pool:
        yield words(f"→ pad {list(study.window.pads)}", _PANEL, 11, "muted")
        return
    try:
        ops = as_tosa(study).graph.ops
    except InputError as error:
        yield words(str(error), _PANEL, 11, "bad")
        return
    work = [op for op in ops if op.kind != "reshape"]
    text = ", ".join(_line(op, study) for op in work)
    if len(text) > 66:
        text = ", ".join(op.kind for op in work) if len(work) <= 4 else f"{len(work)} ops"
    yield words(f"→ {text}", _PANEL, 11, "muted")


def _values(title: str, height: int, values: Array | None, other: Array | None = None) -> Scene:
    """The first plane. Cells that differ from `other` are marked."""
    assert values is not None
    plane, rival = (
        each[(0,) * (each.ndim - 3)][..., 0].reshape(-1, each.shape[-2])
        for each in (values, values if other is None else other)
    )

    def cell(y: int, x: int) -> Cell:
        text = cell_text(plane[y, x])
        return Cell("real" if text == cell_text(rival[y, x]) else "winner", text)

    side = max(side_for(plane), 24)
    rows, columns = (slots(range(size), max(int(room // side), 3)) for size, room in zip(plane.shape, (height, _PANEL)))
    label = f"{title} {by(values.shape[:-1])}"
    if values.ndim == 4:
        label += "[0]"
    if height == _ONE_ROW and len(plane) > 1:
        rows, label = range(1), f"{label}, row 0"
    return grid(label, rows, columns, cell, side, labels=(False, False))


def _panel(index: int, convention: Convention, height: int) -> Scene:
    study, rival = convention.settings.study, convention.rival
    if study.problem or convention.doubt:
        body = [words(study.problem or convention.doubt, _PANEL, 11, "bad")]
    else:
        body = [_values("Output", height, study.output, rival.study.output if rival else None), *_tosa(study)]
    scene = stack(
        words(", ".join(convention.frameworks) or "No framework", _PANEL, 13, bold=True),
        words(convention.detail, _PANEL, 11, "accent", lines=2),
        *body,
        gap=1,
    )
    scene.width = _PANEL
    scene.place(
        Scene(_PANEL, scene.height, [Box(0, 0, _PANEL, scene.height, "hit", Spot(Part.CONVENTION, (index,)))]), 0, 0
    )
    return scene


def _input(title: str, settings: Settings, height: int) -> Scene:
    scene = stack(
        words(title, _PANEL, 13, bold=True), Scene(1, 32), _values("Values", height, settings.study.values), gap=1
    )
    scene.width = _PANEL
    return scene


def _panels(settings: Settings, height: int) -> Scene:
    title = f"{TITLES[settings.kind]} in every convention: kernel {by(settings.kernel)}, stride {by(settings.stride)}"
    panels, on_other_values = [_input("Input", settings, height)], list[Scene]()
    for index, convention in enumerate(conventions(settings)):
        if convention.settings.values is settings.values:
            panels.append(_panel(index, convention, height))
        else:
            on_other_values += [] if on_other_values else [_input("Input with NaN", convention.settings, height)]
            on_other_values.append(_panel(index, convention, height))
    under = "the TOSA ops that reproduce it, reshapes left out" if settings.is_pool else "its pads, in TOSA's order"
    note = words(f"Under each output: {under}. A cell in bold differs from the panel before.", size=12, colour="muted")
    return stack(words(title, size=15, bold=True), note, flow(*panels, flow(*on_other_values, gap=10), gap=10), gap=2)


def side_by_side(settings: Settings) -> Scene:
    if settings.kind == "transposed":
        return words("The conventions view is for pools and for ordinary and depthwise convolutions.")
    for height in _GRID_HEIGHTS:
        if (scene := _panels(settings, height)).height <= HEIGHT:
            break
    return scene
