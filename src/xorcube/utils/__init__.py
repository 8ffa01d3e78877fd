"""Model-independent utilities: parameter validation, memory limits, batching, threads and Dask."""
