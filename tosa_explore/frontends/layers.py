"""Works out from a node's name which layer it belongs to."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from .. import oracle

_HELPER_SCOPE = re.compile(
    r"(batchnorm|convolution|conv1d|conv\dd_transpose|depthwise|separable_conv2d|moments|Repeat|Tensordot|resize|meshgrid"
    r"|clip_by_value|Gelu|(Max|Avg)Pool\dd|truediv|floordiv|stack|concat|strided_slice|add|mul|sub|pow|transpose)(_\d+)?"
)


def layer_from_scope(name: str) -> str:
    """Drop the trailing parts of a node's name that TensorFlow, not the model's author, chose."""
    *scopes, last = name.split("/")
    if not scopes or not (_HELPER_SCOPE.fullmatch(last) or oracle.op_def(re.sub(r"_\d+$", "", last))):
        return name
    if len(scopes) > 2 and _HELPER_SCOPE.fullmatch(scopes[-1]) and not scopes[-1].startswith(("add", "conv2d_")):
        scopes.pop()
    return "/".join(scopes)


def _paths(model: Any, prefix: str = "") -> Iterator[str]:
    for layer in getattr(model, "layers", ()):
        yield prefix + layer.name
        yield from _paths(layer, f"{prefix}{layer.name}/")


def keras_layers(model: Any) -> Callable[[str], str]:
    """Maps a node's name to the innermost of the model's layers whose scope holds it."""
    paths = set(_paths(model))

    def layer_of(name: str) -> str:
        path = ""
        for scope in name.split("/")[1:-1]:
            inside = f"{path}/{scope}".removeprefix("/")
            found = paths & {inside} or paths & {re.sub(r"_\d+$", "", inside)}  # a layer's second call gets a suffix
            if not found:
                break
            [path] = found
        return path or layer_from_scope(name)

    return layer_of
