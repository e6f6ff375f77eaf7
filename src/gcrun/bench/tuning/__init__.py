"""Searching for the fastest right candidate, in worker processes."""
