"""Plans the passes that a call needs, runs them, and gathers the answers into tables and selections."""
