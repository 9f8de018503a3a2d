"""Statistics in, verdicts out; and the recipes that put steps in order."""
