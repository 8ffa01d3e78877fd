"""Implementations of the `Backend` protocol. Only this package imports a kernel."""
