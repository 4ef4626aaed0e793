"""Gives both sides the same inputs."""

import itertools
from collections.abc import Iterator, Sequence

from ...errors import InputError
from ...ir import Array, Graph, Value, dtypes
from . import structure
from .forms import Form, forms_by_shape, holds_codes
from .tensors import Tensors
from .theirs import Theirs, plain_name

_MOST_WAYS = 6


def _forms(value: Value, theirs: Value, tensor: Array | None = None) -> list[Form]:
    """Its shape settles the layout. That leaves only the ways to hold codes."""
    if tensor is None and dtypes.is_float(theirs.dtype) and not dtypes.is_float(value.dtype):
        return []  # with no numbers to look at, nothing says that their floats stand for integers
    forms = list(forms_by_shape(value, theirs, None, tensor))
    return sorted((form for form in forms if form.order == forms[0].order), key=lambda form: bool(form.offset))


def _no_partner(source: Graph, theirs: Theirs, value: Value) -> InputError:
    if any(holds_codes(own, value.dtype) and own.size == value.size for own in source.inputs):
        return InputError(
            f"{theirs.name} takes {value.type}, and does not say which numbers those codes stand for. "
            "Give the quantized .tflite file as the source."
        )
    own = ", ".join(str(each.type) for each in source.inputs)
    return InputError(f"{theirs.name} takes {value.type}, which is none of the source's inputs: {own}.")


def ways_to_feed(source: Graph, theirs: Theirs) -> Iterator[tuple[Form, ...]]:
    """A form for each of their inputs: by name, or else by place, or else in any order that the types allow."""
    choices = []
    for place, value in enumerate(theirs.graph.inputs):
        named = [own for own in source.inputs if plain_name(own.name) == plain_name(value.name)]
        forms = [form for own in named for form in _forms(own, value)]
        forms = forms or [form for own in source.inputs for form in _forms(own, value)]
        if not forms:
            raise _no_partner(source, theirs, value)
        choices.append(sorted(forms, key=lambda form: (not form.shape_fits, source.inputs.index(form.source) != place)))
    ways = (way for way in itertools.product(*choices) if len({form.source for form in way}) == len(way))
    found = list(itertools.islice(ways, _MOST_WAYS)) if len(choices) <= len(source.inputs) else []
    if not found:
        raise InputError(f"{theirs.name} takes {len(choices)} inputs, and the source does not have one for each.")
    yield from found


def dumped_inputs(source: Graph, theirs: Theirs, given: Sequence[Array | None]) -> list[Array | None]:
    """A dump means nothing without the inputs that it was made from. It may hold them, under their names."""
    named = {plain_name(value.name): value for value in theirs.dumped}
    found: list[Array | None] = []
    for value, array in zip(source.inputs, given):
        dumped = named.get(plain_name(value.name))
        if array is None and dumped and (forms := _forms(value, dumped, theirs.dumped[dumped])):
            array = forms[0].decoded(theirs.dumped[dumped])
        if array is None:
            raise InputError(
                f"Dumped tensors can be compared only on the inputs that gave them. Give {value.name!r} in `inputs`, "
                "or under that name among the tensors."
            )
        found.append(array)
    return found


def as_they_read_it(form: Form, array: Array, tensors: Tensors) -> Form:
    """If they quantize a float input, its codes are where the first layer starts."""
    theirs = tensors.theirs
    for value in structure.tail(form.theirs, theirs.readers, theirs.graph.outputs, reshaping=True):
        if holds_codes(form.source, value.dtype) and value in tensors.arrays:
            form = next(forms_by_shape(form.source, value, array, tensors.arrays[value]), form)
    return form
