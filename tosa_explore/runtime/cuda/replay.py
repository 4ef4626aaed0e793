"""Records the launches of a run as a CUDA graph, so that a later run takes one call in place of one for each kernel."""

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import reduce
from typing import Any

Run = Callable[[Sequence[Any]], Any]
_FAULTS: ContextVar[list[Any] | None] = ContextVar("faults", default=None)
"""While a run is recorded, the booleans on the GPU that its kernels have asked about."""


def is_fault(found: Any) -> bool:
    """Reads a boolean that says whether a kernel's operands are illegal. A replay reads it only at its end."""
    if (faults := _FAULTS.get()) is None:
        return bool(found)
    faults.append(found)
    return False


def lasting_pool(cupy: Any) -> Any:
    """A pool that gives no memory back while it lives.

    When memory is short, a plain one frees its idle blocks, although recorded kernels still point at them.
    """
    blocks = []

    def allocate(size: int) -> Any:
        blocks.append(cupy.cuda.Memory(size))
        return cupy.cuda.MemoryPointer(blocks[-1], 0)

    return cupy.cuda.MemoryPool(allocate)


class Replay:
    """The graph holds the address of every tensor, so they all lie in a pool of memory that nothing else uses."""

    def __init__(self, cupy: Any, run: Run, like: Sequence[Any]) -> None:
        """`run` takes tensors like these, and must neither wait for the GPU nor copy from the host."""
        self._pool, self._lock = lasting_pool(cupy), threading.Lock()
        with cupy.cuda.using_allocator(self._pool.malloc), cupy.cuda.Stream(non_blocking=True) as stream:
            self._inputs = [cupy.empty(each.shape, each.dtype) for each in like]
            stream.begin_capture()
            try:
                copy_context().run(self._record, run)
            finally:
                self._graph = stream.end_capture()

    def _record(self, run: Run) -> None:
        faults: list[Any] = []
        _FAULTS.set(faults)
        self._results = run(self._inputs)
        self._has_fault = reduce(operator.or_, faults) if faults else False

    @contextmanager
    def results(self, arrays: Sequence[Any]) -> Iterator[Any]:
        """What `run` gives for these arrays on the host, or None after a fault. The next replay overwrites it."""
        with self._lock:
            for tensor, array in zip(self._inputs, arrays):
                tensor.set(array)
            self._graph.launch()
            yield None if self._has_fault else self._results
