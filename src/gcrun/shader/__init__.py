"""A compiled shader: its signature, and packing values into it."""
