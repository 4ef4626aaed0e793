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

// Reads the launch from stdin, each scalar in the width that the kernel declares, and runs every thread of the grid.
template <class In, class Out, class... Scalars> static void launch(void (*kernel)(const In*, Out*, Scalars...)) {
  struct { long long grid, block, misalignment, in_bytes, out_bytes; } size;
  take(&size, sizeof size);
  char* input = (char*)malloc(size.misalignment + size.in_bytes) + size.misalignment;
  char* output = (char*)malloc(size.out_bytes);
  take(input, size.in_bytes);
  struct Run {
    Run(decltype(kernel) kernel, decltype(size) size, char* input, char* output, Scalars... scalars) {
      if (getchar() != EOF) abort();
      blockDim.x = size.block;
      for (blockIdx.x = 0; blockIdx.x < size.grid; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < size.block; ++threadIdx.x) kernel((In*)input, (Out*)output, scalars...);
    }
  } run{kernel, size, input, output, take<Scalars>()...};
  fwrite(output, 1, size.out_bytes, stdout);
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
        self.launched = []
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
            source, result, *scalars = arguments
            sizes = np.int64([*grid, *block, source.data.ptr % 16, source.nbytes, result.nbytes])
            request = b"".join(each.tobytes() for each in (sizes, source, *scalars))
            done = subprocess.run([program], input=request, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
            assert done.returncode == 0, done.stderr.decode()
            result[...] = np.frombuffer(done.stdout, result.dtype).reshape(result.shape)
            self.launched.append(kernel)

        return SimpleNamespace(get_function=lambda name: launch)
