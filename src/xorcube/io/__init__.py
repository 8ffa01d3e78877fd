"""Read and write data files."""
