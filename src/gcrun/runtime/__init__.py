"""Devices, tensors and kernels: everything between a backend and an operator."""
