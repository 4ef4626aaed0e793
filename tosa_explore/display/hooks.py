"""How an object opens its widget or its still. The views lie in a later layer, so they register here, by class.

`views/registered.py` does that when the package is imported.
"""

from functools import singledispatch
from typing import Any


@singledispatch
def widget_of(subject: object, *options: Any) -> Any:
    raise TypeError(f"A {type(subject).__name__} has no widget.")


@singledispatch
def still_of(subject: object, *options: Any) -> Any:
    raise TypeError(f"A {type(subject).__name__} has no still.")


@singledispatch
def reach_of(subject: object, *options: Any) -> Any:
    raise TypeError(f"A {type(subject).__name__} has no layers.")


@singledispatch
def divisibility_of(subject: object) -> Any:
    raise TypeError(f"A {type(subject).__name__} has no layers.")
