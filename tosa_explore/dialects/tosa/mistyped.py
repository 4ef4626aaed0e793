"""Numbers in attributes that should have the type of the op's data, and were written with another."""


class Mistyped:
    dtype: str
    """The type with which it was written."""


class _MistypedInt(Mistyped, int):
    pass


class _MistypedFloat(Mistyped, float):
    pass


def mistyped(number: float, dtype: str) -> Mistyped:
    marked = _MistypedFloat(number) if isinstance(number, float) else _MistypedInt(number)
    marked.dtype = dtype
    return marked
