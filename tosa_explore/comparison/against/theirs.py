"""What the other tool made: a TOSA graph, or only the tensors that it gave."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ...dialects import as_current
from ...errors import InputError
from ...frontends import Model, load, read, with_shapes
from ...frontends.dumps import Dump, read_dump
from ...ir import Array, Dims, Graph, Op, Type, Value, dtypes, in_order
from ...legalizer import Result
from ...runtime.folding import folded
from .structure import Readers, is_main, read_from_outside, readers_of, tail


def plain_name(name: str) -> str:
    """As it would be after any tool had made a file's name of it, and without the prefix that LiteRT gives inputs."""
    return re.sub(r"[\W_]+", "_", name.removesuffix(":0").lower()).strip("_").removeprefix("serving_default_")


@dataclass(frozen=True, eq=False)
class Theirs:
    name: str
    graph: Graph
    """For a dump it has no ops, and only the outputs that are known to be outputs."""
    dumped: Mapping[Value, Array] = field(default_factory=dict, repr=False)
    model: Model | None = field(default=None, repr=False)
    path: Path | None = None

    @classmethod
    def of_model(cls, model: Model) -> "Theirs":
        graph = model.graph
        if faults := [each for each in model.diagnostics if each.blocks and each.code != "old-spelling"]:
            raise InputError(f"{model.name} cannot be run. {faults[0]}")
        if not any(op.dialect == "tosa" for op in graph.ops) and (graph.ops or not graph.outputs):
            raise InputError(f"`against` takes TOSA or dumped tensors, and {model.name} has no TOSA op.")
        current = replace(graph, ops=tuple(each for op in graph.ops for each in as_current(op)))
        return cls(model.name if model.path else "The other TOSA", folded(current), model=model, path=model.path)

    @classmethod
    def of_dump(cls, dump: Dump) -> "Theirs":
        dumped = {
            Value(Type(array.shape, dtypes.from_name(array.dtype.name)), name): array
            for name, array in dump.arrays.items()
        }
        outputs = tuple(dumped) if dump.only_outputs else ()
        graph = Graph((), (), outputs, tuple(value.name for value in outputs))
        return cls(dump.path.name if dump.path else "The dump", graph, dumped, path=dump.path)

    @cached_property
    def values(self) -> list[Value]:
        """In the order in which they are computed."""
        made = (value for op in self.graph.ops for value in op.outputs)
        return list(dict.fromkeys((*self.dumped, *self.graph.inputs, *made, *self.graph.outputs)))

    @cached_property
    def places(self) -> dict[Value, int]:
        return {value: place for place, value in enumerate(self.values)}

    @cached_property
    def producers(self) -> dict[Value, Op]:
        return self.graph.producers()

    @cached_property
    def readers(self) -> Readers:
        return readers_of(self.graph.ops)

    def name_of(self, value: Value) -> str:
        op = self.producers.get(value)
        return op.location if op else value.name

    def may_follow(self, later: Value, earlier: Value) -> bool:
        """A dump can be in any order."""
        return not self.model or self.places[later] >= self.places[earlier]

    def ops_between(self, starts: Collection[Value], end: Value) -> tuple[Op, ...]:
        def producer(value: Value) -> Op | None:
            return None if value in starts else self.producers.get(value)

        return in_order(filter(None, [producer(end)]), producer)

    def first_layer_ends(self, starts: Collection[Value], among: Iterable[Value]) -> list[Value]:
        """Where each layer ends that reads just these tensors, in each of the types that its result goes through."""
        ends: list[Value] = []
        for first in among:
            ops = self.ops_between(starts, first)
            if ops and [*filter(is_main, ops)] == [ops[-1]] and set(read_from_outside(ops)) == set(starts):
                results = (first, *tail(first, self.readers, self.graph.outputs, reshaping=True))
                ends += {value.dtype: value for value in results}.values()
        return ends


def _filled_in(theirs: Type, own: Type) -> Dims | None:
    """The source's shape if their input can have it, and else theirs with the source's batch."""
    if theirs.admits(own.dims):
        return own.dims
    if theirs.dims and own.dims and theirs.dims[0] is None:
        return own.dims[0], *theirs.dims[1:]
    return None


def read_theirs(other: Any, source: Graph) -> Theirs:
    """A size that their TOSA leaves open is that of the source's input in the same place."""
    if isinstance(other, Theirs):
        return other
    if isinstance(other, Result):
        other = other.to_mlir()
    if dump := read_dump(other):
        return Theirs.of_dump(dump)
    model = read(other)
    own = zip_longest(model.graph.inputs, source.inputs[: len(model.graph.inputs)])
    shapes = [_filled_in(value.type, each.type) if each else None for value, each in own]
    return Theirs.of_model(load(with_shapes(model, shapes)))
