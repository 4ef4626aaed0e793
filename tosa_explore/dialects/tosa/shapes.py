"""The shapes that the ops other than the window ops must give, with the constraints on the way to them."""

import math
from collections.abc import Sequence

from ...ir import Shape, Value, dtypes
from .checks import Checks
from .level import MAX_LIST, MAX_SCALE, MAX_WINDOW, limit


def _with_rank(checks: Checks) -> Shape:
    shape = checks.op.inputs[0].shape
    checks.demand("rank", shape, "The input must have rank 1 or more; it is a scalar.")
    return shape


def _resized(shape: Shape, axis: int, *size: int) -> Shape:
    return (*shape[:axis], *size, *shape[axis + 1 :])


def same(checks: Checks) -> list[Shape]:
    return [checks.op.inputs[0].shape]


def _broadcast(checks: Checks, operands: Sequence[Value]) -> Shape:
    shapes = [value.shape for value in operands]
    shown = " and ".join(str(list(shape)) for shape in shapes)
    checks.demand("rank", len(set(map(len, shapes))) == 1, f"The operands must have equal ranks; they are {shown}.")
    agree = all(len(set(sizes) - {1}) <= 1 for sizes in zip(*shapes))
    checks.demand("broadcast", agree, f"Each dimension must be equal in the operands, or 1; they are {shown}.")
    return tuple(max(set(sizes) - {1}, default=1) for sizes in zip(*shapes))


def broadcast(checks: Checks) -> list[Shape]:
    return [_broadcast(checks, checks.op.inputs)]


def const(checks: Checks) -> list[Shape]:
    checks.skip("This constant's contents are not in the text, so it can be checked and converted but not run.")
    checks.demand("dynamic-shape", checks.op.output.type.static, "A constant must have a static shape.")
    return [checks.op.output.shape]


def mul(checks: Checks) -> list[Shape]:
    shift, most = checks.parameter(2, "shift"), 63 if checks.op.inputs[0].dtype == "i32" else 0
    if shift is not None:
        checks.require("shift", 0 <= shift <= most, f"The shift must be from 0 to {most} for this type; it is {shift}.")
    return [_broadcast(checks, checks.op.inputs[:2])]


def negate(checks: Checks) -> list[Shape]:
    checks.zero_point(1, "input")
    checks.zero_point(2, "output")
    return same(checks)


def clamp(checks: Checks) -> list[Shape]:
    low, high = (checks.op.attrs.get(key) for key in ("min_val", "max_val"))
    if not isinstance(low, int | float) or not isinstance(high, int | float):
        checks.require("attribute", False, "`min_val` and `max_val` must both be numbers.")
    else:
        if (dtype := checks.op.output.dtype) in ("i8", "i16"):
            most = 1 << int(dtype[1:]) - 1
            fits = all(type(each) is int and -most <= each < most for each in (low, high))
            checks.require("attribute", fits, f"The limits must be {dtype} numbers; they are {low} and {high}.")
        checks.require("clamp-range", low <= high, f"min_val must not exceed max_val; they are {low} and {high}.")
    return same(checks)


def table(checks: Checks) -> list[Shape]:
    checks.parameter(1, "table", 256 if checks.op.inputs[0].dtype == "i8" else 513)
    return same(checks)


def reduce(checks: Checks) -> list[Shape]:
    return [_resized(_with_rank(checks), checks.axis(), 1)]


def argmax(checks: Checks) -> list[Shape]:
    return [_resized(_with_rank(checks), checks.axis())]


def reverse(checks: Checks) -> list[Shape]:
    checks.axis()
    return same(checks)


def matmul(checks: Checks) -> list[Shape]:
    for index, label in enumerate(("left operand", "right operand")):
        checks.rank(index, label, 3)
        checks.zero_point(index + 2, label)
    left, right = (value.shape for value in checks.op.inputs[:2])
    checks.same("batch", ("left operand", left[0]), ("right operand", right[0]))
    checks.same("inner size", ("left operand", left[2]), ("right operand", right[1]))
    return [(*left[:2], right[2])]


def concat(checks: Checks) -> list[Shape]:
    first, axis, shapes = _with_rank(checks), checks.axis(), [value.shape for value in checks.op.inputs]
    limit(checks, "a list of tensors", len(shapes), MAX_LIST)
    agree = all(len(shape) == len(first) and _resized(shape, axis) == _resized(first, axis) for shape in shapes)
    text = f"The operands may differ only along axis {axis}; they are {[list(shape) for shape in shapes]}."
    checks.demand("dimension-mismatch", agree, text)
    return [_resized(first, axis, sum(shape[axis] for shape in shapes))]


def pad(checks: Checks) -> list[Shape]:
    shape = _with_rank(checks)
    pads = checks.numbers(1, "padding", 2 * len(shape))
    checks.parameter(2, "pad value")
    checks.demand("negative-pad", min(pads) >= 0, f"Pads must not be negative; they are {list(pads)}.")
    return [tuple(size + before + after for size, before, after in zip(shape, pads[::2], pads[1::2]))]


def reshape(checks: Checks) -> list[Shape]:
    shape, size = checks.numbers(1, "shape"), checks.op.inputs[0].size
    text = f"The new shape {list(shape)} must hold the input's {size} elements; it holds {math.prod(shape)}."
    checks.demand("element-count", math.prod(shape) == size and min(shape, default=0) >= 0, text)
    return [shape]


def slice_(checks: Checks) -> list[Shape]:
    shape = _with_rank(checks)
    starts, sizes = checks.numbers(1, "start", len(shape)), checks.numbers(2, "size", len(shape))
    inside = all(start >= 0 and 0 < size <= whole - start for start, size, whole in zip(starts, sizes, shape))
    text = f"A slice of size {list(sizes)} from {list(starts)} must lie inside the input, {list(shape)}."
    checks.demand("slice-range", inside, text)
    return [sizes]


def tile(checks: Checks) -> list[Shape]:
    shape = _with_rank(checks)
    multiples = checks.numbers(1, "multiples", len(shape))
    checks.demand("not-positive", min(multiples) >= 1, f"Each multiple must be at least 1; they are {list(multiples)}.")
    return [tuple(size * times for size, times in zip(shape, multiples))]


def transpose(checks: Checks) -> list[Shape]:
    shape = _with_rank(checks)
    perms = checks.ints("perms", len(shape))
    text = f"`perms` must name each of the {len(shape)} dimensions once; it is {list(perms)}."
    checks.demand("permutation", sorted(perms) == list(range(len(shape))), text)
    return [tuple(shape[axis] for axis in perms)]


def gather(checks: Checks) -> list[Shape]:
    checks.rank(0, "values", 3)
    checks.rank(1, "indices", 2)
    values, indices = (value.shape for value in checks.op.inputs[:2])
    checks.same("batch", ("values", values[0]), ("indices", indices[0]))
    return [(*indices, values[2])]


def scatter(checks: Checks) -> list[Shape]:
    checks.rank(2, "updates", 3)
    [wanted], values, updates = gather(checks), checks.op.inputs[0].shape, checks.op.inputs[2].shape
    checks.require(
        "dimension-mismatch", updates == wanted, f"The updates must be {list(wanted)}; they are {list(updates)}."
    )
    checks.require("shape", wanted[1] <= values[1], f"{wanted[1]} updates cannot go to {values[1]} distinct rows.")
    return [values]


def resize(checks: Checks) -> list[Shape]:
    checks.rank(0, "input", 4)
    batch, *sizes, channels = checks.op.inputs[0].shape
    scale, offsets, borders = (
        checks.numbers(1, "scale", 4),
        checks.numbers(2, "offset", 2),
        checks.numbers(3, "border", 2),
    )
    mode = checks.op.attrs.get("mode")
    checks.demand("attribute", mode in ("NEAREST_NEIGHBOR", "BILINEAR"), f"{mode} is not a resize mode.")
    checks.demand("not-positive", min(scale) >= 1, f"Each part of the scale must be at least 1; it is {list(scale)}.")
    out = []
    for name, size, up, down, offset, border in zip(
        ("height", "width"), sizes, scale[::2], scale[1::2], offsets, borders
    ):
        limit(checks, f"a scale of {name}", up // down, MAX_SCALE)
        steps, remainder = divmod((size - 1) * up - offset + border, down)
        text = f"On {name}, (({size} - 1) * {up} - {offset} + {border}) / {down} must leave no remainder."
        checks.require("remainder", not remainder, text, name)
        out.append(steps + 1)
        for holds, text in [
            (max(size, out[-1]) < 16384, f"The {name} must be below 16384; it goes from {size} to {out[-1]}."),
            (up <= 2048, f"The scale's numerator must be at most 2048; on {name} it is {up}."),
            (down < 16 * up, f"The scale must be above 1/16; on {name} it is {up}/{down}."),
            (-up <= offset < 16 * up, f"The offset must be from {-up} to {16 * up - 1}; on {name} it is {offset}."),
            (-16 * up <= border < up, f"The border must be from {-16 * up} to {up - 1}; on {name} it is {border}."),
        ]:
            checks.require("resize-range", holds, text, name)
    return [(batch, *out, channels)]


def rfft2d(checks: Checks) -> list[Shape]:
    checks.rank(0, "input", 3)
    batch, height, width = checks.op.inputs[0].shape
    for name, size in (("height", height), ("width", width)):
        checks.require("power-of-two", size.bit_count() == 1, f"The {name} must be a power of two; it is {size}.", name)
        limit(checks, f"a {name}", size, MAX_WINDOW)
    real = imaginary = (batch, height, width // 2 + 1)
    return [real, imaginary]


def fft2d(checks: Checks) -> list[Shape]:
    checks.require("attribute", type(checks.op.attrs.get("inverse")) is bool, "`inverse` must be true or false.")
    rfft2d(checks)  # the real part has the constraints of that op's input
    real, imaginary = (value.shape for value in checks.op.inputs)
    text = f"The real and imaginary parts must have equal shapes; they are {list(real)} and {list(imaginary)}."
    checks.demand("dimension-mismatch", real == imaginary, text)
    return [real, imaginary]


def rescale(checks: Checks) -> list[Shape]:
    op = checks.op
    data, multiplier = op.inputs[:2]
    flags = {key: op.attrs.get(key) for key in ("scale32", "per_channel", "input_unsigned", "output_unsigned")}
    checks.demand("attribute", all(type(flag) is bool for flag in flags.values()), f"{list(flags)} must all be set.")
    mode = op.attrs.get("rounding_mode")
    checks.demand(
        "attribute", mode in ("SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"), f"{mode} is not a rounding mode."
    )
    count = _with_rank(checks)[-1] if flags["per_channel"] else 1
    for index, label in ((1, "multiplier"), (2, "shift")):
        checks.parameter(index, label, count)
    if mode != "SINGLE_ROUND":
        checks.need(str(mode).lower().replace("_", ""), str(mode))
    for index, side, dtype in ((3, "input", data.dtype), (4, "output", op.output.dtype)):
        unsigned16 = flags[f"{side}_unsigned"] and dtype in ("i16", "ui16")
        checks.zero_point(index, side, (0, -32768, 32768) if unsigned16 else (0,))
        if dtype.startswith("ui"):
            text = f"TOSA 1.0 has no {dtype}. The {side} must be {dtype[1:]}, with {side}_unsigned = true."
            checks.require("unsigned-type", False, text, side)
        if dtype.startswith("ui") and not flags[f"{side}_unsigned"]:
            checks.require("rescale-mode", False, f"The {side} is {dtype}, so {side}_unsigned must be true.")
    unsigned = flags["input_unsigned"] or flags["output_unsigned"]
    wide = any(
        dtypes.to_numpy(dtype).itemsize > 2 for dtype in (data.dtype, op.output.dtype) if dtypes.is_numeric(dtype)
    )
    for holds, text in [
        ((multiplier.dtype == "i32") == flags["scale32"], "The multiplier must be i32 with scale32, and i16 without."),
        (not flags["scale32"] or data.dtype != "i48", "i48 data needs scale32 = false."),
        (flags["scale32"] or mode != "DOUBLE_ROUND", "DOUBLE_ROUND needs scale32 = true."),
        (not (flags["input_unsigned"] and flags["output_unsigned"]), "Input and output cannot both be unsigned."),
        (not (unsigned and wide), "With an unsigned side, both sides must have 8 or 16 bits."),
    ]:
        checks.require("rescale-mode", holds, text)
    return [data.shape]
