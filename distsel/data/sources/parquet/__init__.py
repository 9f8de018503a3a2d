"""Parquet files, read in place."""
