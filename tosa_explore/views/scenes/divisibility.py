"""For each axis, a ruler that shows whether the stride divides; and a map of which sizes and strides do."""

from collections.abc import Iterator, Sequence

from ...dialects import Window
from ...dialects.windows import POOLS, Kind
from ...display import count
from ...geometry import Axis, axis_names
from ...views.scenes.scene import Part, Spot
from ...windows import Settings
from ...windows.legality import Legality, Repair, legality
from .grids import Cell, grid, legend, slots
from .scene import WIDTH, Box, Scene, Text, flow, stack, words

_SIDE = 22
_SLOTS = 21
_HALF = WIDTH / 2 - 20
_LANES = 4
_KEY: dict[Repair | None, tuple[Cell, str]] = {
    Repair.NONE: (Cell("legal", "✓"), "legal"),
    Repair.SHORTER_PAD: (Cell("repair", "p"), "shorten the pad"),
    Repair.SLICE: (Cell("sliced", "s"), "slice"),
    Repair.SHORTER_PAD | Repair.SLICE: (Cell("sliced", "ps"), "both"),
    Repair.PAD_OP: (Cell("real", "P"), "a pad op"),
    Repair.PAD_OP | Repair.SLICE: (Cell("real", "Ps"), "a pad op and a slice"),
    None: (Cell("unread", "✗"), "no repair"),
}


def ruler(axis: Axis, kind: Kind, font: float = 0) -> Scene:
    """The padded axis, the windows under it, and the remainder after the last one."""
    positions = range(min(-axis.before, 0), axis.size + max(axis.after, 0))
    shown = slots(positions, _SLOTS)
    end = axis.size + axis.after
    spare = range(end - axis.remainder, end) if axis.fits else range(0)

    def cell(_: int, at: int) -> Cell:
        style = "pad" if not 0 <= at < axis.size else "unread" if at in spare else "real"
        return Cell(style, crossed=at in spare)

    scene = grid("", [0], shown, cell, _SIDE, labels=(False, True), font=font)
    place = {at: index for index, at in enumerate(shown)}
    gap = place.get(None, len(shown))
    lanes = min(-(-axis.span // axis.stride), _LANES, max(axis.out, 1))
    ends = {*range(min(axis.out, _SLOTS)), *range(max(axis.out - _SLOTS, 0), axis.out)} or {0}
    for output in sorted(ends):
        cells = axis.cells(output)
        crowded = axis.span > lanes * axis.stride and lanes <= output < axis.out - lanes
        if (cells[0] in place or cells[-1] in place) and not crowded:
            first = place.get(cells[0], gap + 0.5 if cells[0] > positions.start else 0)
            last = place.get(cells[-1], gap - 0.5 if cells[-1] < positions.stop else len(shown))
            top = scene.height + 3 + 7 * (output % lanes)
            style = "bar" if axis.fits else "bad-bar"
            scene.shapes.append(Box(first * _SIDE + 2, top, (last - first + 1) * _SIDE - 4, 4, style))
    scene.height += 5 + 7 * lanes
    if spare and kind != "transposed":
        right = len(shown) * _SIDE
        scene.shapes.append(Text(right, scene.height + 7, f"remainder {len(spare)} ↑", 12, "bad", "end", True))
        scene.height += 16
        scene.width = max(scene.width, right)
    return scene


def _formula(axis: Axis, kind: Kind) -> str:
    if kind == "transposed":
        pads = f"{axis.remainder - axis.after - axis.before:+}".replace("+", "+ ").replace("-", "- ")
        return f"({axis.out} - 1) × {axis.stride} + {axis.span} {pads} = {axis.size} outputs"
    if not axis.fits:
        return f"{axis.division} is negative"
    remainder = f" remainder {axis.remainder}" if axis.remainder else ""
    return f"{axis.division} = {axis.out - 1}{remainder}, so {count(axis.out, 'output')}"


def _column(title: str, axis: Axis, kind: Kind, notes: Sequence[Scene]) -> Scene:
    head = (words(title, _HALF, 13, bold=True), words(_formula(axis, kind), _HALF, 13))
    scene = stack(*head, ruler(axis, kind), *notes, gap=2)
    scene.width = _HALF
    return scene


def _verdict(found: Legality) -> list[Scene]:
    broken = [words(f"✗ {each.text}", _HALF, 13, "bad") for each in found.broken]
    return broken or [words("✓ Legal in TOSA.", _HALF, 13, "good")]


def rulers(window: Window, repair: bool, brief: bool = False) -> Scene:
    """With `repair`, each illegal axis stands beside what the legalizer makes of it.

    `brief` keeps only the illegal axes' rulers, for a page that already has the words.
    """
    columns: list[Scene] = []
    for name, axis in window.named:
        found = legality(window.kind, axis, name)
        if brief and not found.broken:
            continue
        undilated = axis.dilation > 1 and window.kind in (*POOLS, "transposed")
        note = f"TOSA has no dilation for this op. The check is on its span of {axis.span} cells." if undilated else ""
        if len(window.axes) == 3 and window.kind != "conv" and not columns:
            note = f"TOSA has this op in 2-D only, so each axis is checked as part of a 2-D one. {note}"
        notes = [*_verdict(found), words(note, _HALF, 13, "muted")]
        column = _column(name.capitalize(), axis, window.kind, [] if brief else notes)
        if repair and found.repaired:
            notes = [*_verdict(legality(window.kind, found.repaired, name)), words(found.explanation, _HALF, 13)]
            column = flow(column, _column("Repaired", found.repaired, window.kind, [] if brief else notes))
        elif repair:
            column = flow(column, words(found.explanation or "Nothing to repair.", _HALF, 13, "muted"))
            column.width = WIDTH
        columns.append(column)
    return flow(*columns)


def repair_rulers(window: Window) -> Iterator[tuple[str, Scene]]:
    """Each illegal axis, and then what the legalizer makes of it, under a line of words."""
    for axis in dict.fromkeys(window.axes):
        name = " and ".join(name for name, each in window.named if each == axis)
        found = legality(window.kind, axis, name)
        if found.broken:
            yield f"{name.capitalize()}: {_formula(axis, window.kind)}", ruler(axis, window.kind, font=11)
        if found.broken and found.repaired:
            yield f"Repaired: {_formula(found.repaired, window.kind)}", ruler(found.repaired, window.kind, font=11)


def size_map(settings: Settings, dimension: int) -> Scene:
    """Every nearby input size against every stride, with the kernel, dilation and padding as they are."""
    name = axis_names(len(settings.size))[dimension]
    size, stride = settings.size[dimension], settings.stride[dimension]
    sizes = range(max(1, size - 14), max(1, size - 14) + 30)
    strides = [*range(1, 6), max(stride, 6)]
    seen = set()

    def cell(row: int, column: int) -> Cell:
        axis = settings.resized(dimension, column, row).axes[dimension]
        found = legality(settings.kind, axis, name)
        key = None if found.broken and not found.repaired else found.repairs
        seen.add(key)
        return _KEY[key][0]._replace(at=Spot(Part.SIZE_AND_STRIDE, (column, row)))

    scene = grid(f"Input {name} (across) against stride (down)", strides, sizes, cell, 26)
    here = Spot(Part.SIZE_AND_STRIDE, (size, stride))
    box = next(shape for shape in scene.shapes if isinstance(shape, Box) and shape.at == here)
    scene.shapes.append(box._replace(style="ring"))
    return stack(scene, legend(*(entry for key, entry in _KEY.items() if key in seen), (Cell("ring"), "this setting")))
