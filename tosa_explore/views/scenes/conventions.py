"""One op's output under each convention, side by side, with the TOSA that gives it."""

from collections.abc import Iterator

from ...dialects import is_window
from ...errors import InputError
from ...ir import Array, Op
from ...views.scenes.scene import Part, Spot
from ...windows import Settings, Study
from ...windows.conventions import Convention, as_tosa, conventions
from .grids import Cell, cell_text, grid, slots
from .scene import Box, Scene, flow, stack, words
from .sides import by
from .windows import TITLES

_PANEL = 228


def _line(op: Op, study: Study) -> str:
    if is_window(op):
        parts = [op.kind]
        if any(op.attrs["pad"]):
            parts.append(f"pad {list(op.attrs['pad'])}")
        if study.is_int8 and study.kind == "avg":
            parts.append(f"zp {study.zero_point}")
        if op.attrs.get("nan_mode") == "PROPAGATE":
            parts.append("PROPAGATE")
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
    lines = [_line(op, study) for op in work] if len(work) <= 4 else [", ".join(op.kind for op in work)]
    yield from (words(f"→ {line}", _PANEL, 11, "muted") for line in lines)


def _values(title: str, values: Array | None, other: Array | None = None) -> Scene:
    """The first plane. Cells that differ from `other` are marked."""
    assert values is not None
    plane, rival = (
        each[(0,) * (each.ndim - 3)][..., 0].reshape(-1, each.shape[-2])
        for each in (values, values if other is None else other)
    )

    def cell(y: int, x: int) -> Cell:
        text = cell_text(plane[y, x])
        return Cell("real", text, mark="" if text == cell_text(rival[y, x]) else "≠")

    rows, columns = (slots(range(size), 7) for size in plane.shape)
    label = f"{title} {by(values.shape[:-1])}"
    if values.ndim == 4:
        label += ", plane 0"
    return grid(label, rows, columns, cell, 30, labels=(False, False))


def _panel(index: int, convention: Convention) -> Scene:
    study, rival = convention.settings.study, convention.rival
    if study.problem:
        body = [words(study.problem, _PANEL, 11, "bad")]
    else:
        body = [_values("Output", study.output, rival.study.output if rival else None), *_tosa(study)]
    scene = stack(
        words(convention.name, _PANEL, 13, bold=True), words(convention.detail, _PANEL, 12, "accent"), *body, gap=1
    )
    scene.width = _PANEL
    scene.place(
        Scene(_PANEL, scene.height, [Box(0, 0, _PANEL, scene.height, "hit", Spot(Part.CONVENTION, (index,)))]), 0, 0
    )
    return scene


def side_by_side(settings: Settings) -> Scene:
    if settings.kind == "transposed":
        return words("The conventions view is for pools and for ordinary and depthwise convolutions.")
    source = stack(words("Input", _PANEL, 13, bold=True), Scene(1, 17), _values("Values", settings.study.values), gap=1)
    source.width = _PANEL
    title = f"{TITLES[settings.kind]} in every convention: kernel {by(settings.kernel)}, stride {by(settings.stride)}"
    panels = [_panel(*pair) for pair in enumerate(conventions(settings))]
    under = "the TOSA ops that reproduce it, reshapes left out" if settings.is_pool else "its pads, in TOSA's order"
    note = words(f"Under each output: {under}.", size=12, colour="muted")
    return stack(words(title, size=15, bold=True), note, flow(source, *panels[:-2], flow(*panels[-2:])))
