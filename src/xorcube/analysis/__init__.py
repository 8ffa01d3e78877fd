"""Analysis and evaluation of models and trajectories."""
