"""Table formats, whose logs say which Parquet files and rows count."""
