"""The Selection: its table, how it is saved and shown, and how it is applied."""
