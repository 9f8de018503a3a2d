"""Arrays in, numbers out: states with build, merge and finish. No I/O and no Dask."""
