"""`tosa-explore kernels`: checks the CUDA kernels against the CPU, and times them. It needs no TensorFlow."""
