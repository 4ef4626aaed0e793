"""The cells that an output reads, layer by layer back to the input. That is its receptive field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..dialects import is_channels_first, is_window
from ..errors import InputError
from ..frontends.layers import first_results, results_by_name
from ..frontends.model import suggestion
from ..ir import Array, Graph, Op, Value
from ..legalizer import Result
from .reading import read_by

_ONLY_UNCONVERTED = ("no-rule", "declined", "profile", "type")


@dataclass(frozen=True, eq=False)
class CellsRead:
    """The cells of one layer's result, or of an input, that are read."""

    name: str
    mask: Array
    """Over its spatial axes."""
    padding: float = 0
    """For a layer, the share of padding in what it reads to give those cells."""
    is_input: bool = False
    bounded_by: str = ""
    """For an input, an op on the way that was taken to read all of its operand. Fewer cells may then be read."""

    @property
    def bounds(self) -> list[range]:
        """On each axis, from the first cell that is read to the last."""
        return [range(at.min(), at.max() + 1) if at.size else range(0) for at in np.nonzero(self.mask)]

    @property
    def holes(self) -> int:
        return int(np.prod([len(each) for each in self.bounds]) - self.mask.sum())


def spatial_shape(value: Value, channels_first: bool) -> tuple[int, ...]:
    """Empty for a tensor that has none."""
    if not value.type.static or not 3 <= value.rank <= 5:
        return ()
    return value.shape[2:] if channels_first else value.shape[1:-1]


def layer_results(graph: Graph) -> dict[str, Value]:
    """The last result of each layer."""
    return {op.layer: op.output for op in graph.ops if op.outputs}


def faulty_op(result: Result, ops: Sequence[Op]) -> Op | None:
    """The first whose shapes are unknown, or that is malformed. An op that merely has no TOSA form is neither."""
    malformed = {each.op.identity for each in result.blockers if each.op and each.code not in _ONLY_UNCONVERTED}
    return next(
        (
            op
            for op in ops
            if op.identity in malformed
            or not all(each.type.static and not each.too_large for each in (*op.inputs, *op.outputs))
        ),
        None,
    )


def stages(graph: Graph, wanted: Mapping[Value, Array]) -> list[CellsRead]:
    """From the last layer to the inputs. `graph` has no op on constants alone."""
    masks, first = dict(wanted), is_channels_first(graph.ops)
    results = results_by_name(graph)
    found: dict[str, Array] = {}
    padding: dict[str, float] = {}
    bounded_by = ""

    def keep(name: str, value: Value) -> None:
        if spatial_shape(value, first):
            found[name] = masks[value].any((0, 1 if first else -1))

    for op in reversed(graph.needed_for(wanted)):
        if masks.keys().isdisjoint(op.outputs):
            continue
        for value in op.outputs:
            if value in masks and value in results.get(op.layer, ()) and op.layer not in found:
                keep(op.layer, value)
        read = read_by(op, masks)
        if read.is_bound:
            bounded_by = f"{op.name} in {op.location}" if op.location else op.name
        padding[op.layer] = 1 - (1 - padding.get(op.layer, 0)) * (1 - read.padding)
        for value in op.outputs:
            masks.pop(value, None)
        masks |= {value: masks[value] | mask if value in masks else mask for value, mask in read.masks.items()}
    layers = [CellsRead(name, mask, padding.get(name, 0)) for name, mask in found.items()]
    found = {}
    weights = {op.inputs[1] for op in graph.ops if is_window(op) and len(op.inputs) > 1}
    for value in graph.inputs:
        if value in masks and value not in weights:
            keep(value.name, value)
    return layers + [CellsRead(name, mask, is_input=True, bounded_by=bounded_by) for name, mask in found.items()]


def reach(result: Result, layer: str, at: Sequence[int] | int | None) -> list[CellsRead]:
    """`at` is a place in the layer's result, or else its middle. All of its channels count."""
    graph = result.folded_source
    results, first = first_results(graph), is_channels_first(graph.ops)
    if layer not in results:
        raise InputError(f"There is no layer named {layer!r}.{suggestion(str(layer), results)}")
    value = results[layer]
    if op := faulty_op(result, graph.needed_for([value])):
        raise InputError(f"The shapes at {op.location or op.name} are unknown or wrong. See the result's findings.")
    if not (shape := spatial_shape(value, first)):
        raise InputError(f"{layer} gives {value.type}, which has no spatial axes of known size.")
    place = [size // 2 for size in shape] if at is None else np.ravel(np.array(at, object)).tolist()
    if len(place) != len(shape) or not all(
        isinstance(i, int | np.integer) and -n <= i < n for i, n in zip(place, shape)
    ):
        raise InputError(f"{layer} has no output at {at!r}. Its spatial shape is {list(shape)}.")
    mask = np.zeros(value.shape, bool)
    (mask[0] if first else np.moveaxis(mask[0], -1, 0))[:, *place] = True
    found = stages(graph, {value: mask})
    if not found[-1].is_input:
        raise InputError(f"{layer} reads no input that has spatial axes.")
    return found
