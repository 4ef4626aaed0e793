"""How a kernel is declared. It takes the array library, the op and its operands, so one serves NumPy and CuPy.

It returns its result, or a tuple if the op has several.
"""

from collections.abc import Callable
from typing import Any

from ...ir import Op
from ..conditions import can_break, check_operands
from ..elements import narrow, widen

Kernel = Callable[..., Any]
KERNELS: dict[str, Callable[..., list[Any]]] = {}
"""By the op's kind. Each of these returns a list of results."""
_FUSABLE: set[str] = set()
_REPLAYABLE: set[str] = set()


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def stored(kinds: str, replayable: bool = False) -> Callable[[Kernel], Kernel]:
    """Register a kernel that takes and gives tensors as they are stored.

    A `replayable` one only launches work on a GPU. It uploads nothing, calls no other library, and reads nothing back
    except through `is_fault`.
    """
    if replayable:
        _REPLAYABLE.update(kinds.split())

    def register(kernel: Kernel) -> Kernel:
        def checked(xp: Any, op: Op, *tensors: Any) -> list[Any]:
            check_operands(xp, op, tensors)
            return _listed(kernel(xp, op, *tensors))

        KERNELS.update(dict.fromkeys(kinds.split(), checked))
        return kernel

    return register


def arithmetic(kinds: str, replayable: bool = False) -> Callable[[Kernel], Kernel]:
    """Register a kernel that sees narrow floats as f32. Each result is rounded once, to its own type."""

    def register(kernel: Kernel) -> Kernel:
        def rounded(xp: Any, op: Op, *tensors: Any) -> tuple[Any, ...]:
            wide = (widen(xp, tensor, value.dtype) for tensor, value in zip(tensors, op.inputs))
            results = _listed(kernel(xp, op, *wide))
            return tuple(narrow(xp, each, value.dtype) for each, value in zip(results, op.outputs, strict=True))

        stored(kinds, replayable)(rounded)
        return kernel

    return register


def fusable(kinds: str) -> Callable[[Kernel], Kernel]:
    """Register an arithmetic kernel that is elementwise, and calls only what `symbols` can write down."""
    _FUSABLE.update(kinds.split())
    return arithmetic(kinds, replayable=True)


def _is_rounded_on_host(op: Op) -> bool:
    return any(value.dtype.startswith("f8") for value in (*op.inputs, *op.outputs))


def is_fusable(op: Op) -> bool:
    return op.kind in _FUSABLE and not _is_rounded_on_host(op) and not can_break(op)


def is_replayable(op: Op) -> bool:
    return op.kind in _REPLAYABLE and not _is_rounded_on_host(op)


def ignores_nan(op: Op) -> bool:
    return op.attrs.get("nan_mode") == "IGNORE"
