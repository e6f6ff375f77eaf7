"""Data types, tensor descriptions, operator options and errors. Knows no device."""
