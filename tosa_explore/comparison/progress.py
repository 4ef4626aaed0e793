"""How a long run says how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[float], object]
"""Is given the share of the work that is done."""


def ignored(share: float) -> None:
    """For a run that nobody watches."""


@contextmanager
def progress_bar(shown: bool) -> Iterator[Progress]:
    """It appears after a second, and goes when the run ends."""
    from tqdm.auto import tqdm

    style = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, desc="Comparing", bar_format=style, delay=1, leave=False, disable=not shown) as bar:
        yield lambda share: bar.update(share - bar.n)
