"""The back end that runs eager PyTorch operations, on a GPU or on the CPU."""
