"""For each axis, a ruler that shows whether the stride divides; and a map of which sizes and strides do."""

from collections.abc import Iterator, Sequence

from ...dialects import Window
from ...dialects.windows import POOLS, Kind
from ...display import count
from ...geometry import Axis, axis_names
from ...windows import Settings, Study, sentences
from ...windows.legality import Legality, Repair, legality
from .grids import Cell, grid, legend, slots
from .scene import HEIGHT, WIDTH, Box, Part, Scene, Spot, Text, flow, stack, words
from .windows import title

_SIDE = 22
_SLOTS = 17
_HALF = WIDTH / 2 - 14
_MAPPED = 30  # sizes
_LANES = 4
KEY: dict[Repair | None, tuple[Cell, str]] = {
    Repair.NONE: (Cell("legal", "✓"), "legal"),
    Repair.SHORTER_PAD: (Cell("repair", "p"), "shorten the pad"),
    Repair.SLICE: (Cell("sliced", "s"), "slice"),
    Repair.SHORTER_PAD | Repair.SLICE: (Cell("sliced", "ps"), "both"),
    Repair.PAD_OP: (Cell("real", "P"), "a pad op"),
    Repair.PAD_OP | Repair.SLICE: (Cell("real", "Ps"), "a pad op and a slice"),
    None: (Cell("unread", "✗"), "cannot be repaired"),
}


def ruler(axis: Axis, kind: Kind) -> Scene:
    """The padded axis, the windows under it, and the remainder after the last one."""
    positions = range(min(-axis.before, 0), axis.size + max(axis.after, 0))
    shown = slots(positions, _SLOTS)
    end = axis.size + axis.after
    spare = range(end - axis.remainder, end) if axis.fits else range(0)

    def cell(_: int, at: int) -> Cell:
        style = "pad" if not 0 <= at < axis.size else "unread" if at in spare else "real"
        return Cell(style, crossed=at in spare)

    scene = grid("", [0], shown, cell, _SIDE, labels=(False, True))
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
    head = (words(title, _HALF, 12, bold=True), words(_formula(axis, kind), _HALF, 12))
    scene = stack(*head, ruler(axis, kind), *notes, gap=2)
    scene.width = _HALF
    return scene


def _verdict(found: Legality) -> list[Scene]:
    broken = [words(f"✗ {each.text}", _HALF, 12, "bad") for each in found.broken]
    return broken or [words("✓ Legal in TOSA.", _HALF, 12, "good")]


def _distinct_axes(window: Window) -> Iterator[tuple[str, Axis]]:
    for axis in dict.fromkeys(window.axes):
        yield " and ".join(name for name, each in window.named if each == axis), axis


def rulers(window: Window, repair: bool, only: int | None = None) -> Scene:
    """With `repair`, each illegal axis stands beside what the legalizer makes of it.

    If there is room for `only` one axis, each of the others gets a line.
    """
    columns, lines = list[Scene](), list[Scene]()
    for name, axis in _distinct_axes(window):
        found = legality(window.kind, axis, name)
        if only is not None and axis != window.axes[only]:
            text = found.explanation if repair and found.repaired else " ".join(each.text for each in found.broken)
            lines.append(words(f"{name.capitalize()}: {f'✗ {text}' if found.broken else '✓ Legal in TOSA.'}", size=12))
            continue
        undilated = axis.dilation > 1 and window.kind in (*POOLS, "transposed")
        note = f"TOSA has no dilation for this op. The check is on its span of {axis.span} cells." if undilated else ""
        if len(window.axes) == 3 and window.kind != "conv" and not columns:
            note = f"TOSA has this op in 2-D only, so each axis is checked as part of a 2-D one. {note}"
        notes = [*_verdict(found), words(note, _HALF, 12, "muted")]
        column = _column(name.capitalize(), axis, window.kind, notes)
        if repair and found.repaired:
            notes = [*_verdict(legality(window.kind, found.repaired, name)), words(found.explanation, _HALF, 12)]
            column = flow(column, _column("Repaired", found.repaired, window.kind, notes))
        elif repair:
            column = flow(column, words(found.explanation or "Nothing to repair.", _HALF, 12, "muted"))
            column.width = WIDTH
        columns.append(column)
    return stack(flow(*columns), *lines, gap=2)


def repair_rulers(window: Window, repair: bool = True) -> Iterator[tuple[str, Scene]]:
    """Each illegal axis, and then what the legalizer makes of it, under a line of words."""
    for name, axis in _distinct_axes(window):
        found = legality(window.kind, axis, name)
        if found.broken:
            yield f"{name.capitalize()}: {_formula(axis, window.kind)}", ruler(axis, window.kind)
        if repair and found.broken and found.repaired:
            yield f"Repaired: {_formula(found.repaired, window.kind)}", ruler(found.repaired, window.kind)


def size_map(settings: Settings, dimension: int) -> Scene:
    """Every nearby input size against every stride, with the kernel, dilation and padding as they are."""
    name = axis_names(len(settings.size))[dimension]
    size, stride = settings.size[dimension], settings.stride[dimension]
    first = (size - 1) // _MAPPED * _MAPPED + 1  # so that a click on the map does not move it
    sizes = range(first, first + _MAPPED)
    strides = [*range(1, 6), max(stride, 6)]
    seen = set()

    def cell(row: int, column: int) -> Cell:
        axis = settings.resized(dimension, column, row).axes[dimension]
        found = legality(settings.kind, axis, name)
        key = None if found.broken and not found.repaired else found.repairs
        seen.add(key)
        return KEY[key][0]._replace(at=Spot(Part.SIZE_AND_STRIDE, (column, row)))

    scene = grid(f"Input {name} (across) against stride (down)", strides, sizes, cell, 24)
    here = Spot(Part.SIZE_AND_STRIDE, (size, stride))
    box = next(shape for shape in scene.shapes if isinstance(shape, Box) and shape.at == here)
    scene.shapes.append(box._replace(style="ring"))
    return stack(scene, legend(*(entry for key, entry in KEY.items() if key in seen), (Cell("ring"), "this setting")))


def divisibility(settings: Settings, repair: bool, dimension: int) -> Scene:
    """The map comes first, so that nothing above it changes size between two clicks."""
    geometry = Study(settings.kind, settings.axes, same=settings.padding == "SAME")
    head = words(title(geometry), size=14, bold=True, lines=1), size_map(settings, dimension)
    sums = [words(line, size=12, colour="muted") for line in sentences.of_same(geometry)]
    scene = stack(*head, rulers(geometry.window, repair), *sums, gap=4)
    return scene if scene.height <= HEIGHT else stack(*head, rulers(geometry.window, repair, only=dimension), gap=4)
