"""Records the launches of a run as a CUDA graph, so that a later run takes one call in place of one for each kernel."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

Run = Callable[[Sequence[Any]], Any]


class Replay:
    """The graph holds the address of every tensor, so they all lie in a pool of memory that nothing else uses."""

    def __init__(self, cupy: Any, run: Run, like: Sequence[Any]) -> None:
        """`run` takes tensors like these, and must neither wait for the GPU nor copy from the host."""
        self._pool, self._lock = cupy.cuda.MemoryPool(), threading.Lock()
        with cupy.cuda.using_allocator(self._pool.malloc), cupy.cuda.Stream(non_blocking=True) as stream:
            self._inputs = [cupy.empty(each.shape, each.dtype) for each in like]
            stream.begin_capture()
            try:
                self._results = run(self._inputs)
            finally:
                self._graph = stream.end_capture()

    @contextmanager
    def results(self, arrays: Sequence[Any]) -> Iterator[Any]:
        """What `run` gives for these arrays on the host. The next replay overwrites it."""
        with self._lock:
            for tensor, array in zip(self._inputs, arrays):
                tensor.set(array)
            self._graph.launch()
            yield self._results
