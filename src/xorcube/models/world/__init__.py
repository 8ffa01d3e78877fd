"""The world model: a codec, and dynamics on its codes."""
