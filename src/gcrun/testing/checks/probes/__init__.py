"""Probes that are added to a shader's SPIR-V to watch it from within."""
