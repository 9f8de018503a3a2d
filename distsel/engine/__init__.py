"""The only code that builds Dask graphs: the passes, task sizes, progress and clusters."""
