"""Watches a Keras model while it is traced, to learn which call of which layer makes each node."""

import bisect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any

from .. import reference
from ..reference import internals
from .naming import UniqueNames, layer_from_scope

_WATCHING = threading.RLock()
"""Keras has no hook for calls, so its classes are patched, for one trace at a time."""


def is_keras_2(layer: Any) -> bool:
    """Whether it is a model or a layer of tf_keras, the package in which Keras 2 lives on."""
    tf_keras = sys.modules.get("tf_keras")
    return tf_keras is not None and isinstance(layer, tf_keras.layers.Layer)


@dataclass(eq=False)
class KerasCall:
    layer: Any
    """A layer, a model, or one of `keras.ops`."""
    depth: int
    """How many name scopes its nodes have in common."""
    inner: list["KerasCall"] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    name: str = ""
    """Its path. That of the whole model is empty."""

    @property
    def is_model(self) -> bool:
        return hasattr(self.layer, "fit")

    @property
    def is_container(self) -> bool:
        """Whether its inner calls are the layers. Those inside Keras's own layers are not what the user wrote."""
        is_builtin = type(self.layer).__module__.startswith(("keras.", "tf_keras."))
        return self.is_model or (bool(self.inner) and not is_builtin)


class KerasCalls:
    """The calls in one trace. `named` has each by its path, such as `encoder/dense#2`."""

    def __init__(self) -> None:
        self.named: dict[str, KerasCall] = {}
        self._graph = reference.tensorflow().compat.v1.get_default_graph()
        self._outside = KerasCall(None, 0)
        self._open = [self._outside]
        self._first_ops, self._makers = [0], [self._outside]
        """Each stretch of the graph's ops: the place of its first, and the innermost call that was open."""
        self._owners: dict[KerasCall, KerasCall] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        classes = [module.layers.Layer for name in ("keras", "tf_keras") if (module := sys.modules.get(name))]
        if keras := sys.modules.get("keras"):
            classes.append(keras.Operation)
        with _WATCHING, ExitStack() as patches:
            for each in classes:
                patches.callback(setattr, each, "__call__", each.__call__)
                each.__call__ = self._watched(each.__call__)
            yield
        whole = self._outside.inner[-1]
        self._name(whole, UniqueNames(), "")
        self.named.setdefault(whole.layer.name, whole)

    def _begin_stretch(self) -> None:
        self._first_ops.append(self._graph.num_operations())
        self._makers.append(self._open[-1])

    def _watched(self, original: Callable[..., Any]) -> Callable[..., Any]:
        tf = reference.tensorflow()

        @wraps(original)
        def call(layer: Any, *arguments: Any, **options: Any) -> Any:
            is_elsewhere = tf.executing_eagerly() or tf.compat.v1.get_default_graph() is not self._graph
            if is_elsewhere or layer is self._open[-1].layer:  # a layer's __call__ goes on to its base class's
                return original(layer, *arguments, **options)
            scope = self._graph.get_name_scope()
            found = KerasCall(layer, len(scope.split("/")) + 1 if scope else 1)
            self._open.append(found)
            self._begin_stretch()
            try:
                returned = original(layer, *arguments, **options)
                if not found.is_container:
                    returned = _with_own_tensors(returned, (arguments, options))
            finally:
                self._open.pop()
                self._begin_stretch()
            found.results = [each for each in tf.nest.flatten(returned) if tf.is_symbolic_tensor(each)]
            if found.results or len(self._open) == 1:  # one that only built the layer has none
                self._open[-1].inner.append(found)
            return returned

        return call

    def _name(self, call: KerasCall, names: UniqueNames, path: str) -> None:
        is_whole_model = call in self._outside.inner and call.is_container
        if not is_whole_model:
            call.name = names.take(path + call.layer.name)
            self.named[call.name] = call
        self._own(call, call)
        for inner in call.inner if call.is_container else ():
            self._name(inner, names, call.name and f"{call.name}/")

    def _own(self, call: KerasCall, owner: KerasCall) -> None:
        self._owners[call] = owner
        for inner in () if owner.is_container else call.inner:
            self._own(inner, owner)

    @cached_property
    def _places(self) -> dict[str, int]:
        """Of the graph's nodes, in the order in which they were made."""
        return {operation.name: place for place, operation in enumerate(self._graph.get_operations())}

    def layer_of(self, caller: str, node: str) -> str:
        """The layer of a node, or its scope if no layer made it. `caller` is the node of this graph that holds it."""
        call = self._owners.get(self._makers[bisect.bisect(self._first_ops, self._places[caller]) - 1])
        if call is None:
            return layer_from_scope(node)
        if not call.is_container:
            return call.name
        inside = node.split("/")[call.depth :] or [node]
        scope = inside[0] if node == caller else layer_from_scope("/".join(inside))
        name = f"{call.name}/{scope}" if call.name else scope
        return f"{name}#op" if name in self.named else name


def _with_own_tensors(returned: Any, given: Any) -> Any:
    """A layer that hands back its input, as Dropout does, gets a copy, so that it has an op."""
    tf = reference.tensorflow()
    inputs = {id(each) for each in tf.nest.flatten(given) if tf.is_symbolic_tensor(each)}
    if inputs.isdisjoint(map(id, tf.nest.flatten(returned))):
        return returned
    return tf.nest.map_structure(
        lambda each: internals.with_mask_of(tf.identity(each), each) if id(each) in inputs else each, returned
    )
