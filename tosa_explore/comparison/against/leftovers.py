"""The tensors in a dump that were matched with nothing, and that should not be passed over."""

from collections.abc import Iterable, Sequence

from ...ir import Op, Value
from .ledger import Ledger
from .tensors import have_the_same_numbers
from .theirs import plain_name


def _unknown(ledger: Ledger, tensors: Iterable[Value]) -> list[Value]:
    """Those that are not matched, and are no input, weight, or copy of a tensor that is."""
    source, dumped = ledger.source, ledger.theirs.dumped
    known = [ledger.array(value) for value in source.inputs]
    known += (value.data for op in source.ops for value in op.inputs if value.data is not None)
    known += (array for value, array in dumped.items() if value in ledger.claimed)
    free = (each for each in tensors if each not in ledger.claimed)
    return [each for each in free if not any(have_the_same_numbers(dumped[each], other) for other in known)]


def namesakes(ledger: Ledger, ops: Iterable[Op]) -> list[Value]:
    """Those that are named after one of these ops."""
    names = {name for op in ops for value in op.outputs for name in ledger.names_of(value)}
    return _unknown(ledger, (each for each in ledger.theirs.dumped if plain_name(each.name) in names))


def strays(ledger: Ledger, ops: Sequence[Op]) -> list[Value]:
    """Those that could be the results of these ops, by their names or by their sizes."""
    sizes = {value.size for op in ops for value in op.outputs}
    as_large = _unknown(ledger, (each for each in ledger.theirs.dumped if each.size in sizes))
    return list(dict.fromkeys([*namesakes(ledger, ops), *as_large]))
