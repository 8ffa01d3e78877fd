"""The CPU back end: executors that pack weights for the Numba kernels, and call them."""
