"""ResNet50 with random weights, as TOSA and in PyTorch. At a side of 32 n + 1, every stride divides."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...geometry import Axis
from ...ir import Array, Graph, Op, Type, TypeName, Value, constant

_ZERO = constant([0], "f32")


class _Layers:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self._random = np.random.default_rng(0)

    def add(self, kind: str, shape: tuple[int, ...], *operands: Value, **attrs: Any) -> Value:
        self.ops.append(Op(f"tosa.{kind}", operands, (Value(Type(shape, "f32")),), attrs))
        return self.ops[-1].output

    def _slide(self, kind: str, axis: Axis, channels: int, *operands: Value, **attrs: Any) -> Value:
        shape = (1, axis.out, axis.out, channels)
        return self.add(kind, shape, *operands, pad=(axis.before,) * 4, stride=(axis.stride,) * 2, **attrs)

    def conv(self, x: Value, outputs: int, kernel: int, stride: int = 1) -> Value:
        shape = (outputs, kernel, kernel, x.shape[-1])
        weight = self._random.standard_normal(shape, np.float32) / np.float32(math.sqrt(math.prod(shape[1:])))
        operands = (x, constant(weight), constant(self._random.standard_normal(outputs) / 10, "f32"), _ZERO, _ZERO)
        axis = Axis(x.shape[1], kernel, stride, 1, kernel // 2, kernel // 2)
        return self._slide("conv2d", axis, outputs, *operands, dilation=(1, 1), acc_type=TypeName("f32"))

    def relu(self, x: Value) -> Value:
        return self.add("clamp", x.shape, x, min_val=0.0, max_val=math.inf, nan_mode="PROPAGATE")

    def max_pool(self, x: Value) -> Value:
        axis = Axis(x.shape[1], 3, 2, 1, 1, 1)
        return self._slide("max_pool2d", axis, x.shape[-1], x, kernel=(3, 3), nan_mode="PROPAGATE")

    def mean(self, x: Value) -> Value:
        axis, attrs = Axis(x.shape[1], x.shape[1]), {"kernel": x.shape[1:3], "acc_type": TypeName("f32")}
        return self._slide("avg_pool2d", axis, x.shape[-1], x, _ZERO, _ZERO, **attrs)


def resnet50(side: int) -> Graph:
    layers, photo = _Layers(), Value(Type((1, side, side, 3), "f32"), "photo")
    x = layers.max_pool(layers.relu(layers.conv(photo, 64, 7, 2)))
    for width, repeats, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for repeat in range(repeats):
            stride = 1 if repeat else first_stride
            shortcut = x if repeat else layers.conv(x, 4 * width, 1, stride)
            x = layers.relu(layers.conv(x, width, 1, stride))
            x = layers.conv(layers.relu(layers.conv(x, width, 3)), 4 * width, 1)
            x = layers.relu(layers.add("add", x.shape, x, shortcut))
    scores = layers.conv(layers.mean(x), 1000, 1)
    return Graph((photo,), tuple(layers.ops), (scores,))


def in_pytorch(graph: Graph, device: str, channels_last: bool) -> Callable[[Array], Array]:
    """That network as eager calls, from an array on the host to an array on the host."""
    torch = importlib.import_module("torch")
    functional = torch.nn.functional

    def tensor(array: Array) -> Any:
        made = torch.tensor(array, device=device)
        if made.ndim < 4:
            return made
        return made.movedim(-1, 1) if channels_last else made.movedim(-1, 1).contiguous()

    calls: dict[str, Callable[..., Any]] = {
        "conv2d": lambda at, x, weight, bias, *_: functional.conv2d(x, weight, bias, at["stride"], at["pad"][0]),
        "max_pool2d": lambda at, x: functional.max_pool2d(x, at["kernel"], at["stride"], at["pad"][0]),
        "avg_pool2d": lambda at, x, *_: functional.avg_pool2d(x, at["kernel"]),
        "clamp": lambda at, x: x.relu_(),
        "add": lambda at, x, y: x.add_(y),
    }
    weights = {value: tensor(value.data) for op in graph.ops for value in op.inputs if value.data is not None}

    def run(photo: Array) -> Array:
        live = weights | {graph.inputs[0]: tensor(photo)}
        for op in graph.ops:
            live[op.output] = calls[op.kind](op.attrs, *(live[value] for value in op.inputs))
        return np.asarray(live[graph.outputs[0]].movedim(1, -1).cpu())

    return run
