"""A simulated GPU: an interpreter of SPIR-V whose values are NumPy arrays over many invocations."""
