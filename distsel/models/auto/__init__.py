"""Forward-backward selection with boosted trees, on rows in memory. The engine adds the passes over every row."""
