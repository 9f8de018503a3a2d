"""CSV files as people save and type them, parsed once into temporary Parquet."""
