"""How the benchmarks time things."""

import timeit


def best(work, repeats):
    """The quickest of several runs, in seconds."""
    return min(timeit.repeat(work, number=1, repeat=repeats))


def report(work, ours, peer, theirs):
    print(f"{work}: {1000 * ours:.0f} ms; {peer} {1000 * theirs:.0f} ms; {theirs / ours:.2f}x its speed", flush=True)
