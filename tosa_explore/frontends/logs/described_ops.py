"""TensorFlow, Keras and TFLite describe an op in their own words. This writes it as MLIR, on the same line."""

import re
from collections.abc import Mapping, Sequence

from ...geometry import Axis

Sizes = Sequence[int]
"""An unknown size is 0."""

_TFLITE_DETAIL = re.compile(r"^[ \t]*(tf\.\w+)\(([^\n()]*)\) -> (\([^\n()]*\)) : (\{[^\n]*\})[ \t]*$", re.MULTILINE)
_NODE = re.compile(
    r"Negative dimension size caused by subtracting \d+ from \d+ for '\{\{node (?P<node>[\w./-]{1,300})\}\} = "
    r"(?P<kind>\w{1,40})\[(?P<attrs>[^\n']{1,600})\]\([^\n']{0,900}\)' "
    r"with input shapes: (?P<shapes>[\[\]\d?, ]{1,200})"
)
_NODE_ATTRIBUTE = re.compile(r'(\w+)=(\[[\d, ]*\]|"\w*")')
_NODE_TYPES = {"DT_HALF": "f16", "DT_BFLOAT16": "bf16", "DT_DOUBLE": "f64"}
_KERAS = re.compile(
    r"(?:when calling (?P<pool>Max|Average)Pooling\dD\.call\(\)\.(?P<gap>\s{1,99}))?"
    r"Computed output size would be (?:zero or )?negative\. Received(?P<arguments>.{1,500})"
)
_KERAS_ARGUMENT = re.compile(r"`([\w. ]+)=([^`]*)`")


def _from_tflite_detail(detail: re.Match[str]) -> str:
    name, operands, results, attrs = detail.groups()
    names = ", ".join(f"%operand{index}_{detail.start()}" for index in range(operands.count("tensor<")))
    return (
        f'%result_{detail.start()}:{results.count("tensor<")} = "{name}"({names}) {attrs} : ({operands}) -> {results}'
    )


def _sizes(text: str) -> Sizes:
    return [int(size) if size.isdigit() else 0 for size in re.findall(r"\d{1,9}|\?|None", text)]


def _window_op(kind: str, shapes: Sequence[Sizes], attrs: Mapping[str, object], dtype: str = "f32") -> str | None:
    """The batch has no bearing on a window, so an unknown one is 1. The result has no shape, which is the fault."""
    if not shapes or not all(shapes):
        return None
    shapes = [[shapes[0][0] or 1, *shapes[0][1:]], *shapes[1:2]]
    if not all(map(all, shapes)):
        return None
    names = ", ".join(["%input", "%filter"][: len(shapes)])
    types = ", ".join(f"tensor<{'x'.join(map(str, shape))}x{dtype}>" for shape in shapes)
    listed = ", ".join(f"{key} = {value}" for key, value in attrs.items())
    return f'%0 = "tf.{kind}"({names}) {{{listed}}} : ({types}) -> tensor<*x{dtype}>'


def _from_node(message: re.Match[str]) -> str:
    shapes = [_sizes(shape) for shape in re.findall(r"\[(.*?)\]", message["shapes"])]
    dtype = next((dtype for name, dtype in _NODE_TYPES.items() if f"T={name}," in message["attrs"]), "f32")
    op = _window_op(message["kind"], shapes, dict(_NODE_ATTRIBUTE.findall(message["attrs"])), dtype)
    layer = message["node"].rpartition("/")[0] or message["node"]
    return f'{op} loc("{layer}")' if op else message[0]


def _from_keras(message: re.Match[str]) -> str:
    """Keras does not say where the channels are. They are last, as by default, unless the window would then fit."""
    given = {key: _sizes(value) for key, value in _KERAS_ARGUMENT.findall(message["arguments"])}
    data, weight = given.get("inputs.shape") or given.get("inputs shape", []), given.get("kernel shape")
    kernel, rank = weight[:-2] if weight else given.get("pool_size", []), len(data) - 2
    strides, dilations = given.get("strides", []), given.get("dilation_rate", [1] * rank)
    complete = all(len(each) == rank and all(each) for each in (data[1:-1], kernel, strides, dilations))
    if rank not in (2, 3) or not complete or not (weight or message["pool"]):
        return message[0]
    channels_last = not all(Axis(*numbers).fits for numbers in zip(data[1:-1], kernel, strides, dilations))
    spatial = "HW" if rank == 2 else "DHW"

    def on_every_axis(numbers: Sizes) -> Sizes:
        return [1, *numbers, 1] if channels_last else [1, 1, *numbers]

    layout = f'"N{spatial}C"' if channels_last else f'"NC{spatial}"'
    attrs = {"data_format": layout, "padding": '"VALID"', "strides": on_every_axis(strides)}
    if weight:
        op = _window_op(f"Conv{rank}D", [data, weight], attrs | {"dilations": on_every_axis(dilations)})
    else:
        kind = "MaxPool" if message["pool"] == "Max" else "AvgPool"
        op = _window_op(kind if rank == 2 else f"{kind}3D", [data], attrs | {"ksize": on_every_axis(kernel)})
    return f"{message['gap'] or ''}{op}" if op else message[0]


def with_described_ops_quoted(text: str) -> str:
    text = _NODE.sub(_from_node, _TFLITE_DETAIL.sub(_from_tflite_detail, text))
    return _KERAS.sub(_from_keras, text) if "Computed output size" in text else text
