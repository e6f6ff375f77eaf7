"""Ordered passes that add code to a shader, and the one record buffer through which they report."""
