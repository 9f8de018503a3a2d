"""What a reading leaves of a column: values that are built from some rows, and merge."""
