"""Checks the arguments of tx.pool and tx.conv, and normalises them once."""

import operator
from typing import Any

import numpy as np

from ..dialects.windows import Kind
from ..errors import InputError
from ..ir import Array
from .settings import Pads, Settings

MAX_SIZE = 1 << 16
MAX_EXTENT = 512
"""The largest kernel, stride, dilation or pad."""
CONV_KINDS: dict[str, Kind] = {"ordinary": "conv", "depthwise": "depthwise", "transposed": "transposed"}


def choice(name: str, value: Any, options: tuple[str, ...]) -> str:
    for option in options:
        if isinstance(value, str) and value.lower() == option.lower():
            return option
    raise InputError(f"`{name}` must be {' or '.join(map(repr, options))}, not {value!r}.")


def per_axis(name: str, value: Any, rank: int, least: int = 1, most: int = MAX_EXTENT) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, value if np.ndim(value) else [value] * rank))
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != rank or not least <= min(numbers) <= max(numbers) <= most:
        each = f", or one for each of the {rank} axes" if rank > 1 else ""
        raise InputError(f"`{name}` must be a whole number from {least} to {most}{each}, not {value!r}.")
    return numbers


def padding_of(padding: Any, rank: int) -> str | Pads:
    """ "SAME", "VALID", one number, one for each axis, a pair for each axis, or TOSA's flat list of pairs."""
    if isinstance(padding, str):
        return choice("padding", padding, ("SAME", "VALID"))
    items = list(padding) if isinstance(padding, list | tuple | np.ndarray) else [padding] * rank
    if len(items) == 2 * rank and not any(map(np.ndim, items)):
        items = list(zip(items[::2], items[1::2]))
    if len(items) != rank:
        raise InputError(
            f"`padding` needs a number or a (before, after) pair for each of {rank} axes, not {padding!r}."
        )
    pairs = [per_axis("padding", item, 2, least=0) for item in items]
    return tuple((before, after) for before, after in pairs)


def numbers(name: str, given: Any) -> Array:
    """A copy of the user's array. int8, f32 and f64 keep their type; f16 and bf16 become f32."""
    try:
        array = np.array(given)
    except ValueError:
        raise InputError(f"`{name}` must be rectangular: every row needs the same length.") from None
    if array.dtype.name in ("float16", "bfloat16"):
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf" or not array.size or not array.ndim:
        hint = " For a picture of a given size, pass size=." if name == "values" and not array.ndim else ""
        raise InputError(f"`{name}` must be an array of numbers with at least one cell.{hint}")
    return array


def settings(
    kind: Kind, values: Any, size: Any, kernel: Any, stride: Any, dilation: Any, padding: Any, **options: Any
) -> Settings:
    """Check the user's arguments, and fill in what follows from them."""
    channels, weight = options.get("channels"), options.get("weight")
    if (values is None) == (size is None):
        raise InputError("Give either `values` or a `size`, such as size=(12, 12).")
    if channels is not None:
        channels = options["channels"] = per_axis("channels", channels, 1, most=MAX_SIZE)[0]
    if values is not None:
        values = numbers("values", values)
        if channels and values.shape[-1] != channels:
            raise InputError(f"channels={channels}, but the last axis of `values` has {values.shape[-1]}.")
        size = values.shape[:-1] if channels else values.shape
    rank = np.size(size) if np.ndim(size) else np.size(1 if kernel is None else kernel)
    if not 1 <= rank <= 3:
        raise InputError(
            f"A window has 1 to 3 spatial axes, not {rank}. Drop the batch axis, and pass channels= if the last axis "
            "holds channels."
        )
    if weight is not None:
        weight = options["weight"] = numbers("weight", weight)
        if kernel is not None and per_axis("kernel", kernel, rank) != weight.shape[:rank]:
            raise InputError(f"kernel={kernel!r} contradicts the weight's shape, {weight.shape}.")
        kernel = (weight.shape + (1,) * rank)[:rank]
    kernel = per_axis("kernel", 3 if kernel is None else kernel, rank)
    result = Settings(
        kind,
        per_axis("size", size, rank, most=MAX_SIZE),
        kernel,
        kernel if stride is None else per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
        padding_of(padding, rank),
        values,
        **options,
    )
    if weight is not None and result.own_weight is None:
        layout = {"transposed": "outputs, channels", "depthwise": "channels, multiplier"}.get(kind, "channels, outputs")
        wanted = f"{rank} kernel axes" + (f" and then [{layout}], with {channels} channels" if channels else "")
        raise InputError(f"`weight` must have {wanted}; its shape is {weight.shape}.")
    if not -128 <= result.zero_point <= 127 or (result.zero_point and not result.int8):
        raise InputError("`zero_point` must be from -128 to 127, and goes with int8 values or int8=.")
    return result
