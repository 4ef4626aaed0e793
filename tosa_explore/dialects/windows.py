"""The geometry of a pool or a convolution, and the layout of its weight, in each dialect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..geometry import Axis, axis_names, transposed
from ..ir import Dims, Op, Shape, Value

Kind = Literal["max", "avg", "conv", "depthwise", "transposed"]

POOLS = ("max", "avg")


class WindowForm(NamedTuple):
    """What an op's row says about its window."""

    kind: Kind
    rank: int
    """How many spatial axes it has."""


_LAYOUTS = {
    "tf": {"conv": "*IO", "depthwise": "*IM", "transposed": "*OI"},
    "tfl": {"conv": "O*I", "depthwise": "1*O", "transposed": "O*I"},
    "tosa": {"conv": "O*I", "depthwise": "*IM", "transposed": "O*I"},
}
"""A star stands for the kernel's axes."""


class Layout(str):
    """The axes of a convolution's weight, such as "OHWI". The weight is always the op's second operand.

    D, H and W are the kernel's axes, I is the input channels and O the output channels. M is a depthwise convolution's
    outputs for each input channel, and 1 is an axis of size 1.
    """

    @classmethod
    def of(cls, dialect: str, kind: Kind, rank: int) -> "Layout":
        """`rank` counts the spatial axes. TFLite's 3-D weights are laid out as TensorFlow's are."""
        pattern = _LAYOUTS["tf" if (dialect, rank) == ("tfl", 3) else dialect][kind]
        return cls(pattern.replace("*", "DHW"[-rank:]))

    def axes(self, letters: str) -> tuple[int, ...]:
        """The places of those letters that it has. Given another layout, this is the permutation that leads to it."""
        return tuple(self.index(letter) for letter in letters if letter in self)

    @property
    def output_axes(self) -> tuple[int, ...]:
        """The axes that together hold the result's channels. Each sum runs over all the others."""
        return self.axes("IM" if "M" in self else "O")

    def kernel(self, weight: Dims) -> tuple[Any, ...]:
        """The kernel's sizes, given the weight's."""
        return tuple(size for letter, size in zip(self, weight, strict=True) if letter in "DHW")


class MalformedWindow(ValueError):
    """An op's attributes describe no window. The message says why."""


@dataclass(frozen=True, slots=True)
class Window:
    """The spatial axes of a window op. For a transposed convolution they run from its output to its input."""

    kind: Kind
    axes: tuple[Axis, ...]
    channels_first: bool = False
    operand: int = 0
    """Which input holds the data."""

    @property
    def named(self) -> list[tuple[str, Axis]]:
        return list(zip(axis_names(len(self.axes)), self.axes))

    @property
    def out(self) -> tuple[int, ...]:
        return tuple(axis.size if self.kind == "transposed" else axis.out for axis in self.axes)

    @property
    def pads(self) -> tuple[int, ...]:
        return tuple(pad for axis in self.axes for pad in (axis.before, axis.after))

    def each(self, field: str) -> tuple[int, ...]:
        return tuple(getattr(axis, field) for axis in self.axes)

    def tosa_attrs(self) -> dict[str, tuple[int, ...]]:
        """The attributes with which a TOSA op states this window."""
        if self.kind == "transposed":
            out_pad = (pad for axis in self.axes for pad in (-axis.before, axis.remainder - axis.after))
            return {"out_pad": tuple(out_pad), "stride": self.each("stride")}
        own = "kernel" if self.kind in POOLS else "dilation"
        return {own: self.each(own), "pad": self.pads, "stride": self.each("stride")}


def is_channels_first(ops: Iterable[Op]) -> bool:
    return any(str(op.attrs.get("data_format")).startswith("NC") for op in ops)


def pools_channels(op: Op) -> bool:
    """Whether a TensorFlow max pool slides along the channels, and not along the spatial axes."""
    ksize, strides = op.attrs.get("ksize"), op.attrs.get("strides")
    if op.name != "tf.MaxPool" or op.attrs.get("data_format", "NHWC") != "NHWC" or not isinstance(ksize, tuple):
        return False
    return ksize[:3] == (1, 1, 1) and ksize[3:] not in ((), (1,)) and strides == ksize


def read_window(form: WindowForm, op: Op) -> Window:
    try:
        return {"tf": _tf_window, "tfl": _tfl_window, "tosa": _tosa_window}[op.dialect](form, op)
    except MalformedWindow:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:  # text can hold anything
        raise MalformedWindow("Its operands or attributes are missing, or of the wrong kind.") from error


def tosa_kernel(kind: Kind, op: Op) -> Sequence[Any]:
    if kind in POOLS:
        return tuple(op.attrs["kernel"])
    weight = op.inputs[1].type.dims
    return Layout.of("tosa", kind, len(weight) - 2).kernel(weight) if weight else ()


def tosa_axis(kind: Kind, op: Op, index: int, size: int, kernel: int) -> Axis:
    stride = op.attrs["stride"][index]
    if kind == "transposed":
        return transposed(size, kernel, stride, *op.attrs["out_pad"][2 * index : 2 * index + 2])
    dilation = 1 if kind in POOLS else op.attrs["dilation"][index]
    return Axis(size, kernel, stride, dilation, *op.attrs["pad"][2 * index : 2 * index + 2])


def _check_positive(axes: Iterable[Axis]) -> None:
    numbers = (number for axis in axes for number in (axis.kernel, axis.stride, axis.dilation))
    if any(type(number) is not int or number < 1 for number in numbers):
        raise MalformedWindow("Its kernel, stride and dilation must be at least 1 on each of its axes.")


def _tosa_window(form: WindowForm, op: Op) -> Window:
    pairs = zip(_spatial_sizes(form, op, op.inputs[0]), tosa_kernel(form.kind, op), strict=True)
    axes = tuple(tosa_axis(form.kind, op, index, *pair) for index, pair in enumerate(pairs))
    _check_positive(axes)
    if any(type(pad) is not int for axis in axes for pad in (axis.before, axis.after)):
        raise MalformedWindow("Its pads must be whole numbers.")
    return Window(form.kind, axes)


def _spatial_sizes(form: WindowForm, op: Op, data: Value, channels_first: bool = False) -> Shape:
    """The sizes of the tensor that the window slides over, once its rank and the weight's are found to be right."""
    rank = form.rank + 2
    if data.rank != rank or (form.kind not in POOLS and op.inputs[1].rank != rank):
        raise MalformedWindow(f"Its operands must have rank {rank}.")
    return data.shape[2:] if channels_first else data.shape[1:-1]


def _tf_window(form: WindowForm, op: Op) -> Window:
    kind, rank = form.kind, form.rank + 2
    layout = op.attrs.get("data_format", "NHWC")
    if layout not in ("NHWC", "NDHWC", "NCHW", "NCDHW"):
        raise MalformedWindow(f"The layout {layout} is not supported.")
    first = layout.startswith("NC")
    spatial = range(2, rank) if first else range(1, rank - 1)

    def on_spatial_axes(label: str, values: Sequence[int] | None, idle: int = 1, width: int = 1) -> list[int]:
        """`values` has `width` numbers for every axis. Those of the batch and the channels must be `idle`."""
        if values is None:
            raise MalformedWindow(f"Its {label} is not a constant.")
        if len(values) != rank * width or any(type(value) is not int for value in values) or min(values) < idle:
            raise MalformedWindow(f"Its {label} must be {rank * width} numbers of at least {idle}, not {list(values)}.")
        if any(value != idle for at, value in enumerate(values) if at // width not in spatial):
            raise MalformedWindow(f"Its {label} {list(values)} acts on the batch or the channels of {layout} data.")
        return [value for at, value in enumerate(values) if at // width in spatial]

    ksize, strides = op.attrs.get("ksize"), op.attrs.get("strides")
    if kind in POOLS and len(op.inputs) > 1:  # its window is given as tensors
        ksize, strides = (None if value.data is None else value.data.ravel().tolist() for value in op.inputs[1:])
    columns = [
        _spatial_sizes(form, op, op.output if kind == "transposed" else op.inputs[0], first),
        on_spatial_axes("ksize", ksize) if kind in POOLS else Layout.of("tf", *form).kernel(op.inputs[1].shape),
        on_spatial_axes("strides", strides),
        on_spatial_axes("dilations", op.attrs.get("dilations") or (1,) * rank),
    ]
    padding = op.attrs.get("padding")
    if padding == "EXPLICIT":
        pads = on_spatial_axes("explicit_paddings", op.attrs.get("explicit_paddings", ()), idle=0, width=2)
        columns += [pads[::2], pads[1::2]]
    elif padding not in ("SAME", "VALID"):
        raise MalformedWindow(f"Its padding must be SAME, VALID or EXPLICIT, not {padding}.")
    axes = tuple(axis.same() if padding == "SAME" else axis for axis in map(Axis, *columns))
    return Window(kind, axes, first, 2 if kind == "transposed" else 0)


def _tfl_window(form: WindowForm, op: Op) -> Window:
    kind, names, padding = form.kind, "dhw"[-form.rank :], op.attrs["padding"]
    sizes = _spatial_sizes(form, op, op.output if kind == "transposed" else op.inputs[0])
    if kind in POOLS:
        kernel: Shape = (op.attrs["filter_height"], op.attrs["filter_width"])
    else:
        kernel = Layout.of("tfl", *form).kernel(op.inputs[1].shape)
    strides = [op.attrs[f"stride_{name}"] for name in names]
    dilations = [op.attrs.get(f"dilation_{name}_factor", 1) for name in names]
    axes = tuple(map(Axis, sizes, kernel, strides, dilations))
    _check_positive(axes)
    if padding not in ("SAME", "VALID"):
        raise MalformedWindow(f"Its padding must be SAME or VALID, not {padding}.")
    starts_with_a_shape = kind == "transposed" and op.inputs[0].rank == 1  # MediaPipe's starts with its data
    padded = tuple(map(Axis.same, axes)) if padding == "SAME" else axes
    return Window(kind, padded, operand=2 if starts_with_a_shape else 0)


def misfit(window: Window) -> str | None:
    """A sentence on the first axis whose window is larger than its padded input, if there is one."""
    for name, axis in window.named:
        if not axis.fits:
            return f"The window spans {axis.span} cells of {name}, but the input has {axis.padded}, padding included."
    return None
