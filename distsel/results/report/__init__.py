"""A selection as a page, with its figures."""
