"""Builds pool.cu for the host, under AddressSanitizer, and stands in for CuPy so that the real launch code runs it."""

import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
from needs import need

HARNESS = r"""
#include <cstdio>
#include <cstdlib>
#define __global__
#define __device__
static struct { unsigned x; } blockIdx, blockDim, threadIdx;
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static int __clz(int x) { return x ? __builtin_clz(x) : 32; }
%(source)s
static void take(void* to, size_t bytes) { if (fread(to, 1, bytes, stdin) != bytes) abort(); }
template <class T> static T take() { T value; take(&value, sizeof value); return value; }

// Reads one argument from stdin: a scalar as wide as the kernel declares, or an array in memory of its exact size.
static char* last;
static long long last_bytes;
template <class T> struct Argument { static T read() { return take<T>(); } };
template <class T> struct Argument<T*> {
  static T* read() {
    long long misalignment = take<long long>();
    last_bytes = take<long long>();
    last = (char*)malloc(misalignment + last_bytes) + misalignment;
    take(last, last_bytes);
    return (T*)last;
  }
};

// Runs every thread of the grid, and writes the last array to stdout.
template <class... Parameters> static void launch(void (*kernel)(Parameters...)) {
  struct Run {
    Run(decltype(kernel) kernel, long long grid, long long block, Parameters... arguments) {
      if (getchar() != EOF) abort();
      blockDim.x = block;
      for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < block; ++threadIdx.x) kernel(arguments...);
    }
  } run{kernel, take<long long>(), take<long long>(), Argument<Parameters>::read()...};
  fwrite(last, 1, last_bytes, stdout);
}
int main() { launch(%(kernel)s); }
"""


class _Array(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


class HostCuPy:
    """NumPy, limited to the names that CuPy has too, with kernels that run on the host."""

    def __init__(self, folder):
        import cupy

        self._folder, self._cupy = folder, cupy
        self._compiler = need(shutil.which("g++"), "g++")
        self.asnumpy = np.asarray
        self.cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None))

    def __getattr__(self, name):
        getattr(self._cupy, name)
        return getattr(np, name)

    def ascontiguousarray(self, array):
        return np.ascontiguousarray(array).view(_Array)

    def RawModule(self, code, options, name_expressions):
        [kernel] = name_expressions
        program = self._folder / "".join(filter(str.isalnum, kernel))
        flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-x", "c++", "-", "-o", program]
        text = HARNESS % {"source": code, "kernel": kernel}
        subprocess.run([self._compiler, *options, *flags], input=text.encode(), check=True)

        def launch(grid, block, arguments):
            arrays = [each for each in arguments if isinstance(each, np.ndarray)]
            pieces = [np.int64([*grid, *block])]
            for each in arguments:
                pieces += [np.int64([each.ctypes.data % 16, each.nbytes]), each] if each.ndim else [each]
            request, result = b"".join(each.tobytes() for each in pieces), arrays[-1]
            done = subprocess.run([program], input=request, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
            assert done.returncode == 0, done.stderr.decode()
            result[...] = np.frombuffer(done.stdout, result.dtype).reshape(result.shape)

        return SimpleNamespace(get_function=lambda name: launch)
