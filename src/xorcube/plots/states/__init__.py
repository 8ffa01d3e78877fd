"""State-space figures: the nested hypercube, and panels of statistics."""
