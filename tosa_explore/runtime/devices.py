"""Where tensors live: NumPy on the CPU, or CuPy on an NVIDIA GPU."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..errors import DeviceError, InputError
from ..ir import Array, dtypes
from .elements import AS_BITS


@dataclass(frozen=True)
class Device:
    name: str
    """"cpu" or "cuda"."""
    xp: Any
    """The array library."""
    model: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.model})" if self.model else self.name

    def upload(self, array: Array, dtype: str) -> Any:
        return self.xp.asarray(array.view(AS_BITS[dtype]) if dtype in AS_BITS else array)

    def download(self, tensor: Any, dtype: str) -> Array:
        array = np.asarray(tensor if self.xp is np else self.xp.asnumpy(tensor))
        return array.view(dtypes.to_numpy(dtype)) if dtype in AS_BITS else array

    def wait(self) -> None:
        """Return once all queued work is done, so that it can be timed."""
        if self.xp is not np:
            self.xp.cuda.get_current_stream().synchronize()


CPU = Device("cpu", np)


def _gpu() -> Device:
    if not find_spec("cupy"):
        raise DeviceError(
            'device="cuda" needs CuPy, which is not installed. On a machine with an NVIDIA GPU, install this '
            'project\'s "gpu" extra; otherwise use device="cpu".'
        )
    try:
        import cupy  # this alone fails in a conda environment that is not activated

        model = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
        cupy.arange(2).sum().item()  # needs the driver and the compiler, as every kernel does
    except Exception as error:  # CuPy's driver, runtime and loader errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise DeviceError(f'device="cuda" found no usable NVIDIA GPU ({reason}). Use device="cpu".') from error
    return Device("cuda", cupy, model)


def pick_device(name: str) -> Device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f'The device must be "auto", "cpu" or "cuda", not {name!r}.')
    try:
        return CPU if name == "cpu" else _gpu()
    except DeviceError:
        if name == "cuda":
            raise
        return CPU
