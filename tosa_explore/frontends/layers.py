"""Works out from a node's name which layer it belongs to."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .. import reference
from ..reference import internals

_HELPER_SCOPE = re.compile(
    r"(batchnorm|convolution|conv1d|conv\dd_transpose|depthwise|separable_conv2d|moments|Repeat|Tensordot|resize|meshgrid"
    r"|clip_by_value|Gelu|(Max|Avg)Pool\dd|truediv|floordiv|stack|concat|strided_slice|add|mul|sub|pow|transpose)(_\d+)?"
)


def layer_from_scope(name: str) -> str:
    """Drop the trailing parts of a node's name that TensorFlow, not the model's author, chose."""
    *scopes, last = name.split("/")
    if not scopes or not (_HELPER_SCOPE.fullmatch(last) or reference.op_def(re.sub(r"_\d+$", "", last))):
        return name
    if len(scopes) > 2 and _HELPER_SCOPE.fullmatch(scopes[-1]) and not scopes[-1].startswith(("add", "conv2d_")):
        scopes.pop()
    return "/".join(scopes)


def is_keras_2(layer: Any) -> bool:
    """Whether it is a model or a layer of tf_keras, the package in which Keras 2 lives on."""
    tf_keras = sys.modules.get("tf_keras")
    return tf_keras is not None and isinstance(layer, tf_keras.layers.Layer)


def _calls(model: Any) -> Iterator[Any]:
    functional = internals.as_functional(model)
    return iter(getattr(model, "layers", ())) if functional is None else internals.called_layers(functional)


def _scope_names(model: Any) -> list[tuple[str, Any]]:
    """Each layer, after the name of its scope. Keras 3 gives a second call a suffix, which another layer may have."""
    if is_keras_2(model):
        return [(layer.name, layer) for layer in getattr(model, "layers", ())]
    names = reference.tensorflow().Graph()
    return [(names.unique_name(layer.name), layer) for layer in _calls(model)]


def _scopes(model: Any, scope: str = "", path: str = "") -> Iterator[tuple[str, str]]:
    """The whole name scope of each call, with the layer's path."""
    for name, layer in _scope_names(model):
        inside = scope + name
        yield inside, path + layer.name
        if hasattr(layer, "layers"):
            yield from _scopes(layer, f"{inside}/", f"{path}{layer.name}/")


def keras_layers(model: Any) -> Callable[[str], str]:
    """Maps a node's name to the innermost of the model's layers whose scope holds it."""
    paths = dict(_scopes(model))

    def layer_of(name: str) -> str:
        parts = name.split("/")[1:-1]
        scopes = ("/".join(parts[:depth]) for depth in range(len(parts), 0, -1))
        return next((paths[scope] for scope in scopes if scope in paths), None) or layer_from_scope(name)

    return layer_of
