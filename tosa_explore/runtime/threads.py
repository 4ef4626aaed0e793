"""Cutting work into cache-sized blocks, and sharing them among the CPU's cores. NumPy releases the interpreter lock."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
Block = tuple[slice, ...]


def blocks(shape: Sequence[int], most: int) -> Iterator[Block]:
    """Indices that cut an array into contiguous blocks of at most `most` elements, or of one."""
    split = next(index for index in range(len(shape)) if math.prod(shape[index + 1 :]) <= max(most, 1))
    count = -(-shape[split] // (max(most, 1) // math.prod(shape[split + 1 :])))
    step = -(-shape[split] // count)
    for lead in itertools.product(*map(range, shape[:split])):
        for start in range(0, shape[split], step):
            yield (*(slice(at, at + 1) for at in lead), slice(start, min(start + step, shape[split])))


def in_parallel(work: Callable[[Block], None], parts: Sequence[Block]) -> None:
    pending = iter(parts)

    def drain() -> None:
        with np.errstate(all="ignore"):  # each thread has its own setting
            for part in pending:
                work(part)

    helpers = min(CORES, len(parts)) - 1
    if helpers < 1:
        return drain()
    with ThreadPoolExecutor(helpers) as pool:
        futures = [pool.submit(drain) for _ in range(helpers)]
        try:
            drain()
        finally:
            list(pending)  # after an interrupt, leave the helpers nothing more to take
        for future in futures:
            future.result()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[Any]:
    """For work that is already spread over the cores."""
    return _libraries().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]
