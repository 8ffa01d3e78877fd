"""Frozen reservoirs: their weights, their spectral radius, and their episodes and streams."""
