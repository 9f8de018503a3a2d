"""Where tasks run: threads, local workers and clusters; their sizes, progress and temporary folders."""
