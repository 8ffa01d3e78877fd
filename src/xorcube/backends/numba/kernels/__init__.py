"""Compiled kernels on flat arrays. They do not depend on estimators or files."""
