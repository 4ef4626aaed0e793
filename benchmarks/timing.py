"""How the benchmarks time things."""

import timeit


def best(work, repeats):
    """The quickest of several runs, in seconds."""
    return min(timeit.repeat(work, number=1, repeat=repeats))
