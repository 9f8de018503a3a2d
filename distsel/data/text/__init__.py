"""Text that stands for numbers, dates and booleans, in a CSV file or in any other source."""
