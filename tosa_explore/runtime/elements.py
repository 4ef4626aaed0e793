"""How elements are stored on a device, and how they are widened for arithmetic and rounded back."""

from typing import Any

import numpy as np

from ..ir import Op, dtypes

AS_BITS = {"bf16": np.uint16, "f8E4M3FN": np.uint8, "f8E5M2": np.uint8}
"""Types that neither array library has are held as their bit patterns."""


def storage(dtype: str) -> Any:
    return AS_BITS.get(dtype) or dtypes.to_numpy(dtype)


def bits(dtype: str) -> int:
    """The width of an integer type. An i4 counts as the i8 that holds it."""
    return 8 * dtypes.PACKED_BYTES.get(dtype, dtypes.to_numpy(dtype).itemsize)


def as_stored(array: Any, dtype: str) -> Any:
    return array.view(AS_BITS[dtype]) if dtype in AS_BITS else array


def _fp8_values(dtype: str) -> Any:
    return np.arange(256, dtype=np.uint8).view(dtypes.to_numpy(dtype)).astype(np.float32)


def widen(xp: Any, tensor: Any, dtype: str) -> Any:
    """Floats narrower than f32 become f32, exactly. Other types stay as they are."""
    if dtype == "bf16":
        return xp.asarray(tensor.astype(np.uint32) << np.uint32(16)).view(np.float32)
    if dtype in AS_BITS:
        return xp.asarray(_fp8_values(dtype))[tensor]
    return tensor.astype(np.float32) if dtype == "f16" else tensor


def narrow(xp: Any, tensor: Any, dtype: str) -> Any:
    """Round to the nearest value of the type, ties to even. Integers wrap."""
    tensor = xp.asarray(tensor)
    if dtype == "bf16":
        tensor = tensor.astype(np.float32, copy=False)
        bits = tensor.view(np.uint32)
        rounded = (bits + np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1))) >> np.uint32(16)
        return xp.where(xp.isnan(tensor), np.uint32(0x7FC0), rounded).astype(np.uint16)
    if dtype in AS_BITS:
        on_host = tensor if xp is np else xp.asnumpy(tensor)
        return xp.asarray(on_host.astype(dtypes.to_numpy(dtype)).view(np.uint8))
    return tensor.astype(storage(dtype), copy=False)


def numbers(op: Op, index: int) -> list[Any]:
    """A constant operand, read on the host. The verifier has made sure that it is one."""
    data = op.inputs[index].data
    assert data is not None
    return list(data.ravel().tolist())


def scale32(value: Any, multiplier: Any, shift: Any, twice: bool = False, xp: Any = np) -> Any:
    """TOSA's fixed-point multiplication on 64-bit integers: the product, shifted right with halves rounded up.

    `twice` gives what rounding at bit 31, and then again with halves away from zero, would.
    """
    half = np.int64(1) << (shift - 1)
    scaled = value * multiplier
    if twice:
        first_half = xp.where(shift > 31, np.int64(1 << 30), np.int64(0))
        half = half + first_half
        scaled -= (value >> 63) & (2 * first_half)  # the shift gives all ones where the value is negative
    scaled += half
    scaled >>= shift
    return scaled
