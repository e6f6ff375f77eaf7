"""Comparing results with their references, and explaining a failure."""
