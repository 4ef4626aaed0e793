"""The CUDA kernels, which CuPy compiles when they are first needed. Nothing here imports CuPy itself."""
