"""End-to-end tasks on data files: one module for each command that has logic of its own."""
