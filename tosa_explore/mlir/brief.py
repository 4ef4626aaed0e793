"""A short spelling of ops for people: small constants inline, large ones by type, attributes without their types."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

from ..dialects.spirv import is_spirv_window
from ..ir import Graph, Op, Value, dtypes, unbroadcast
from .spirv_writer import spirv_line


class Names(dict[Value, str]):
    """Numbers values in order of first sight, so that a value keeps its name from one step to the next.

    One that was read from text keeps its name there.
    """

    def __init__(self, graph: Graph, later: Iterable[Op] = ()) -> None:
        super().__init__((value, f"%{value.name or f'arg{index}'}") for index, value in enumerate(graph.inputs))
        written = {f"%{op.output.name}": op.output for op in graph.ops if _has_own_name(op)}
        self.update((value, name) for name, value in written.items())
        numbered = (int(name[1:]) for name in written if re.fullmatch(r"%[0-9]{1,9}", name))
        self._numbers = itertools.count(max(numbered, default=-1) + 1)
        for op in (*graph.ops, *later):
            for value in op.outputs:
                self[value]  # which numbers it

    def __missing__(self, value: Value) -> str:
        return self.setdefault(value, f"%{next(self._numbers)}")


def _has_own_name(op: Op) -> bool:
    return bool(op.from_text and len(op.outputs) == 1 and op.output.name and not op.location)


def _literal(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_literal, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def operand_text(value: Value, names: Names) -> str:
    if value.data is None:
        return names[value]
    stored = unbroadcast(value.data)
    if stored.size > 8:
        return f"const<{value.type}>"
    stored = stored.astype(float) if dtypes.is_float(value.dtype) else stored
    if stored.size == 1 and value.dtype != "index":
        return _literal(stored.item()) + (f"<{value.type}>" if value.size > 1 else "")
    return _literal(stored.tolist()) if stored.size == value.size else f"const<{value.type}>"


def brief(op: Op, names: Names) -> str:
    if is_spirv_window(op) and len(op.outputs) == 1:
        return spirv_line(op, names)
    results = ", ".join(names[value] for value in op.outputs)
    operands = ", ".join(operand_text(value, names) for value in op.inputs)
    attrs = ", ".join(f"{key} = {_literal(value)}" for key, value in sorted(op.attrs.items()) if value != ())
    taken = f"{op.inputs[0].type} -> " if op.inputs else ""
    given = ", ".join(str(value.type) for value in op.outputs) or "()"
    return f"{results and results + ' = '}{op.name}({operands}){attrs and f' {{{attrs}}}'} : {taken}{given}"
