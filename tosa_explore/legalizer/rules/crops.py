"""Ops that cut patches or boxes out of images."""

import numpy as np

from ...dialects import Window
from ...dialects.windows import misfit
from ...geometry import Axis
from ...ir import Op, Value, constant
from .. import exact
from ..builder import Builder
from ..formulas import Term, where
from ..rule import Decline, rule
from .gathers import checked_indices, gather
from .layout import by, padding_sentence


def _patch_window(op: Op) -> Window:
    settings = [op.attrs[key] for key in ("ksizes", "strides", "rates")]
    if any(len(each) != 4 or (each[0], each[3]) != (1, 1) or min(each) < 1 for each in settings):
        raise Decline("Its sizes, strides and rates must be at least 1, and just 1 on the batch and the channels.")
    axes = map(Axis, op.inputs[0].shape[1:3], *(each[1:3] for each in settings))
    found = Window("conv", tuple(map(Axis.same, axes) if op.attrs["padding"] == "SAME" else axes))
    if problem := misfit(found):
        raise Decline(problem)
    return found


@rule("ExtractImagePatches")
def lower_patches(op: Op, b: Builder) -> Value:
    """The rows that the patches read are gathered one patch after another, and then the columns. Patches that tile
    the image are in that order already. A transpose brings each patch's cells together."""
    found = _patch_window(op)
    x = b.pad(op.inputs[0], (0, 0, *found.pads, 0, 0))
    b.say(f"There are {by(found.out)} patches of {by(found.each('kernel'))}. {padding_sentence(op, found)}")
    for dimension, axis in enumerate(found.axes, 1):
        cells = np.ravel([axis.cells(output) for output in range(axis.out)]) + axis.before
        if np.array_equal(cells, np.arange(cells.size)):
            x = b.slice_axis(x, dimension, 0, cells.size)
        else:
            x = gather(b, x, constant(cells, "i32"), dimension)
    rows, columns = found.axes
    x = b.reshape(x, (x.shape[0] * rows.out, rows.kernel, columns.out, -1))
    return b.reshape(b.transpose(x, (0, 2, 1, 3)), op.output.shape)


def _sample_positions(b: Builder, boxes: Value, sizes: tuple[int, ...], counts: tuple[int, ...]) -> list[Term]:
    """Where the boxes are sampled: rows as [boxes, height, 1, 1], and columns as [boxes, 1, width, 1].

    These have TensorFlow's very bits, because the last one decides whether a box's edge lies inside the image.
    """
    corners = b.reshape(boxes, (-1, 1, 1, 4))
    starts, ends = (Term(b, b.slice_axis(corners, 3, first, 2)) for first in (0, 2))
    last_cells, gaps = np.subtract(sizes, 1), Term(b, constant(np.maximum(np.subtract(counts, 1), 1), "f32"))
    steps = exact.quotient((ends - starts) * last_cells, gaps)
    firsts, middles = starts * last_cells, (starts + ends) * (last_cells / 2)

    def along(axis: int) -> Term:
        first, step, middle = (Term(b, b.slice_axis(each.value, 3, axis, 1)) for each in (firsts, steps, middles))
        return first + step * np.arange(counts[axis]).reshape(-1, *[1] * (2 - axis)) if counts[axis] > 1 else middle

    return [along(0), along(1)]


def _blend(first: Term, second: Term, position: Term) -> Term:
    return first + (second - first) * (position - position.floor())


def _nearest(position: Term) -> Term:
    """Halves go up."""
    below = position.floor()
    return where(position - below >= 0.5, below + 1, below)


@rule("CropAndResize")
def lower_crop_and_resize(op: Op, b: Builder) -> Value:
    """Each box gives a grid of positions. The cells around them are gathered from the flattened images and blended,
    and positions outside the image get the extrapolation value. For constant boxes the grid is worked out now."""
    images, boxes, box_indices = op.inputs[:3]
    batch, height, width, channels = images.shape
    counts, method = op.output.shape[1:3], op.attrs.get("method", "bilinear")
    if not op.output.size:
        raise Decline("Its result is empty, and every dimension of a TOSA tensor must be at least 1.")
    if boxes.data is not None and not np.isfinite(boxes.data).all():
        raise Decline("One of its constant boxes is not finite.")
    b.say(f"{boxes.shape[0]} boxes in images of {height}x{width} are each sampled at {by(counts)} places ({method}).")
    wanted = _sample_positions(b, boxes, (height, width), counts)
    y, x = (
        position.apply("maximum", 0, nan_mode="IGNORE").apply("minimum", size - 1)
        for position, size in zip(wanted, (height, width))
    )
    table = b.reshape(b.cast(images, "f32"), (-1, channels))
    first_rows = Term(b, b.reshape(checked_indices(b, box_indices, [batch]), (-1, 1, 1, 1))) * height

    def whole(number: Term) -> Term:
        known = number.value.data
        return Term(b, number.to("i32") if known is None else constant(known, "i32"))

    def cells(row: Term, *columns: Term) -> list[Term]:
        row_starts = (first_rows + row) * width
        places = (b.reshape((row_starts + column).value, op.output.shape[:3]) for column in columns)
        return [Term(b, gather(b, table, each, 0)) for each in places]

    if method == "nearest":
        [sampled] = cells(whole(_nearest(y)), whole(_nearest(x)))
    else:
        (top, bottom), (left, right) = ((whole(each.floor()), whole(each.apply("ceil"))) for each in (y, x))
        upper, lower = cells(top, left, right), cells(bottom, left, right)
        sampled = _blend(_blend(upper[0], upper[1], x), _blend(lower[0], lower[1], x), y)
    return where(y.equals(wanted[0]) & x.equals(wanted[1]), sampled, op.attrs.get("extrapolation_value", 0)).value
