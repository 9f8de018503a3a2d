"""The statistics that are finished from a column's states."""
