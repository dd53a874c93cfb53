"""The probes, one module or package for each kind, and what is needed to write another."""
