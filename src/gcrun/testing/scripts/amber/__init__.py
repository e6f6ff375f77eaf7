"""AmberScript, as far as it describes compute pipelines."""
