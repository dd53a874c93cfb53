"""The report model and its renderers. Every format is rendered from the report's JSON alone."""
