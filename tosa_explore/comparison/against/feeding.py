"""Gives both sides the same inputs."""

import itertools
from collections.abc import Iterator, Sequence

from ...errors import InputError
from ...ir import Array, Graph, Value, dtypes
from . import structure
from .forms import Form, forms_by_shape, holds_codes
from .tensors import Tensors, have_the_same_numbers
from .theirs import Theirs, plain_name

MOST_WAYS = 6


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
    text = f"{theirs.name} takes {value.type}, which is none of the source's inputs: {own}."
    return InputError(f"{text} If the source leaves a size open, set it with `shapes` or --shape.")


def _without_repeats(choices: Sequence[Sequence[Form]], taken: tuple[Form, ...] = ()) -> Iterator[tuple[Form, ...]]:
    """Each way to take one form from every list, with no input of the source's twice."""
    if len(taken) == len(choices):
        yield taken
        return
    for form in choices[len(taken)]:
        if all(form.source is not each.source for each in taken):
            yield from _without_repeats(choices, (*taken, form))


def ways_to_feed(source: Graph, theirs: Theirs) -> list[tuple[Form, ...]]:
    """A form for each of their inputs: by name, or else by place, or else in the first orders that the types allow."""
    choices = []
    for place, value in enumerate(theirs.graph.inputs):
        named = [own for own in source.inputs if plain_name(own.name) == plain_name(value.name)]
        forms = [form for own in named for form in _forms(own, value)]
        forms = forms or [form for own in source.inputs for form in _forms(own, value)]
        if not forms:
            raise _no_partner(source, theirs, value)
        choices.append(sorted(forms, key=lambda form: (not form.shape_fits, source.inputs.index(form.source) != place)))
    partners = [{form.source for form in forms} for forms in choices]
    are_enough = all(sum(other <= each for other in partners) <= len(each) for each in partners)
    ways = list(itertools.islice(_without_repeats(choices), MOST_WAYS)) if are_enough else []
    if not ways:
        raise InputError(f"{theirs.name} takes {len(choices)} inputs, and the source does not have one for each.")
    return ways


def _dumped_input(value: Value, theirs: Theirs, given: Array | None) -> Array:
    dumped = next((each for each in theirs.dumped if plain_name(each.name) == plain_name(value.name)), None)
    forms = _forms(value, dumped, theirs.dumped[dumped]) if dumped else []
    found = forms[0].decoded(theirs.dumped[forms[0].theirs]) if forms else None
    if given is not None:
        if found is not None and given.size == found.size and not have_the_same_numbers(given, found):
            raise InputError(
                f"The dump holds other numbers for the input {value.name!r} than `inputs` does. Leave one of them out."
            )
        return given
    if found is not None:
        return found
    if dumped:
        raise InputError(
            f"The dump's {dumped.name!r} is {dumped.type}, which cannot be read as the source's {value.type}. "
            "Give that input in `inputs`."
        )
    raise InputError(
        f"Dumped tensors can be compared only on the inputs that gave them. Give {value.name!r} in `inputs`, "
        "or under that name among the tensors."
    )


def dumped_inputs(source: Graph, theirs: Theirs, given: Sequence[Array | None]) -> list[Array]:
    """A dump means nothing without the inputs that it was made from. It may hold them, under their names."""
    return [_dumped_input(value, theirs, array) for value, array in zip(source.inputs, given)]


def as_they_read_it(form: Form, array: Array, tensors: Tensors) -> Form:
    """If they quantize a float input, its codes are where the first layer starts."""
    theirs = tensors.theirs
    for value in structure.tail(form.theirs, theirs.readers, theirs.graph.outputs, reshaping=True):
        if holds_codes(form.source, value.dtype) and value in tensors.arrays:
            form = next(forms_by_shape(form.source, value, array, tensors.arrays[value]), form)
    return form
