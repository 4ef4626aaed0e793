"""The ways to colour the map. Each gives a node a style, and words that say the same."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...dialects import Trait, has
from ...display import count, number
from ...ir import Op, Value, dtypes
from .layers import MapLayer, Status, worst

_HEAT = ("end", "heat1", "heat2", "heat3", "heat4")
_ERROR_STEPS = (1e-6, 1e-5, 1e-4)
_COST_STEPS = (1 / 64, 1 / 16, 1 / 4)  # of the largest
_STATUS = {
    Status.BLOCKED: ("blocked", "✗"),
    Status.DIFFERS: ("blocked", "≠"),
    Status.WAITING: ("waiting", "…"),
    Status.UNCHECKED: ("waiting", "?"),
    Status.REPAIRED: ("repaired", "◆"),
    Status.CONVERTED: ("converted", "✓"),
    Status.AGREES: ("converted", "✓"),
    Status.LEGAL: ("converted", "✓"),
    Status.END: ("end", ""),
}


class Shade(NamedTuple):
    style: str
    words: str


@dataclass(frozen=True)
class Shading:
    nodes: list[Shade]
    key: list[Shade]


Node = Sequence[MapLayer]
"""One layer, or the layers of a block."""


def status_shade(status: Status) -> Shade:
    style, mark = _STATUS[status]
    return Shade(style, f"{mark} {status}".strip())


def _by_status(nodes: Sequence[Node]) -> Shading:
    statuses = [worst(layer.status for layer in node) for node in nodes]
    what = (node[0].caption if len(node) == 1 else count(len(node), "layer") for node in nodes)
    shades = [Shade(_STATUS[each][0], f"{_STATUS[each][1]} {kind}".strip()) for each, kind in zip(statuses, what)]
    return Shading(shades, [status_shade(each) for each in Status if each and each in statuses])


def _error_shade(node: Node) -> Shade:
    checks = [layer.check for layer in node if layer.check]
    if not checks:
        return Shade("end", node[0].end) if node[0].end else Shade("waiting", "not compared")
    error = max(check.error / (check.scale or 1) for check in checks)
    if not all(check.ok for check in checks):
        return Shade("blocked", f"≠ {number(error)}")
    return Shade(_HEAT[1 + bisect.bisect(_ERROR_STEPS, error)], number(error)) if error else Shade("end", "equal")


def _by_error(nodes: Sequence[Node]) -> Shading:
    labels = ("equal", *(f"<{step:.0e}".replace("e-0", "e-") for step in _ERROR_STEPS), "more")
    return Shading([*map(_error_shade, nodes)], [*map(Shade, _HEAT, labels), status_shade(Status.DIFFERS)])


def _bytes(values: Iterable[Value]) -> int:
    held = (value for value in set(values) if value.type.static and dtypes.is_numeric(value.dtype))
    return sum(value.size * dtypes.to_numpy(value.dtype).itemsize for value in held)


def _moved(ops: Iterable[Op]) -> int:
    copying = (op for op in ops if has(op, Trait.MOVES) and not has(op, Trait.KEEPS_LAYOUT | Trait.RESHAPES))
    return _bytes(value for op in copying for value in op.outputs)


def _weights(layer: MapLayer) -> int:
    return _bytes(value for op in layer.plain_ops for value in op.inputs if value.data is not None and value.size > 8)


def in_units(amount: float, unit: str) -> str:
    power = min((len(str(int(amount))) - 1) // 3, 4)
    scaled = amount / 1000**power
    return f"{scaled:.{1 if power and scaled < 10 else 0}f} {' kMGT'[power].strip()}{unit}".strip()


COSTS: dict[str, tuple[Callable[[MapLayer], int], str]] = {
    "multiply-adds": (lambda layer: layer.multiply_adds, ""),
    "weights": (_weights, "B"),
    "activations": (lambda layer: 0 if layer.end == "output" else _bytes(layer.results), "B"),
    "data moved": (lambda layer: max(_moved(layer.final_ops) - _moved(layer.plain_ops), 0), "B"),
}
"""How each is counted for a layer, and its unit. The data moved is only what legalizing added."""
COLOURS = ("status", "error", *COSTS)


def _by_cost(nodes: Sequence[Node], name: str) -> Shading:
    cost, unit = COSTS[name]
    amounts = [sum(map(cost, node)) for node in nodes]
    steps = [share * max(amounts, default=0) for share in _COST_STEPS]
    shades = [Shade(_HEAT[1 + bisect.bisect(steps, each) if each else 0], in_units(each, unit)) for each in amounts]
    labels = ("none", *(f"<{in_units(step, unit)}" for step in steps), "more")
    return Shading(shades, [*map(Shade, _HEAT, labels if any(amounts) else labels[:1])])


def shading(nodes: Sequence[Node], colour: str) -> Shading:
    if colour in COSTS:
        return _by_cost(nodes, colour)
    return _by_status(nodes) if colour == "status" else _by_error(nodes)
