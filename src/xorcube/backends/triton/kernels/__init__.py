"""Triton kernels. Only the back end launches them."""
