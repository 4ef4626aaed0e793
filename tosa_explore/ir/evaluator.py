"""The one walk over a graph. Running, folding, probing and both sides of a comparison differ only in their runner."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from .graph import Graph, Op, Value


class _Node(Protocol):
    """An op, or several ops that run as one."""

    @property
    def inputs(self) -> tuple[Value, ...]: ...

    @property
    def outputs(self) -> tuple[Value, ...]: ...


Node = TypeVar("Node", bound=_Node)
Runner = Callable[[Node, list[Any]], Sequence[Any]]
"""Gives a node's results from its operands. What stands for a tensor is the runner's choice."""


def last_uses(nodes: Sequence[Node], kept: Iterable[Value] = ()) -> dict[Node, list[Value]]:
    """For each node, the values that nothing needs once it has run."""
    last = {value: node for node in nodes for value in (*node.inputs, *node.outputs) if value.data is None}
    for value in kept:
        last.pop(value, None)
    dying: dict[Node, list[Value]] = {node: [] for node in nodes}
    for value, node in last.items():
        dying[node].append(value)
    return dying


def evaluate(
    nodes: Sequence[Node], live: dict[Value, Any], run: Runner[Node], kept: Iterable[Value] = ()
) -> Iterator[Node]:
    """Run the nodes in order, and yield each one while its operands and its results are in `live`.

    `live` starts with the inputs. A constant that it lacks is passed as its own data. Each value that is not `kept` is
    freed after its last use.
    """
    for node, dying in last_uses(nodes, kept).items():
        live.update(zip(node.outputs, run(node, [live.get(value, value.data) for value in node.inputs])))
        yield node
        for value in dying:
            live.pop(value, None)


def outputs_of(graph: Graph, arguments: Sequence[Any], run: Runner[Op]) -> list[Any]:
    """Run the ops that the graph's outputs need, and return those outputs."""
    live = dict(zip(graph.inputs, arguments))
    for _ in evaluate(graph.needed_for(graph.outputs), live, run, graph.outputs):
        pass
    return [live.get(value, value.data) for value in graph.outputs]
