"""Reading SPIR-V by its grammar: reflecting, evaluating and checking a module."""
