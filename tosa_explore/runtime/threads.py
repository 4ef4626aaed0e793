"""Cutting work into cache-sized blocks, and sharing them among the CPU's cores. NumPy releases the interpreter lock.

Nine tenths of ResNet50's time, and all of a large pool's, are spent in such blocks.
"""

import itertools
import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np

from ..geometry import Axis
from ..ir import Array

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
BLOCK = 1 << 18
"""Elements. Several passes over so many stay in the cache, and each takes far longer than Python takes to start it."""
_WORTH_A_THREAD = 1 << 20  # passes over one element
_CACHE_LINE = 64
_around = lru_cache(4096)(Axis.around)  # Python holds its lock for this, so the other threads would wait

Block = tuple[slice, ...]
Part = TypeVar("Part")
Found = TypeVar("Found")


def block_count(elements: int, work: int) -> int:
    """Into how many blocks to cut so many elements. `work` is what all of it costs, in passes over one element."""
    threads = min(max(work // _WORTH_A_THREAD, 1), CORES)
    return threads * max(-(-elements // (BLOCK * threads)), 1)


def blocks(shape: Sequence[int], count: int) -> list[Block]:
    """Cut an array into about so many contiguous blocks. Each has a start and a stop on every axis."""
    cuts = []
    for size in shape:
        pieces = max(min(size, count), 1)
        cuts.append([slice(size * at // pieces, size * (at + 1) // pieces) for at in range(pieces)])
        count = -(-count // pieces)
    return list(itertools.product(*cuts))


def part_read_by(block: Block, data: Array, axes: Sequence[Axis]) -> tuple[Array, list[Axis]]:
    """The part of a window op's data that one block of its result reads, and the axes on that part."""
    found = [_around(axis, part.start, part.stop - 1) for axis, part in zip(axes, block[1:])]
    return data[block[0], *(slice(low, low + axis.size) for low, axis in found)], [axis for _, axis in found]


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Each process has its own, because threads do not survive a fork."""
    return ThreadPoolExecutor(CORES - 1, "tosa_explore")


def in_parallel(work: Callable[[Part], Found], parts: Sequence[Part]) -> list[Found]:
    """Each thread takes the next part when it is free, so one that the machine holds up delays little."""
    pending, found = enumerate(parts), dict[int, Found]()

    def drain() -> None:
        with np.errstate(all="ignore"):  # each thread has its own setting
            for index, part in pending:
                found[index] = work(part)

    cores = CORES if threading.main_thread().is_alive() else 1  # Python ends the helpers with the main thread
    futures = [_helpers(os.getpid()).submit(drain) for _ in range(min(cores, len(parts)) - 1)]
    try:
        drain()
    finally:
        list(pending)  # after an error, leave the helpers nothing more to take
        for future in futures:
            if not future.cancel():
                future.result()
    return [found[index] for index in range(len(parts))]


def assembled(make: Callable[[Block], Array], cut: Sequence[Block], shape: Sequence[int], dtype: Any) -> Array:
    """An array that the cores make block by block."""
    if len(cut) == 1:
        return make(cut[0])
    # It starts on a cache line, which lets TensorFlow read it without a copy.
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    result: Array = np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
    in_parallel(lambda block: np.copyto(result[block], make(block)), cut)
    return result


def copy_into(target: Any, source: Any) -> None:
    """`source` has the shape of `target`. VoxelMorph spends up to a tenth of its time here, so the cores share it."""
    if isinstance(target, np.ndarray) and target.size > 2 * BLOCK:
        in_parallel(lambda block: np.copyto(target[block], source[block]), blocks(target.shape, 2 * CORES))
    else:
        target[...] = source


class _SerialBlas:
    """Keeps matrix products to the thread that asks for them. The library's own threads spin while they wait, which
    takes the cores from ours, and stalls on a busy machine. It may be entered again, and from several threads."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._libraries: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:
                from threadpoolctl import ThreadpoolController

                self._libraries = ThreadpoolController().select(user_api="blas")
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
                self._let_go()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()
                self._let_go()

    def _let_go(self) -> None:
        """Once a thread has set a limit, threadpoolctl 3.8 ignores all other threads until that one leaves a `with`."""
        with self._libraries.limit():
            pass


serial_blas = _SerialBlas()
