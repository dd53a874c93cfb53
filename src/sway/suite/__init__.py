"""The YAML suite: its fields, loading it with line numbers, and the items that it points to."""
