"""Where tensors live: NumPy on the CPU, or CuPy on an NVIDIA GPU."""

from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..errors import DeviceError, InputError
from ..ir import Array, Value, dtypes
from .elements import AS_BITS


@dataclass(frozen=True)
class Device:
    name: str
    """"cpu" or "cuda"."""
    xp: Any
    """The array library."""
    model: str = ""
    weights: WeakKeyDictionary[Value, Any] = field(default_factory=WeakKeyDictionary, repr=False, compare=False)
    """The constants that are on a GPU. Each stays as long as its graph does, so a second run copies none."""

    def __str__(self) -> str:
        return f"{self.name} ({self.model})" if self.model else self.name

    def upload(self, array: Array, dtype: str) -> Any:
        return self.xp.asarray(array.view(AS_BITS[dtype]) if dtype in AS_BITS else array)

    def constant(self, value: Value) -> Any:
        assert value.data is not None
        if self.xp is np:
            return self.upload(value.data, value.dtype)
        if value not in self.weights:
            self.weights[value] = self.upload(np.asarray(value.data, order="C"), value.dtype)
        return self.weights[value]

    def download(self, tensor: Any, dtype: str) -> Array:
        array = np.asarray(tensor if self.xp is np else self.xp.asnumpy(tensor))
        return array.view(dtypes.to_numpy(dtype)) if dtype in AS_BITS else array

    def wait(self) -> None:
        """Return once all queued work is done, so that it can be timed."""
        if self.xp is not np:
            self.xp.cuda.get_current_stream().synchronize()


CPU = Device("cpu", np)


@cache
def _numbered(cupy: Any, number: int) -> Device:
    cupy.arange(2).sum().item()  # needs the driver and the compiler, as every kernel does
    return Device("cuda", cupy, cupy.cuda.runtime.getDeviceProperties(number)["name"].decode())


def _gpu() -> Device:
    if not find_spec("cupy"):
        raise DeviceError(
            'device="cuda" needs CuPy, which is not installed. On a machine with an NVIDIA GPU, install this '
            'project\'s "gpu" extra; otherwise use device="cpu".'
        )
    try:
        import cupy  # this alone fails in a conda environment that is not activated

        return _numbered(cupy, cupy.cuda.runtime.getDevice())
    except Exception as error:  # CuPy's driver, runtime and loader errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise DeviceError(f'device="cuda" found no usable NVIDIA GPU ({reason}). Use device="cpu".') from error


def pick_device(name: str) -> Device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f'The device must be "auto", "cpu" or "cuda", not {name!r}.')
    try:
        return CPU if name == "cpu" else _gpu()
    except DeviceError:
        if name == "cuda":
            raise
        return CPU
