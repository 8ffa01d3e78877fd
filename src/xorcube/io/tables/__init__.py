"""Table files: delimited text, Excel and Parquet."""
