"""The GPU back end: Triton kernels, and training steps that are replayed as CUDA graphs."""
