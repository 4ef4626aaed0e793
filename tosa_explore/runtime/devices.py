"""Where tensors live: NumPy on the CPU, or CuPy on an NVIDIA GPU."""

import ctypes
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..errors import DeviceError, InputError
from ..ir import Array, Graph, Value, dtypes
from .elements import AS_BITS, as_stored


@dataclass(frozen=True)
class Device:
    name: str
    """"cpu" or "cuda"."""
    xp: Any
    """The array library."""
    model: str = ""
    weights: WeakKeyDictionary[Value, Any] = field(default_factory=WeakKeyDictionary, repr=False, compare=False)
    """The constants that are on a GPU. Each stays as long as its graph does, so a second run copies none."""

    plans: WeakKeyDictionary[Graph, Any] = field(default_factory=WeakKeyDictionary, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.model})" if self.model else self.name

    def out_of_memory(self, where: str) -> DeviceError:
        self.weights.clear()  # other models' weights may be what fills it
        self.plans.clear()
        advice = 'Use a smaller input, or device="cpu".' if self.name == "cuda" else "Use a smaller input."
        return DeviceError(f"{self} ran out of memory {where}. {advice}")

    def upload(self, array: Array, dtype: str) -> Any:
        if self.xp is np:
            return np.asarray(as_stored(array, dtype))
        try:  # CuPy does not copy a scalar, but fills one in, and that turns -0 into 0
            return self.xp.asarray(np.atleast_1d(as_stored(array, dtype))).reshape(array.shape)
        except MemoryError as error:
            raise self.out_of_memory(f"for a tensor of {array.nbytes:,} bytes") from error

    def constant(self, value: Value) -> Any:
        """Shapes stay on the host, where they are read."""
        assert value.data is not None
        if value.dtype == "index":
            return value.data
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

    def seconds(self, work: Callable[[], Any], calls: int = 1) -> float:
        """The median of five timings, after one that compiles. Several `calls` in a row keep a GPU busy."""

        def timed() -> float:
            self.wait()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            self.wait()
            return (time.perf_counter() - start) / calls

        timed()
        return float(np.median([timed() for _ in range(5)]))


CPU = Device("cpu", np)


@cache
def _driver() -> int | None:
    """The newest CUDA that NVIDIA's driver supports, such as 12. None if there is no driver, or it finds no GPU."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    has_failed = library.cuInit(0) or library.cuDriverGetVersion(ctypes.byref(version))
    return None if has_failed else version.value // 1000


@cache
def _numbered(cupy: Any, number: int) -> Device:
    cupy.ones(2, np.float32).get()  # needs the driver and the compiler, as every kernel does
    return Device("cuda", cupy, cupy.cuda.runtime.getDeviceProperties(number)["name"].decode())


def _gpu() -> Device:
    """Raises DeviceError, with the reason, if there is none that works."""
    if not find_spec("cupy"):
        extra = "gpu-cuda13" if (_driver() or 0) >= 13 else "gpu"
        raise DeviceError(f"""CuPy is not installed. This project's "{extra}" extra installs it.""")
    try:
        import cupy  # this alone fails in a conda environment that is not activated

        return _numbered(cupy, cupy.cuda.runtime.getDevice())
    except DeviceError:
        raise
    except Exception as error:  # CuPy's driver, runtime and loader errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise DeviceError(f"CuPy found no usable NVIDIA GPU ({reason}).") from error


def pick_device(name: str) -> Device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f'The device must be "auto", "cpu" or "cuda", not {name!r}.')
    if name == "cpu" or (name == "auto" and "cupy" not in sys.modules and not _driver()):
        return CPU
    try:
        return _gpu()
    except DeviceError as error:
        if name == "cuda":
            raise DeviceError(f'{error} Use device="cpu" in place of device="cuda".') from error
        if _driver():
            warnings.warn(f"This machine has an NVIDIA GPU, but the TOSA runs on the CPU. {error}", stacklevel=3)
        return CPU
