"""The constraints on the six window ops."""

from typing import Any

from ...geometry import Axis, axis_names
from ...ir import Dims
from ..windows import POOLS, WindowForm, tosa_axis, tosa_kernel
from .checks import Checks, Unfit, shown
from .level import MAX_WINDOW, limit


def _pads(checks: Checks, kind: str, name: str, axis: Axis) -> None:
    pads = (axis.before, axis.after)
    if kind == "transposed":
        text = (
            f"Each out_pad of {name} must exceed -{axis.kernel}, minus the kernel; they are {-pads[0]} and {-pads[1]}."
        )
        checks.require("crop-too-deep", max(pads) < axis.kernel, text, name)
    else:
        text = f"The pads of {name} must not be negative; they are {pads[0]} and {pads[1]}."
        checks.require("negative-pad", min(pads) >= 0, text, name)
    if kind in POOLS:
        text = f"Each pad of {name} must be smaller than the kernel, {axis.kernel}; they are {pads[0]} and {pads[1]}."
        checks.require("pad-too-large", max(pads) < axis.kernel, text, name)
    limit(checks, f"a pad of {name}", -min(pads) if kind == "transposed" else max(pads), MAX_WINDOW)
    limit(checks, f"a kernel {name}, times its dilation,", axis.kernel * axis.dilation, MAX_WINDOW)
    limit(checks, f"a stride of {name}", axis.stride, MAX_WINDOW)


def _extent(checks: Checks, kind: str, name: str, axis: Axis, declared: int | None) -> int | None:
    """The output's size along an axis, or None if it has none."""
    if checks.spirv and declared is None and (kind == "transposed" or not axis.remainder):
        return None  # LLVM objects to a size below 1 only when a declared size differs from it
    if kind == "transposed":
        text = f"The output's {name} must be at least 1; the stride, kernel and out_pad make it {axis.size}."
        return axis.size if checks.require("empty-tensor", axis.size >= 1, text, name) else None
    text = f"The window must fit the {name}: it spans {axis.span} cells, and the padded input has {axis.padded}."
    if not checks.require("window-too-large", axis.fits, text, name):
        return None
    outcome = f"leaves {axis.remainder}" if axis.remainder else f"= {axis.out - 1}"
    text = f"On {name}, (input + pads - window) / stride must leave no remainder: {axis.division} {outcome}."
    checks.require("remainder", not axis.remainder, text, name)
    return axis.out


def _channels(checks: Checks, kind: str, data: Dims) -> int | None:
    """The number of output channels."""
    if kind in POOLS:
        return data[-1]
    weight = checks.op.inputs[1].type.dims
    if weight is None:
        return None
    checks.same("input channels", ("input", data[-1]), ("weight", weight[2 if kind == "depthwise" else -1]))
    channels = weight[0]
    if kind == "depthwise":
        inputs = data[-1] if checks.spirv else weight[2]
        channels = inputs * weight[3] if inputs and weight[3] else None
    return channels


def _bias(checks: Checks, channels: int | None) -> None:
    bias = checks.op.inputs[2].type.dims
    if bias and bias[0] and channels:
        text = f"The bias must have 1 element, or one for each of the {channels} output channels; it has {bias[0]}."
        checks.require("bias", bias[0] in (1, channels), text)


def _batch(checks: Checks, count: int) -> None:
    """One finding for an op whose input and output both lack an axis, as PyTorch allows."""
    if len(checks.op.inputs[0].type.dims or ()) == len(checks.op.output.type.dims or ()) == count + 1:
        text = (
            f"The input and the output must have rank {count + 2}; they have rank {count + 1}. "
            "If the batch is what they lack, add a batch of 1 before the op, and drop it after."
        )
        checks.demand("rank", False, text, "input")


def _empty_stride(checks: Checks) -> None:
    kernel = checks.op.attrs.get("kernel")
    if kernel and checks.op.attrs.get("stride") == ():
        advice = f"In PyTorch an omitted stride means the kernel. If that is meant, write {shown(kernel)}."
        checks.require("attribute", False, "`stride` must be 2 whole numbers; it is empty.", "stride", advice)
        raise Unfit


def window_shapes(form: WindowForm, checks: Checks) -> list[Dims]:
    """Checks a window op, with unknown dimensions allowed, and returns the shape that its result must have."""
    op, (kind, count) = checks.op, form
    _batch(checks, count)
    weights = [] if kind in POOLS else [(1, "weight", count + 2), (2, "bias", 1)]
    checks.ranks((0, "input", count + 2), (-1, "output", count + 2), *weights)
    checks.ints("out_pad" if kind == "transposed" else "pad", 2 * count)
    _empty_stride(checks)
    positive = ["stride"] + ([] if kind == "transposed" else ["kernel" if kind in POOLS else "dilation"])
    sound = [
        checks.require(
            "not-positive", min(values) >= 1, f"Each {key} must be at least 1; they are {list(values)}.", key
        )
        for key in positive
        for values in [checks.ints(key, count)]
    ]
    if kind != "max":
        checks.zero_point(-2, "input")
        checks.zero_point(-1, "output" if kind == "avg" else "weight")

    unknown = (None,) * (count + 2)
    data, declared = op.inputs[0].type.dims or unknown, op.output.type.dims or unknown
    kernels: Any = tosa_kernel(kind, op) or unknown
    spatial: list[int | None] = []
    for index, (name, size, kernel) in enumerate(zip(axis_names(count), data[1:], kernels)):
        spatial.append(None)
        if kind not in POOLS and kind != "transposed" and not kernel:
            _pads(checks, kind, name, Axis(1, 1, 1, 1, *op.attrs["pad"][2 * index : 2 * index + 2]))
        if kernel and all(sound):
            axis = tosa_axis(kind, op, index, size or 1, kernel)
            _pads(checks, kind, name, axis)
            spatial[-1] = _extent(checks, kind, name, axis, declared[index + 1]) if size else None
            if spatial[-1] and declared[index + 1] is not None:
                text = f"The output's {name} must be {spatial[-1]}; it is declared as {declared[index + 1]}."
                checks.require("result-shape", spatial[-1] == declared[index + 1], text, name)
    channels = _channels(checks, kind, data)
    checks.same("batch", ("input", data[0]), ("output", declared[0]))
    if not (checks.spirv and kind == "depthwise" and declared[-1] == 1):  # LLVM allows that; the specification does not
        checks.same("channels", ("input" if kind in POOLS else "weight", channels), ("output", declared[-1]))
    if kind not in POOLS:
        _bias(checks, declared[-1] if checks.spirv else channels)
    return [(data[0], *spatial, channels)]
